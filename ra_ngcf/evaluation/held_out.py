"""The held-out rows of a sample of users, and ranking those users through the nightly job's own code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numba
import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression
from scipy import sparse
from threadpoolctl import threadpool_limits

from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.lake import builds
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.schemas import TEST, VALIDATION
from ra_ngcf.ranker.lists import USERS_A_BATCH, Bundle

Result = TypeVar("Result")

BOTH = "validation and test"


@dataclass(frozen=True)
class HeldOut:
    """The users with a positive in one split, as `holdout` knows them."""

    users: Histories
    truth: Truth
    known: sparse.csr_array  # [users, items] of earlier splits, which are left out of their lists

    def __getitem__(self, rows: Array | slice) -> "HeldOut":
        return HeldOut(self.users.take(rows), self.truth[rows], self.known[rows])

    def each_batch(self, bundle: Bundle, work: Callable[[UserBatch, ItemFilter, Truth], Result]) -> list[Result]:
        """On every core."""

        def run(start: int) -> Result:
            some = self[start : start + USERS_A_BATCH]
            return work(bundle.batch(some.users), ItemFilter.of(some.known, bundle.catalog.public), some.truth)

        cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as threads:
            return list(threads.map(run, range(0, len(self.users), USERS_A_BATCH)))


def by_split(view: View, sample: Expression, joined: Callable[[Histories], Histories]) -> dict[str, HeldOut]:
    """Validation, test, and BOTH. `joined` adds what the models store for each user."""
    pairs = {split: view.held_out(split, sample) for split in (VALIDATION, TEST)}
    all_pairs, known = pa.concat_tables(pairs.values()), view.histories(sample)
    # Users whose first visit is held out get a list too, as they would at night.
    later = all_pairs.group_by(["user_id", "user_key"]).aggregate([]).sort_by("user_key")
    users = joined(known.joined_by(later.filter(index_in(later["user_id"], known.table["user_id"]) < 0)))
    found, seen = {}, users.seen
    for split, rows in pairs.items():
        truth, visited = builds.truth(rows, users)
        found[split] = HeldOut(users, truth, seen)[np.flatnonzero(truth.totals)]
        seen = seen + visited
    truth, _ = builds.truth(all_pairs, users)
    return found | {BOTH: HeldOut(users, truth, users.seen)[np.flatnonzero(truth.totals)]}


def stacked(batches: list[Array] | tuple[Array, ...], padding: int = 0) -> Array:
    """Batches of users, padded to the same number of columns."""
    width = max(batch.shape[1] for batch in batches)
    result = np.full((sum(map(len, batches)), width, *batches[0].shape[2:]), padding, batches[0].dtype)
    for batch, stop in zip(batches, np.cumsum([len(batch) for batch in batches]), strict=True):
        result[stop - len(batch) : stop, : batch.shape[1]] = batch
    return result
