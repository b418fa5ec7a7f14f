"""What every candidate source must do, and the whole recommender as users get its lists."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from pyarrow.dataset import scalar
from scipy import sparse

from ra_ngcf import bundles, pipeline
from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.evaluation.measure import scorers
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Request
from ra_ngcf.retrieval import filters
from ra_ngcf.retrieval.popular import PopularNearby

SPARSE = [
    "item_item",
    "partition_item_item",
    "recent_item_item",
    "location",
]  # these list only what they have evidence for
DENSE = ["blend", "ra_ngcf", "neumf", "nearby", "popularity", "recent_popularity"]
K = 10


@pytest.fixture(scope="module")
def world(published):
    """A bundle, and 40 trained users followed by one that it has never heard of."""
    catalog, model = published.catalog, published.catalog.serving()
    bundle, view = bundles.load(model.folder), View(catalog.build_of(model), "full")
    users = view.histories().take(slice(40)).joined_by(pa.table({"user_id": ["stranger"], "user_key": [1]}))
    assert {*scorers(bundle), "blend", "neumf"} == {*SPARSE, *DENSE}
    return bundle, bundles.with_user_rows(
        users, bundle, bundles.ModelEntries(*catalog.parents(model)).user_rows("full", scalar(True))
    )


def allowing(bundle, allowed):
    return replace(bundle, catalog=replace(bundle.catalog, allowed=allowed))


def ranked(name, bundle, histories, k=K, **settings):
    """[users, k] of items, padded with −1."""
    users = bundle.batch(histories)
    if name == "blend":
        rows, lists = bundle.recommend(users, Request(Scoring(k=k, **settings))), np.full((len(users), k), -1)
        places = index_in(rows["user_id"], histories.table["user_id"]), rows["rank"].to_numpy() - 1
        lists[places] = index_in(rows["item_id"], bundle.catalog.ids)
        return lists
    if name == "neumf":
        tower = [np.random.default_rng(0).normal(size=size).astype(np.float32) for size in ((8, 4), 4, 4)]
        bundle = replace(
            bundle, models=Models([*bundle.models, replace(bundle.models[RaNgcf], kind=name, tower=tower)])
        )
    return scorers(bundle)[name].top(users, bundle.models, filters.unseen(users, **settings), k)[0]


@pytest.mark.parametrize("name", SPARSE + DENSE)
class TestEveryScorer:
    def test_lists_hold_no_seen_barred_or_repeated_item(self, world, name):
        bundle, users = world
        found = ranked(name, allowing(bundle, np.arange(len(bundle.catalog)) % 3 > 0), users)
        assert (found >= 0).mean() > 0.5
        for row, items in enumerate(found):
            items = items[items >= 0]
            assert len(set(items)) == len(items)
            assert all(items % 3 > 0)
            assert not set(items) & set(users.seen[[row]].indices)

    def test_an_unknown_user_with_no_history(self, world, name):
        assert (ranked(name, *world)[-1] >= 0).sum() == (K if name in DENSE else 0)

    def test_the_distance_limit_holds_and_lists_stay_full(self, world, name):
        bundle, users = world
        found = ranked(name, *world, max_distance_km=0.5)[:-1]
        near = np.linalg.norm(bundle.batch(users).homes[:-1, None] - bundle.catalog.positions, axis=-1) <= 0.5
        near &= (users.seen[:-1].toarray() == 0) & bundle.catalog.public
        assert np.take_along_axis(near, found, axis=1)[found >= 0].all()
        if name in DENSE:
            assert np.array_equal((found >= 0).sum(axis=1), np.minimum(near.sum(axis=1), K))

    def test_nothing_allowed_gives_empty_lists(self, world, name):
        bundle, users = world
        assert (ranked(name, allowing(bundle, np.zeros(len(bundle.catalog), bool)), users) == -1).all()

    def test_a_list_does_not_depend_on_who_else_is_ranked(self, world, name):
        bundle, users = world
        assert np.array_equal(ranked(name, bundle, users.take(slice(7, 9))), ranked(name, *world)[7:9])

    def test_a_short_list_is_the_start_of_a_longer_one(self, world, name):
        assert np.array_equal(ranked(name, *world, k=50)[:, :K], ranked(name, *world))

    def test_the_same_after_saving_and_loading(self, world, name, tmp_path):
        bundle, users = world
        bundles.save(Folder(str(tmp_path)), bundle)
        assert np.array_equal(ranked(name, bundles.load(Folder(str(tmp_path))), users), ranked(name, *world))


def test_seen_items_come_back_for_reorders_within_the_same_filters(world):
    bundle, users = world
    allowed = np.arange(len(bundle.catalog)) % 3 > 0
    found = ranked("blend", allowing(bundle, allowed), users, exclude_seen=False)
    assert allowed[found].all()
    assert all(len(set(items)) == K for items in found)
    returning = [
        row
        for row in range(len(users))
        if users.take([row]).field("count")[allowed[users.seen[[row]].indices]].max(initial=0) > 1
    ]
    assert len(returning) > 10
    assert all(set(found[row]) & set(users.seen[[row]].indices) for row in returning)
    assert np.array_equal(
        ranked("blend", *world, k=50, exclude_seen=False)[:, :K], ranked("blend", *world, exclude_seen=False)
    )


def test_nearby_weighs_popularity_against_distance(world):
    bundle, histories = world
    users, anything = bundle.batch(histories), ItemFilter.of(sparse.csr_array(histories.seen.shape))
    km = np.linalg.norm(users.homes[:-1, None] - bundle.catalog.positions, axis=-1)
    expected = np.exp(bundle.models[ItemStatistics].popularity) / np.sqrt(1 + km**2 / 25)
    found = np.take_along_axis(expected, PopularNearby(K).candidates(users, bundle.models, anything, K)[:-1], axis=1)
    np.testing.assert_allclose(found, -np.sort(-expected)[:, :K], rtol=1e-5)


def test_a_long_list_is_full(world):
    assert (ranked("blend", *world, k=400) >= 0).all()


def test_no_two_parts_share_a_name():
    for parts in (
        pipeline.MODELS,
        *(
            parts
            for recipe in (pipeline.NEW_ITEMS, pipeline.RETURNS)
            for parts in (recipe.sources, recipe.families, recipe.features)
        ),
    ):
        assert len({part.name for part in parts}) == len(parts)
