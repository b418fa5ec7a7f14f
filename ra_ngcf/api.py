"""Recommendations from Python, without Spark."""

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

from ra_ngcf import config_file, dates, ids
from ra_ngcf.config import MAX_K, Config
from ra_ngcf.errors import UserError
from ra_ngcf.lake.catalog import BUILD, SCORING, Catalog, Entry
from ra_ngcf.lake.schemas import FULL, SCHEMAS

if TYPE_CHECKING:  # numba and SciPy take most of a second to import, and a stored list needs neither
    from ra_ngcf.ranking.blend import Blend
    from ra_ngcf.ranking.shelf import Shelf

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
        self.config = config if isinstance(config, Config) else config_file.load(config, overrides)
        self._catalog = Catalog(self.config)

    def latest(self, user_id: str | int) -> list[Recommendation]:
        """The user's list of the newest run date. A date that was scored for other users only is passed over."""
        lake, own = self._catalog.lake, field("user_id").isin(ids.spellings(user_id))
        if not lake.has_table("recommendations"):
            raise UserError(f"{lake} has no recommendations yet. `ra-ngcf score` makes them.")
        scorings = [entry for entry in self._catalog.entries if entry.kind == SCORING]
        whole = {run.details["run_date"] for run in scorings if not run.config["scoring"]["users"]}
        stored = [date.fromisoformat(part["run_date"]) for part in lake.delta("recommendations").partitions()]
        for day in sorted((day for day in stored if day <= dates.latest_possible()), reverse=True):
            rows = lake.read("recommendations", where=(field("run_date") == day) & own)
            if len(rows):
                return self._named(rows.drop_columns("model_id").sort_by("rank"))
            if str(day) in whole:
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
        for places within `scoring.max_distance_km` of there; with that unset, within 25 km where there are any.
        """
        from ra_ngcf.histories import Histories
        from ra_ngcf.lake import models
        from ra_ngcf.ranking import lists
        from ra_ngcf.ranking.audience import Audience

        if near and not (abs(near[0]) <= 90 and abs(near[1]) <= 180):
            raise UserError(f"{near[0]}, {near[1]} is not a latitude and a longitude. Are they swapped?")
        if k is not None and not 1 <= k <= MAX_K:
            raise UserError(f"k must be from 1 to {MAX_K}, not {k}.")
        (shelf, blend), settings = self._ranker, self.config.scoring.model_copy(update={"k": k} if k else {})
        items = [visited] if isinstance(visited, str) else list(map(str, visited))
        user = self._profile("" if user_id is None else str(user_id), items, near)
        histories = Histories(pa.Table.from_pylist([user], SCHEMAS["histories"]), len(shelf), shelf.liked_from)
        parents: tuple[Entry | None, Entry | None] = (
            self._catalog.parents(self._model) if user["user_key"] else (None, None)
        )
        users = Audience(shelf, models.with_learnt(histories, *parents, FULL, field("user_key") == user["user_key"]))
        rows = None
        if near and not settings.max_distance_km:
            rows = lists.recommend(users, blend, settings.model_copy(update={"max_distance_km": NEAR_KM}))
        if rows is None or len(rows) < settings.k:
            rows = lists.recommend(users, blend, settings)
        unknown = user_id is not None and not user["user_key"]
        return [replace(each, unknown_user=unknown) for each in self._named(rows)]

    def knows(self, item_id: str | int) -> bool:
        return self._index(item_id) >= 0

    def _index(self, item_id: str | int) -> int:
        return max(self._ranker[0].item_ids.index(spelling).as_py() for spelling in ids.spellings(item_id))

    @cached_property
    def _model(self) -> Entry:
        return self._catalog.serving()

    @cached_property
    def _ranker(self) -> "tuple[Shelf, Blend]":
        from ra_ngcf.lake import models

        shelf, blend = models.load_ranker(self._model.folder)
        if stock := models.load_stock(self._model.folder, self.config):
            return shelf.restocked(stock), blend
        eligible = self.config.scoring.eligible
        if eligible == self._catalog.build_of(self._model).config["scoring"]["eligible"]:
            return shelf, blend
        if not eligible:
            return replace(shelf, allowed=np.ones(len(shelf), bool)), blend
        from ra_ngcf.histories import index_in
        from ra_ngcf.stages.inputs import eligible_items  # no scoring has applied this condition, so Spark must

        return replace(shelf, allowed=index_in(shelf.item_ids, eligible_items(self.config)) >= 0), blend

    def _profile(self, user_id: str, visited: Sequence[str], near: tuple[float, float] | None) -> dict[str, Any]:
        """A row of `histories`: the build's for this user, with the visits and the place that were given."""
        shelf, build = self._ranker[0], self._catalog.build_of(self._model).folder
        user: dict[str, Any] = {"user_id": user_id, "user_key": 0, "visits": []}
        own = (field("view") == FULL) & field("user_id").isin(ids.spellings(user_id))
        for key in build.read("histories", ["user_key"], own)["user_key"].to_pylist():
            user = build.read("histories", where=own & (field("user_key") == key)).to_pylist()[0]
        items = list(map(self._index, visited))
        if -1 in items:
            raise UserError(f"The published model has no item {visited[items.index(-1)]!r}.")
        visits = {item: {"item_index": item, "count": 1} for item in items} | {
            v["item_index"]: v for v in user["visits"]
        }
        located = [tuple(shelf.coordinates[item]) for item in items if not np.isnan(shelf.coordinates[item, 0])]
        if home := near or (user.get("latitude") is None and located and located[-1]):
            user |= {"latitude": home[0], "longitude": home[1], "location_id": None}
        return user | {"visits": [visits[item] for item in sorted(visits)]}

    def _named(self, rows: pa.Table) -> list[Recommendation]:
        listed = field("item_id").isin(rows["item_id"].combine_chunks())
        items = self._catalog.latest(BUILD).folder.read("items", ["item_id", "name"], listed)
        names = dict(zip(*items.to_pydict().values(), strict=True))
        return [
            Recommendation(**row, name=names.get(row["item_id"])) for row in rows.drop_columns("user_id").to_pylist()
        ]
