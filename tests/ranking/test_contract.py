"""What every scorer must do, the blend among them."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.dataset import scalar

from ra_ngcf.config import Scoring
from ra_ngcf.lake import models
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import BUILD, ITEM_MODELS, VECTORS
from ra_ngcf.lake.folder import Folder
from ra_ngcf.ranking import fitting, lists, scorers
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.ranking.blend import PRIOR, blended
from ra_ngcf.ranking.signals import SIGNALS

SPARSE = ["item_item", "partition_item_item", "location"]  # these list only what they have evidence for
DENSE = ["blend", "ra_ngcf", "neumf", "nearby", "popularity"]
K = 10


@pytest.fixture(scope="module")
def world(published):
    """A shelf, its blend, and 40 trained users followed by one that it has never heard of."""
    catalog = published.catalog
    view, vectors = View(catalog.latest(BUILD), "full"), catalog.latest(VECTORS)
    users = view.histories().take(slice(40)).joined_by(pa.table({"user_id": ["stranger"], "user_key": [1]}))
    shelf = models.assemble(view, vectors, catalog.latest(ITEM_MODELS))
    assert {*scorers.available(shelf), "blend", "neumf"} == {*SPARSE, *DENSE}
    return (
        shelf,
        models.load_ranker(catalog.published().folder)[1],
        models.with_learnt(users, vectors, catalog.latest(ITEM_MODELS), "full", scalar(True)),
    )


def ranked(name, shelf, blend, histories, k=K, **filters):
    if name == "neumf":
        random = np.random.default_rng(0)
        shelf = replace(
            shelf, graph_kind=name, tower=[random.normal(size=s).astype(np.float32) for s in ((8, 4), 4, 4)]
        )
    users = Audience(shelf, histories)
    limits = lists.limits(users, Scoring(**filters))
    return (
        lists.rank(users, blend, limits, k).items
        if name == "blend"
        else scorers.available(shelf)[name](users, limits, k)[0]
    )


@pytest.mark.parametrize("name", SPARSE + DENSE)
class TestEveryScorer:
    def test_lists_hold_no_seen_barred_or_repeated_item(self, world, name):
        shelf, blend, users = world
        found = ranked(name, replace(shelf, allowed=np.arange(len(shelf)) % 3 > 0), blend, users)
        assert (found >= 0).mean() > 0.5
        for row, items in enumerate(found):
            items = items[items >= 0]
            assert len(set(items)) == len(items)
            assert all(items % 3 > 0)
            assert not set(items) & set(users.seen[[row]].indices)

    def test_an_unknown_user_with_no_history(self, world, name):
        assert (ranked(name, *world)[-1] >= 0).sum() == (K if name in DENSE else 0)

    def test_seen_items_come_back_for_reorders(self, world, name):
        found = ranked(name, *world, exclude_seen=False)
        assert any(set(items) & set(world[2].seen[[row]].indices) for row, items in enumerate(found))

    def test_the_distance_limit_holds_and_lists_stay_full(self, world, name):
        shelf, _, users = world
        found = ranked(name, *world, max_distance_km=0.5)[:-1]
        near = np.linalg.norm(Audience(shelf, users).homes[:-1, None] - shelf.positions, axis=-1) <= 0.5
        near &= users.seen[:-1].toarray() == 0
        assert np.take_along_axis(near, found, axis=1)[found >= 0].all()
        if name in DENSE:
            assert np.array_equal((found >= 0).sum(axis=1), np.minimum(near.sum(axis=1), K))

    def test_nothing_allowed_gives_empty_lists(self, world, name):
        shelf, blend, users = world
        assert (ranked(name, replace(shelf, allowed=np.zeros(len(shelf), bool)), blend, users) == -1).all()

    def test_a_list_does_not_depend_on_who_else_is_ranked(self, world, name):
        shelf, blend, users = world
        assert np.array_equal(ranked(name, shelf, blend, users.take(slice(7, 9))), ranked(name, *world)[7:9])

    def test_a_short_list_is_the_start_of_a_longer_one(self, world, name):
        assert np.array_equal(ranked(name, *world, k=50)[:, :K], ranked(name, *world))

    def test_the_same_after_saving_and_loading(self, world, name, tmp_path):
        shelf, blend, users = world
        models.save_ranker(Folder(str(tmp_path)), shelf, blend)
        assert np.array_equal(ranked(name, *models.load_ranker(Folder(str(tmp_path))), users), ranked(name, *world))


def test_nearby_weighs_popularity_against_distance(world):
    shelf, _, users = world
    km = np.linalg.norm(Audience(shelf, users).homes[:-1, None] - shelf.positions, axis=-1)
    expected = np.exp(shelf.popularity) / np.sqrt(1 + km**2 / 25)
    found = np.take_along_axis(expected, ranked("nearby", *world, exclude_seen=False)[:-1], axis=1)
    np.testing.assert_allclose(found, -np.sort(-expected)[:, :K], rtol=1e-5)


def test_a_long_list_is_full(world):
    assert (ranked("blend", *world, k=400) >= 0).all()


def test_the_blend_learns_which_signal_is_right_and_keeps_the_prior_on_tiny_data():
    signals = np.random.default_rng(0).normal(size=(600, 30, len(SIGNALS))).astype(np.float32)
    right, silent = SIGNALS.index("partition_llr"), SIGNALS.index("trend")
    signals[..., silent] = 0
    relevant, valid = np.arange(30) == signals[..., right].argmax(axis=1)[:, None], np.ones((600, 30), bool)
    blend = fitting.fit(signals[:500], valid[:500], relevant[:500], 0)
    scores = blended(signals[500:], blend.weights)
    assert (scores.argmax(axis=1) == relevant[500:].argmax(axis=1)).mean() > 0.8
    assert blend.slopes.argmax() == right
    signals[..., silent] = signals[..., 0]  # it speaks in `full`, where it was never weighed
    assert np.array_equal(blended(signals[500:], blend.weights), scores)
    assert fitting.fit(signals[:9], valid[:9], relevant[:9], 0).weights == [PRIOR]
