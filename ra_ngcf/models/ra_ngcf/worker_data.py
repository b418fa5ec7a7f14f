"""One worker's part of a build: its own users' edges, and no one else's."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import Array
from ra_ngcf.data.histories import Histories
from ra_ngcf.errors import UserError
from ra_ngcf.lake import builds
from ra_ngcf.lake.schemas import HOLDOUT, VALIDATION
from ra_ngcf.models.ra_ngcf.graph import Graph
from ra_ngcf.models.ra_ngcf.loop import Validation
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

VALIDATION_USERS = 8000
HALF_LIFE_DAYS, OLD_WEIGHT = 90, 0.2  # a pair counts by how lately it was visited, plus the second
NODE_COST = 20  # a user's own layers take about as long as this many edges


@dataclass(frozen=True)
class WorkerData:
    """Only users and items with a positive in the view are nodes, so rows outside the view change nothing."""

    graph: Graph
    users: pa.Table  # `user_id` and `user_key` of each of the graph's users
    items: Array  # the `item_index` of each of its items
    validation: Validation | None


def own_users(view: builds.View, workers: WorkerGroup) -> tuple[Expression, int, int]:
    """This worker's range of keys, balanced by work, and the users and the edges within it."""
    users = view.build.folder.read(
        "histories", ["user_key", "size"], (field("view") == view.name) & (field("size") > 0)
    )
    keys, sizes = (column.to_numpy() for column in users.sort_by("user_key").columns)
    work = (sizes + NODE_COST).cumsum(dtype=np.int64)
    cuts = np.searchsorted(work, work[-1] * np.arange(1, workers.size) / workers.size)
    low, high = [0, *map(int, keys[cuts]), builds.ALL_KEYS][workers.rank : workers.rank + 2]
    own = (keys >= low) & (keys <= high - 1)
    return builds.keys_between(low, high), int(own.sum()), int(sizes[own].sum())


def load(view: builds.View, own: Expression, with_regions: bool, workers: WorkerGroup) -> WorkerData:
    return of_histories(
        view, view.histories(own, with_events=False), own if view.name == HOLDOUT else None, with_regions, workers
    )


def of_histories(
    view: builds.View, histories: Histories, validated: Expression | None, with_regions: bool, workers: WorkerGroup
) -> WorkerData:
    """`validated` is the users whose validation rows are to choose the epoch, if any."""
    if not (active := np.diff(histories.liked.indptr) > 0).all():
        histories = histories.take(np.flatnonzero(active))
    item_users = workers.total(histories.liked.sum(axis=0), "item degrees")
    if not len(items := np.flatnonzero(item_users)):
        raise UserError("No train row is a positive. Check ratings.liked_from.")
    regions = view.regions()[items] if with_regions else sparse.csr_array((len(items), 0), dtype=np.float32)
    regions = regions[:, np.flatnonzero(regions.sum(axis=0))]
    visits = _weights(histories, by_time=bool(view.build.facts.cuts))[:, items]
    item_weights = workers.total(visits.sum(axis=0, dtype=np.float64), "item weights")
    visits.data *= (scale := item_users.sum() / item_weights.sum())
    graph = Graph(histories.column("user_key"), visits, item_users[items], regions, workers.size, item_weights * scale)

    validation = None
    if validated is not None:
        truth, _ = builds.truth(view.held_out(VALIDATION, validated & view.sample(VALIDATION_USERS)), histories)
        users = np.flatnonzero(truth.totals)
        if workers.total(len(users), "validation users")[0]:
            truth = Truth(truth.relevant[users][:, items], truth.totals[users])
            validation = Validation(users, truth, histories.seen[users][:, items])
    ids = histories.table.select(["user_id", "user_key"])
    del histories
    pa.default_memory_pool().release_unused()  # Arrow would keep what the read took, for as long as training lasts
    return WorkerData(graph, ids, items, validation)


def _weights(histories: Histories, by_time: bool) -> sparse.csr_array:
    """A view counts for less than a purchase, and an old visit for less than a recent one."""
    recency = OLD_WEIGHT + histories.fade(histories.field("day"), HALF_LIFE_DAYS) if by_time else 1
    return histories.matrix(histories.strength * recency, histories.positive)
