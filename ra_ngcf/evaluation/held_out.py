"""The held-out rows of a sample of users, and ranking those users through the nightly job's own code."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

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
from ra_ngcf.geography import past
from ra_ngcf.lake import builds
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.schemas import FULL, TEST, VALIDATION
from ra_ngcf.ranker.lists import USERS_A_BATCH, Bundle

BOTH = "validation and test"


@dataclass(frozen=True)
class HeldOut:
    """Users as they were known at some point, and the items that they went on to like."""

    users: Histories
    truth: Truth  # of items that were new to them
    known: sparse.csr_array  # [users, items] of earlier splits, which are left out of their lists
    revisited: sparse.csr_array  # [users, items] of the rest; empty without times

    @classmethod
    def after(cls, users: Histories, later: Histories) -> HeldOut:
        """From the same users' later histories. Those who liked nothing there are left out."""
        revisited = later.liked.multiply(users.seen).tocsr()
        found = cls(users, Truth.of(later.liked - revisited), users.seen, revisited)
        return found[np.flatnonzero(np.diff(later.liked.indptr))]

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, rows: Array | slice) -> HeldOut:
        return HeldOut(self.users.take(rows), self.truth[rows], self.known[rows], self.revisited[rows])

    @property
    def explorers(self) -> HeldOut:
        """Those who liked something new."""
        return self[np.flatnonzero(self.truth.totals)]

    @property
    def all_visits(self) -> Truth:
        return Truth.of(self.truth.relevant + self.revisited)

    def each_batch[Result](
        self, bundle: Bundle, work: Callable[[UserBatch, ItemFilter, HeldOut], Result]
    ) -> list[Result]:
        """On every core. The filter is for new items."""

        def run(start: int) -> Result:
            some = self[start : start + USERS_A_BATCH]
            return work(bundle.batch(some.users), ItemFilter.of(some.known, bundle.catalog.public), some)

        cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores) as threads:
            return list(threads.map(run, range(0, len(self), USERS_A_BATCH)))


def by_split(view: View, sample: Expression, joined: Callable[[Histories], Histories]) -> dict[str, HeldOut]:
    """Validation and test, with the users as `holdout` has them. `joined` adds what the models store for each."""
    if view.build.facts.cuts:
        return _by_time(view, sample, joined)
    pairs = {split: view.held_out(split, sample) for split in (VALIDATION, TEST)}
    all_pairs, known = pa.concat_tables(pairs.values()), view.histories(sample)
    # Users whose first visit is held out get a list too, as they would at night.
    later = all_pairs.group_by(["user_id", "user_key"]).aggregate([]).sort_by("user_key")
    users = joined(known.joined_by(later.filter(index_in(later["user_id"], known.table["user_id"]) < 0)))
    found, seen, none = {}, users.seen, sparse.csr_array(users.seen.shape, dtype=np.float32)
    for split, rows in pairs.items():
        truth, visited = builds.truth(rows, users)
        found[split] = HeldOut(users, truth, seen, none).explorers
        seen = seen + visited
    return found | {BOTH: HeldOut(users, builds.truth(all_pairs, users)[0], users.seen, none).explorers}


def _by_time(view: View, sample: Expression, joined: Callable[[Histories], Histories]) -> dict[str, HeldOut]:
    """For test, the users have their validation visits too, and the models do not: as on a night after a training."""
    everything, (validation, test) = View(view.build, FULL).histories(sample), view.build.facts.cuts
    before = {cut: joined(past.between(everything, view, None, cut)) for cut in (validation, test)}
    windows = {VALIDATION: (validation, test), TEST: (test, None), BOTH: (validation, None)}
    return {
        name: HeldOut.after(before[start], past.between(everything, view, start, stop))
        for name, (start, stop) in windows.items()
    }
