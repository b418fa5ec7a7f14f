"""The user-item-region graph (Algorithm 1), and the sparse operator that passes its messages."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import rows_of


@dataclass(frozen=True)
class Graph:
    """One worker's share: its own users, and every item and region. Nodes are numbered in that order."""

    user_keys: Array  # [users] hashes of the users' ids, which seed all that is random about them
    visits: sparse.csr_array  # [users, items] of each pair's weight in the softmax loss; messages ignore it
    item_users: Array  # [items] each item's users on all workers
    regions: sparse.csr_array  # [items, regions] of ones, at most one for each level
    workers: int = 1
    item_weights: Array | None = None  # [items] the sums of `visits` on all workers, unless those are all ones

    @cached_property
    def sizes(self) -> tuple[int, int, int]:
        """Users, items and regions."""
        return (self.visits.shape[0], *self.regions.shape)


def operator(graph: Graph, reading: str) -> sparse.csr_array:
    """`A`, whose row of `A·E` is the sum of the messages to a node, before the weights (equations 4, 6 and 8).

    Items' rows are this worker's part: summed over the workers, they are whole.
    """
    item_regions = np.diff(graph.regions.indptr)
    per_user = _inverse_root(np.diff(graph.visits.indptr))
    per_item = _inverse_root(graph.item_users + item_regions)
    per_region = _inverse_root(graph.regions.sum(axis=0))
    user_from_item = _scaled(graph.visits, per_user, per_item)  # equation 6
    item_from_region = _scaled(graph.regions, per_item, per_region)
    region_from_item = item_from_region.T.tocsr()  # equation 8
    if reading == "symmetric":
        item_from_user = user_from_item.T.tocsr()
        item_from_region = item_from_region * np.float32(1 / graph.workers)  # SciPy would divide in float64
    else:  # equation 4 as printed: each user's term carries the region too, at 1/√(|Nu|·|Ni|·|Nr|)
        per_own_region = np.where(item_regions > 0, graph.regions @ per_region, 1)
        item_from_user = _scaled(graph.visits, per_user, per_item * per_own_region).T.tocsr()
        item_from_region = _scaled(graph.regions, item_from_user.sum(axis=1), np.ones_like(per_region))

    users, items, regions = graph.sizes

    def zeros(*shape: int) -> sparse.csr_array:  # blocks that are all CSR stack without a detour through COO
        return sparse.csr_array(shape, dtype=np.float32)

    return sparse.block_array(
        [
            [zeros(users, users), user_from_item, zeros(users, regions)],
            [item_from_user, zeros(items, items), item_from_region],
            [zeros(regions, users), region_from_item, zeros(regions, regions)],
        ],
        format="csr",
    )


def region_mean(graph: Graph) -> sparse.csr_array:
    """[items, regions], averaging each item's regions over the levels."""
    return _scaled(graph.regions, 1 / np.maximum(np.diff(graph.regions.indptr), 1), np.ones(graph.sizes[2]))


def _inverse_root(degrees: Array) -> Array:
    return (np.maximum(degrees, 1) ** -0.5).astype(np.float32)


def _scaled(ones: sparse.csr_array, rows: Array, columns: Array) -> sparse.csr_array:
    values = (rows[rows_of(ones.indptr)] * columns[ones.indices]).astype(np.float32, copy=False)
    return sparse.csr_array((values, ones.indices, ones.indptr), ones.shape)
