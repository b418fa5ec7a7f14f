"""A model with the items, the users and the lists' rules as one scoring saw them, or else as its build did.

The nightly job's tasks and live lists both rank from one, which is why they agree.
"""

import hashlib
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config, Scoring, Source
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.sparse import ones
from ra_ngcf.data import dates
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.lake import state
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Evaluation, ScoringRun
from ra_ngcf.lake.schemas import FULL, SCHEMAS
from ra_ngcf.ranker.lists import Bundle

MIGRATED = "today"  # within a migrated model's folder, the items of its last scoring under an earlier release


@dataclass(frozen=True)
class Snapshot:
    model: Folder
    fitted: ModelEntries
    today: Folder | None  # has the items, where they are later than the model's
    users: Folder  # has `histories`
    rules: Folder | None  # has `user_rules`
    day: date
    now: float | None  # where the visits end
    pairs: int

    @classmethod
    def of_build(cls, catalog: Catalog, model: Entry[Evaluation]) -> Snapshot:
        build, migrated = catalog.build_of(model), model.folder / MIGRATED
        today, now = migrated if state.exists(migrated, "catalog") else None, dates.end_of(build.facts.last_day)
        fitted = ModelEntries(*catalog.parents(model))
        return cls(model.folder, fitted, today, build.folder, None, build.facts.as_of, now, build.facts.rows.used)

    @classmethod
    def latest(cls, catalog: Catalog, model: Entry[Evaluation]) -> Snapshot:
        """Live lists do not go back in time, nor follow a scoring of other items or other visits than the config's."""
        built, run = cls.of_build(catalog, model), last_scoring(catalog, model.model_id, catalog.config)
        if not (run and run.facts.snapshot and state.exists(folder := catalog.lake / run.facts.snapshot, "catalog")):
            return built
        users = folder if folder.has_table("histories") else built.users
        rules, now = folder if folder.has_table("user_rules") else None, dates.end_of(run.facts.last_day)
        return cls(model.folder, built.fitted, folder, users, rules, run.facts.run_date, now, run.facts.pairs)

    def catalog(self) -> ItemCatalog:
        return state.load(self.today or self.model, "catalog", ItemCatalog)

    def histories(self, bundle: Bundle, keys: Expression) -> Histories:
        """In the order of their ids, with what the models store for each."""
        table = self.users.read("histories", where=(field("view") == FULL) & keys).sort_by("user_id")
        users = Histories(table, len(bundle.catalog), bundle.liked_from, self.now)
        return bundles.with_user_rows(users, bundle, self.fitted.user_rows(FULL, keys))

    def rule_rows(self, keys: Expression) -> pa.Table:
        return self.rules.read("user_rules", where=keys) if self.rules else SCHEMAS["user_rules"].empty_table()


def last_scoring(catalog: Catalog, model_id: str, config: Config) -> Entry[ScoringRun] | None:
    def selection(own: Config) -> tuple:
        return own.items and own.items.where, own.interactions.where

    runs = [run for run in catalog.all(ScoringRun, model_id=model_id) if run.facts.run_date <= dates.latest_possible()]
    runs = [run for run in runs if selection(run.config) == selection(config)]
    return max(runs, key=lambda run: (run.facts.run_date, run.created_at), default=None)


def rule_of(source: Source) -> str:
    """What `user_rules` calls a list's file of users or of excluded pairs."""
    return f"{type(source).__name__.lower()} {hashlib.sha256(source.model_dump_json().encode()).hexdigest()[:12]}"


def rest_rule(name: str) -> str:
    return f"rest {name}"


def resting(settings: Scoring, day: date) -> list[date]:
    """The run dates whose items a list leaves out."""
    return [day - timedelta(back) for back in range(1, settings.rest_days + 1)]


def barred(
    rules: pa.Table, name: str, settings: Scoring, users: pa.ChunkedArray, items: pa.Array
) -> sparse.csr_array | None:
    """[users, items] that a list excludes or rests, from rows of `user_rules`."""
    names = [*([rule_of(settings.exclude)] if settings.exclude else []), *[rest_rule(name)] * bool(settings.rest_days)]
    if not names:
        return None
    rows = rules.filter(field("rule").isin(names))
    return ones(index_in(rows["user_id"], users), index_in(rows["item_id"], items), (len(users), len(items)))


def wanted(rules: pa.Table, settings: Scoring, users: pa.ChunkedArray) -> Array:
    """[users] that a list is for."""
    if not settings.users:
        return np.ones(len(users), bool)
    return index_in(users, rules.filter(field("rule") == rule_of(settings.users))["user_id"]) >= 0
