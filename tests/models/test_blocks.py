"""Fitting by blocks of items and ranges of users gives the models that one task would."""

from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from ra_ngcf import bundles, pipeline
from ra_ngcf.core.executors import Executors
from ra_ngcf.data import ids
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build
from ra_ngcf.models import fitting
from ra_ngcf.models.base import Model, TrainingData
from ra_ngcf.models.blocks import item_blocks, touching
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.spark.executors import SparkExecutors

MOST_PAIRS = 3000


@dataclass(frozen=True)
class InThreeRanges(TrainingData):
    @property
    def ranges(self):
        return 3


@dataclass(frozen=True)
class Witness(Model):
    """Writes down what each task was brought."""

    name = "witness"

    @classmethod
    def fit_block(cls, data, block):
        data.folder.write_json(f"brought/{block.name}", block.likes.seen.nnz)
        return {}


@pytest.mark.parametrize("partitioning", ["distant", "local"])
def test_many_tasks_fit_what_one_does_and_none_reads_everyone(published, spark, tmp_path, partitioning):
    view, config = (
        View(published.catalog.latest(Build), "full"),
        published.config(f"neighbors.partitioning={partitioning}"),
    )
    whole, split = (
        TrainingData(view, config, Folder(f"{tmp_path}/whole")),
        InThreeRanges(view, config, Folder(f"{tmp_path}/split")),
    )
    fitting.fit_models(pipeline.ITEM_MODELS, [whole], Executors(1))
    tasks = fitting.fit_models([*pipeline.ITEM_MODELS, Witness], [split], Executors(2), MOST_PAIRS)
    brought = [int(file.read_text()) for file in tmp_path.glob("split/brought/*")]
    assert len(brought) == tasks > 3
    assert max(brought) <= MOST_PAIRS < view.pairs / 2
    assert_same_models(whole, split)
    if partitioning == "distant":
        on_spark = TrainingData(view, config, Folder(f"{tmp_path}/spark"))
        fitting.fit_models(pipeline.ITEM_MODELS, [on_spark], SparkExecutors(spark), MOST_PAIRS)
        assert_same_models(whole, on_spark)

    peers = [
        data.folder.read("peer_items").to_pandas().set_index("user_id").peer_items.map(set) for data in (whole, split)
    ]
    assert sorted(peers[0].index) == sorted(peers[1].index)
    assert sum(len(own & peers[1][user]) for user, own in peers[0].items()) > 0.85 * peers[0].map(len).sum()


def assert_same_models(first, second):
    for kind in pipeline.ITEM_MODELS:
        theirs = state.load_values(second.folder / "full", kind.name)
        for name, value in state.load_values(first.folder / "full", kind.name).items():
            if sparse.issparse(value):
                np.testing.assert_allclose(theirs[name].toarray(), value.toarray(), 1e-4, err_msg=name)
            elif isinstance(value, np.ndarray):
                np.testing.assert_allclose(theirs[name], value, 1e-4, 1e-5, err_msg=name)


@given(seed=st.integers(0, 1000), most=st.integers(1, 200), located=st.booleans())
def test_a_block_is_touched_by_few_enough_pairs_unless_it_is_one_item(seed, most, located):
    random = np.random.default_rng(seed)
    visits = sparse.csr_array((random.random((40, 30)) < 0.1).astype(np.float32))
    blocks = item_blocks(visits, 1, random.normal(size=(30, 3)) if located else np.full((30, 3), np.nan), most)
    pairs = visits.sum(axis=1) @ (touching(visits, blocks) > 0)
    assert ((pairs <= most) | (np.bincount(blocks) == 1)).all()


def test_the_item_side_is_mapped_and_not_copied(published):
    bundle = bundles.load(published.catalog.serving().folder, mapped=True)
    bundle = bundle.for_catalog(bundle.catalog)
    for array in (bundle.models[ItemKnn].normalised.data, bundle.models[pipeline.RaNgcf].vectors):
        while isinstance(array, np.ndarray):
            array = array.base
        assert type(array).__name__ == "mmap"


def test_a_users_key_is_the_same_without_spark(published):
    users = published.table("histories")
    assert users.user_key.tolist() == list(map(ids.user_key, users.user_id))
