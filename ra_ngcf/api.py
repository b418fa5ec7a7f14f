"""Recommendations from Python. Only a `scoring.eligible` that no scoring has applied needs Spark."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.config import loading
from ra_ngcf.config.settings import MAX_K, Config
from ra_ngcf.core.arrays import index_in
from ra_ngcf.data import dates, ids
from ra_ngcf.errors import UserError
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.records import Build, Evaluation, ScoringRun
from ra_ngcf.lake.schemas import FULL, SCHEMAS

if TYPE_CHECKING:  # numba and SciPy take most of a second to import, and a stored list needs neither
    from ra_ngcf.ranker.lists import Bundle

NEAR_KM = 25


@dataclass(frozen=True)
class Recommendation:
    rank: int
    item_id: str
    score: float
    source: str
    reason: str
    run_date: date | None = None  # None where ranked on the spot
    name: str | None = None  # from the item file, as of the latest build
    unknown_user: bool = dataclasses.field(default=False, compare=False)  # named, but ranked as a stranger


class Recommender:
    """A lake's lists and its published model. The model is loaded once, on first use; make a new one to follow it."""

    def __init__(self, config: str | Path | Config, overrides: Iterable[str] = ()) -> None:
        self.config = config if isinstance(config, Config) else loading.load(config, overrides)
        self._catalog = Catalog(self.config)

    def latest(self, user_id: str | int) -> list[Recommendation]:
        """The user's list of the newest run date. A date that was scored for other users only is passed over."""
        catalog = Catalog(self.config)  # as it is now
        lake, own = catalog.lake, field("user_id").isin(ids.spellings(user_id))
        if not lake.has_table("recommendations"):
            raise UserError(f"{lake} has no recommendations yet. `ra-ngcf score` makes them.")
        stored = [date.fromisoformat(part["run_date"]) for part in lake.delta("recommendations").partitions()]
        for day in sorted((day for day in stored if day <= dates.latest_possible()), reverse=True):
            rows = lake.read("recommendations", where=(field("run_date") == day) & own)
            if len(rows):
                return _named(rows.drop_columns("model_id").sort_by("rank"), catalog)
            scorings = [run for run in catalog.history(ScoringRun) if run.facts.run_date == day]
            if any(not run.config.scoring.users for run in scorings):
                break
        raise UserError(
            f"No list is stored for user {str(user_id)!r}: they are unknown, or the filters left them nothing. "
            "To rank one on the spot, give --visited or --near."
        )

    def rank(
        self,
        user_id: str | int | None = None,
        visited: Sequence[str | int] = (),
        near: tuple[float, float] | None = None,
        k: int | None = None,
    ) -> list[Recommendation]:
        """A list ranked now, under the config's `scoring` filters.

        `visited` adds to what the model knows of the user, if anything. `near` is latitude and longitude, and asks
        for places within `scoring.max_distance_km` of there; with that unset, within 25 km if that fills the list.
        """
        from ra_ngcf.bundles import ModelEntries, with_user_rows
        from ra_ngcf.data.histories import Histories

        if near and not (abs(near[0]) <= 90 and abs(near[1]) <= 180):
            raise UserError(f"{near[0]}, {near[1]} is not a latitude and a longitude. Are they swapped?")
        if k is not None and not 1 <= k <= MAX_K:
            raise UserError(f"k must be from 1 to {MAX_K}, not {k}.")
        bundle, settings = self._bundle, self.config.scoring.model_copy(update={"k": k} if k else {})
        items = [visited] if isinstance(visited, str) else list(map(str, visited))
        user = self._profile("" if user_id is None else str(user_id), items, near)
        histories = Histories(
            pa.Table.from_pylist([user], SCHEMAS["histories"]), len(bundle.catalog), bundle.liked_from, self._now
        )
        fitted = ModelEntries(*self._catalog.parents(self._model)) if user["user_key"] else ModelEntries(None, None)
        users = bundle.batch(
            with_user_rows(histories, bundle, fitted.user_rows(FULL, field("user_key") == user["user_key"]))
        )
        rows = None
        if near and not settings.max_distance_km:
            rows = bundle.recommend(users, settings.model_copy(update={"max_distance_km": NEAR_KM}))
        if rows is None or len(rows) < settings.k:
            rows = bundle.recommend(users, settings)
        unknown = user_id is not None and not user["user_key"]
        return [replace(each, unknown_user=unknown) for each in _named(rows, self._catalog)]

    def knows(self, item_id: str | int) -> bool:
        return self._index(item_id) >= 0

    def _index(self, item_id: str | int) -> int:
        return max(self._bundle.catalog.ids.index(spelling).as_py() for spelling in ids.spellings(item_id))

    @cached_property
    def _model(self) -> Entry[Evaluation]:
        from ra_ngcf.stages import migrate

        return migrate.current_model(self._catalog, self._catalog.serving())

    @cached_property
    def _bundle(self) -> "Bundle":
        from ra_ngcf import bundles

        live = bundles.live_catalog(self._model.folder, self.config)
        bundle = bundles.load(self._model.folder, live)
        if live or not self.config.scoring.eligible:
            return bundle
        from ra_ngcf.ingest.inputs import eligible_items  # no scoring has applied this condition, so Spark must

        allowed = index_in(bundle.catalog.ids, eligible_items(self.config)) >= 0
        return replace(bundle, catalog=replace(bundle.catalog, allowed=allowed))

    @property
    def _now(self) -> float | None:
        return dates.end_of(self._catalog.build_of(self._model).facts.last_day)

    def _profile(self, user_id: str, visited: Sequence[str], near: tuple[float, float] | None) -> dict[str, Any]:
        """A row of `histories`: the build's for this user, with the visits and the place that were given."""
        points, build = self._bundle.catalog.coordinates, self._catalog.build_of(self._model).folder
        user: dict[str, Any] = {"user_id": user_id, "user_key": 0, "visits": []}
        own = (field("view") == FULL) & field("user_id").isin(ids.spellings(user_id))
        for key in build.read("histories", ["user_key"], own)["user_key"].to_pylist():
            user = build.read("histories", where=own & (field("user_key") == key)).to_pylist()[0]
        items = list(map(self._index, visited))
        if -1 in items:
            raise UserError(f"The published model has no item {visited[items.index(-1)]!r}.")
        visits = {item: {"item_index": item, "count": 1, "day": self._now} for item in items} | {
            v["item_index"]: v for v in user["visits"]
        }
        located = [tuple(points[item]) for item in items if not np.isnan(points[item, 0])]
        if home := near or (user.get("latitude") is None and located and located[-1]):
            user |= {"latitude": home[0], "longitude": home[1], "location_id": None}
        return user | {"visits": [visits[item] for item in sorted(visits)]}


def _named(rows: pa.Table, catalog: Catalog) -> list[Recommendation]:
    listed = field("item_id").isin(rows["item_id"].combine_chunks())
    items = catalog.latest(Build).folder.read("items", ["item_id", "name"], listed)
    names = dict(zip(*items.to_pydict().values(), strict=True))
    return [Recommendation(**row, name=names.get(row["item_id"])) for row in rows.drop_columns("user_id").to_pylist()]
