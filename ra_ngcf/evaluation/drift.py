"""Holds today's inputs against those of an earlier run, to catch an export that is cut off, stale or scrambled.

Each check gives the reason to refuse, or None. A source whose settings were changed on purpose is given more room.
"""

from collections.abc import Mapping
from datetime import date

import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.config.settings import Config
from ra_ngcf.data import dates, ids
from ra_ngcf.lake import builds
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.records import Build, Evaluation, ScoringRun, Tally
from ra_ngcf.lake.schemas import FULL

SOURCES = ("interactions", "items", "users")
ESSENTIAL_COLUMNS = ("timestamp", "rating", "event", "latitude")
SAMPLED_USERS = 5000


def shrinkage(
    catalog: Catalog, model: Entry[Evaluation], tallies: Mapping[str, Tally], day: date, config: Config
) -> str | None:
    """Against the latest of the model's build and the scorings, of those that knew nothing after the day."""
    runs: list[Entry[Build] | Entry[ScoringRun]] = [catalog.build_of(model), *catalog.all(ScoringRun)]
    runs = [run for run in runs if (run.facts.last_day or day) <= day]
    if not runs or config.scoring.max_shrink == 1:
        return None
    last = max(runs, key=lambda run: (min(run.facts.as_of, run.created_at.date()), run.created_at))
    before = last.facts.sources
    for name in (name for name in SOURCES if name in tallies and name in before):
        source, earlier = getattr(config, name), getattr(last.config, name)
        alike = all(getattr(source, key, None) == getattr(earlier, key, None) for key in ("where", "columns", "events"))
        if loss := _loss(before[name], tallies[name], alike, config.scoring.max_shrink):
            return (
                f"{source.origin} {loss} since the last run, as a cut-off export does. "
                "If that is right, run once with --set scoring.max_shrink=1."
            )
    return None


def _loss(before: Tally, now: Tally, alike: bool, max_shrink: float) -> str | None:
    then, rows = (before.used, now.used) if alike else (before.read, now.read)
    if rows < then * (1 - max_shrink):
        return f"has shrunk from {then:,} rows to {rows:,}"
    for column in ESSENTIAL_COLUMNS if alike else ():
        had, has = before.present.get(column, 0), now.present.get(column, 0)
        if had > then / 2 and has < had / 2:
            return f"has gone from {had:,} rows with a {column} to {has:,}"
    return None


def staleness(incumbent: Entry[Build], build: Entry[Build], config: Config) -> str | None:
    then, now = incumbent.facts.last_day, build.facts.last_day
    if then and now and now < then - dates.OVERLAP and config.scoring.max_shrink < 1:
        return f"Its visits end on {now}, and those of the model in service on {then}."
    return None


def rewriting(incumbent: Entry[Build], build: Entry[Build], config: Config) -> str | None:
    """The past does not change: a pair that one build had is in the next, unless the log no longer goes back to it."""

    def selection(entry: Entry[Build]) -> tuple:
        return (
            entry.config.filter,
            entry.config.interactions.where,
            entry.config.interactions.events,
            entry.config.split,
        )

    if selection(incumbent) != selection(build):
        return None
    sample = builds.View(incumbent, FULL).sample(SAMPLED_USERS)
    if first_day := build.facts.sources["interactions"].first_day:
        sample &= field("timestamp").is_null() | (field("timestamp").cast(pa.date32()) >= first_day)
    before = _pairs(incumbent.folder.read("user_item_edges", ["user_id", "item_id"], sample))
    users = pa.array({user for user, _ in before}, pa.string())
    gone = before - _pairs(build.folder.read("user_item_edges", ["user_id", "item_id"], field("user_id").isin(users)))
    if len(gone) > config.scoring.max_shrink * len(before):
        return (
            f"{len(gone) / len(before):.0%} of the visits that the model in service learnt from are no longer in "
            f"{build.config.interactions.origin}, as when ids are scrambled."
        )
    return None


def _pairs(edges: pa.Table) -> set[tuple[str, ...]]:
    return set(zip(*(map(ids.canonical, column.to_pylist()) for column in edges.columns), strict=True))
