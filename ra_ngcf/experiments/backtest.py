"""`backtest`: train on the rows up to a day, and judge the lists on the days after it, beside the simple baselines.

It works in a lake of its own within the real one, so it publishes nothing and changes no list.
"""

import contextlib
import io
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from ra_ngcf import bundles
from ra_ngcf.config.settings import Config, Scoring
from ra_ngcf.core import console
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import Array, index_in, stacked
from ra_ngcf.core.sparse import ones
from ra_ngcf.data import dates
from ra_ngcf.data.histories import MICROSECONDS_A_DAY, Histories
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import assess
from ra_ngcf.evaluation.measure import scorers
from ra_ngcf.evaluation.significance import Estimate, estimate
from ra_ngcf.geography import past
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Training
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.ranker.lists import Bundle, Request
from ra_ngcf.retrieval import filters
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.build_item_models import build_item_models
from ra_ngcf.stages.launch import launch

OURS = "ra-ngcf"
NEW, ALL = "first visits", "all visits"
BASELINES = ("recent_popularity", "nearby", "own_favourites")


@dataclass(frozen=True)
class Judged:
    """One kind of list. A visit is a user and an item, however often they went."""

    visits: int
    hits: dict[str, Array]  # of each user, by who made the lists
    recall: dict[str, float]
    ndcg: dict[str, float]


def backtest(config: Config, day: date, days: int) -> dict[str, Judged]:
    """By NEW and ALL, where there were any such visits."""
    if day >= dates.today():
        raise UserError(f"A backtest needs the days after --date, and {day} is not in the past.")
    scratch, last = Folder(config.lake) / "backtests" / new_id(), day + timedelta(min(days, (dates.today() - day).days))
    own = config.model_copy(update={"lake": scratch.location, "train": config.train.model_copy(update={"refit": True})})
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            later = View(build_graph(own, last), FULL)
        if not (end := later.build.facts.last_day) or end <= day:
            cause = f"has none from {day + timedelta(1)} to {last}" if end else "has no times"
            raise UserError(f"A backtest needs visits after {day}, and {config.interactions.path} {cause}.")
        view = View(build_graph(own, day), FULL)
        bundle, users = _trained(own, view)
        truths = _truths(users, view, later, day, config.evaluation.max_users)
    finally:
        scratch.delete()
    judged = {
        kind: _judged(
            bundle, users, truth, config.scoring.model_copy(update={"exclude_seen": kind == NEW, "only_seen": False})
        )
        for kind, truth in truths.items()
        if truth.totals.any()
    }
    if not judged:
        raise UserError(f"No user who was known by {day} came back by {last}. Try more --days.")
    for kind, found in judged.items():
        _show(f"{kind.capitalize()} from {day + timedelta(1)} to {min(last, end)}", found, config.scoring.k)
    return judged


def _trained(config: Config, view: View) -> tuple[Bundle, Histories]:
    """What `run` would publish, and a sample of its users."""
    with contextlib.redirect_stdout(io.StringIO()):  # the stages would name folders that are about to go
        model_id = launch(config, view.build.build_id)
        item_models = build_item_models(config, model_id=model_id)
    entries = bundles.ModelEntries(Catalog(config).latest(Training, model_id=model_id), item_models)
    with console.step("fit the rankers"):
        bundle = assess.assess(config, view.build, entries).published(entries.bundle(view), config.seed)
    sample = view.sample(config.evaluation.max_users)
    return bundle, bundles.with_user_rows(view.histories(sample), bundle, entries.user_rows(FULL, sample))


def _truths(users: Histories, view: View, later: View, day: date, most_users: int) -> dict[str, Truth]:
    """Of the eligible items. One that the model could not know is a miss."""
    start = int((dates.end_of(day) or 0) * MICROSECONDS_A_DAY)
    window = past.between(later.histories(view.sample(most_users)), later, start, None)
    rows, items = window.liked.nonzero()
    rows = index_in(window.table["user_id"], users.table["user_id"])[rows]
    wanted = (rows >= 0) & later.items["eligible"].to_numpy()[items]
    rows, items = rows[wanted], index_in(later.items["item_id"], view.items["item_id"])[items[wanted]]
    liked, totals = ones(rows, items, users.seen.shape), np.bincount(rows, minlength=len(users))
    returns = liked.multiply(users.seen).tocsr()
    return {NEW: Truth(liked - returns, totals - returns.sum(axis=1).astype(int)), ALL: Truth(liked, totals)}


def _judged(bundle: Bundle, users: Histories, truth: Truth, settings: Scoring) -> Judged:
    active, k = np.flatnonzero(truth.totals), settings.k
    sources = scorers(bundle, returns=not settings.exclude_seen)
    baselines = [sources[name] for name in BASELINES if name in sources]
    lists: dict[str, list[Array]] = {name: [] for name in (OURS, *(source.label for source in baselines))}
    for batch in bundle.batches(users.take(active)):
        lists[OURS].append(bundle.listed(batch, Request(settings)).items)
        allowed = filters.of_list(batch, settings, None, own=not settings.exclude_seen)
        for source in baselines:
            lists[source.label].append(source.top(batch, bundle.models, allowed, k)[0])
    hits = {name: truth[active].hits(stacked(batches, -1)) for name, batches in lists.items()}
    measured = {name: accuracy(own, truth.totals[active], k) for name, own in hits.items()}
    return Judged(
        visits=int(truth.totals.sum()),
        hits={name: own.sum(axis=1) for name, own in hits.items()},
        recall={name: float(own["recall"].mean()) for name, own in measured.items()},
        ndcg={name: float(own["ndcg"].mean()) for name, own in measured.items()},
    )


def _show(title: str, judged: Judged, k: int) -> None:
    users = len(judged.hits[OURS])

    def count(of_a_user: Estimate, sign: str = "") -> str:
        total = f"{of_a_user.value * users:{sign},.0f}"
        if of_a_user.low is None or of_a_user.high is None:
            return total
        return f"{total} ({of_a_user.low * users:{sign},.0f} to {of_a_user.high * users:{sign},.0f})"

    rows = []
    for name, hits in judged.hits.items():
        lead = count(estimate(judged.hits[OURS] - hits * 1.0), "+") if name != OURS else ""
        rows.append([name, count(estimate(hits * 1.0)), lead, judged.recall[name], judged.ndcg[name]])
    header = [f"lists of {k}", "visits found (95% interval)", f"{OURS}'s lead", f"recall@{k}", f"ndcg@{k}"]
    console.table(f"{title}: {judged.visits:,}, by {users:,} users", header, rows)
