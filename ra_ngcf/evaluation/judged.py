"""A list held against what users went on to do, beside the simple baselines. It counts visits: a user and an item."""

from dataclasses import dataclass
from functools import cached_property

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import Array, stacked
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.evaluation.measure import BASELINES, BLEND, Measured, scorers
from ra_ngcf.evaluation.significance import Estimate, estimate
from ra_ngcf.ranker.lists import Bundle, Request
from ra_ngcf.retrieval import filters

OURS = "ra-ngcf"
NEW, ALL, RETURNS = "first visits", "all visits", "return visits"


@dataclass(frozen=True)
class Judged:
    kind: str  # NEW, ALL or RETURNS
    settings: Scoring
    held_out: HeldOut  # of the users who made such a visit
    truth: Truth
    lists: dict[str, Array]  # [users, k], by who made them: OURS first, then each baseline's label

    @classmethod
    def of_measured(cls, kind: str, bundle: Bundle, held_out: HeldOut, measured: dict[str, Measured], k: int) -> Judged:
        labels = {BLEND: OURS} | _baselines(bundle, kind)
        lists = {label: measured[name].lists[:, :k] for name, label in labels.items()}
        truth = held_out.truth if kind == NEW else held_out.all_visits
        return cls(kind, Scoring(k=k, exclude_seen=kind == NEW), held_out, truth, lists)

    @property
    def users(self) -> int:
        return len(self.held_out)

    @property
    def visits(self) -> int:
        return int(self.truth.totals.sum())

    @cached_property
    def hits(self) -> dict[str, Array]:
        """Of each user."""
        return {name: self.truth.hits(lists).sum(axis=1) for name, lists in self.lists.items()}

    @cached_property
    def baseline(self) -> str:
        """The strongest."""
        return max((name for name in self.lists if name != OURS), key=self.found)

    def found(self, name: str) -> int:
        return int(self.hits[name].sum())

    def interval(self, name: str) -> Estimate:
        return estimate(self.hits[name] * float(self.users))

    def lead(self, name: str) -> Estimate:
        """How many more ours found."""
        return estimate((self.hits[OURS] - self.hits[name]) * float(self.users))

    def mean(self, name: str, metric: str) -> float:
        return float(accuracy(self.truth.hits(self.lists[name]), self.truth.totals, self.settings.k)[metric].mean())


def judge(bundle: Bundle, held_out: HeldOut, settings: Scoring, unknown: Array | None = None) -> Judged | None:
    """Under a list's settings, on the visits to the items that it allows. None where there are no such visits.

    `unknown` is each user's first visits to allowed items that the bundle lacks, which are misses.
    """
    kind = RETURNS if settings.only_seen else NEW if settings.exclude_seen else ALL
    new, own = held_out.truth.relevant, held_out.revisited
    visits = {NEW: new, RETURNS: own, ALL: new + own}[kind]
    truth = Truth.of(visits.multiply(bundle.catalog.meeting(settings.eligible) if settings.eligible else 1).tocsr())
    truth = truth if unknown is None or kind == RETURNS else Truth(truth.relevant, truth.totals + unknown)
    if not len(active := truth.totals.nonzero()[0]):
        return None
    sources = scorers(bundle, returns=kind != NEW)
    baselines = {label: sources[name] for name, label in _baselines(bundle, kind).items()}

    def lists(users: UserBatch, _: ItemFilter, rows: HeldOut) -> dict[str, Array]:
        earlier = rows.known - rows.users.seen  # of a split between the history and these rows
        allowed = filters.of_list(users, settings, earlier, own=kind != NEW)
        ours = bundle.listed(users, Request(settings, earlier)).items
        return {OURS: ours} | {
            label: each.top(users, bundle.models, allowed, settings.k)[0] for label, each in baselines.items()
        }

    batches = held_out[active].each_batch(bundle, lists)
    joined = {name: stacked([batch[name] for batch in batches], -1) for name in batches[0]}
    return Judged(kind, settings, held_out[active], truth[active], joined)


def _baselines(bundle: Bundle, kind: str) -> dict[str, str]:
    """Each one's label, by its name in `metrics`."""
    sources = scorers(bundle, returns=kind != NEW)
    return {name: source.label for name, source in sources.items() if name in (*BASELINES, "own_favourites")}
