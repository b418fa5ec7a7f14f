"""Recommendations from Python, without Spark."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf import config_file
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


class Recommender:
    """A lake's lists and its published model. The model is loaded once, on first use; make a new one to follow it."""

    def __init__(self, config: str | Path | Config, overrides: Iterable[str] = ()) -> None:
        self.config = config if isinstance(config, Config) else config_file.load(config, overrides)
        self._catalog = Catalog(self.config)

    def latest(self, user_id: str | int) -> list[Recommendation]:
        """The user's list of the newest run date. A date that was scored for other users only is passed over."""
        lake, user_id = self._catalog.lake, str(user_id)
        if not lake.has_table("recommendations"):
            raise UserError(f"{lake} has no recommendations yet. `ra-ngcf score` makes them.")
        partial = {run.details["run_date"]: run.config["scoring"]["users"] for run in self._catalog.all(SCORING)}
        for day in sorted((part["run_date"] for part in lake.delta("recommendations").partitions()), reverse=True):
            rows = lake.read(
                "recommendations", where=(field("run_date") == date.fromisoformat(day)) & (field("user_id") == user_id)
            )
            if len(rows):
                return self._named(rows.drop_columns("model_id").sort_by("rank"))
            if not partial.get(day):
                break
        raise UserError(
            f"No list is stored for user {user_id!r}: they are unknown, or the filters left them nothing. "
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
        if near and not settings.max_distance_km:
            close = lists.recommend(users, blend, settings.model_copy(update={"max_distance_km": NEAR_KM}))
            if len(close) == settings.k:
                return self._named(close)
        return self._named(lists.recommend(users, blend, settings))

    def knows(self, item_id: str | int) -> bool:
        return self._ranker[0].item_ids.index(str(item_id)).as_py() >= 0

    @cached_property
    def _model(self) -> Entry:
        return self._catalog.serving()

    @cached_property
    def _ranker(self) -> "tuple[Shelf, Blend]":
        from ra_ngcf.lake import models

        shelf, blend = models.load_ranker(self._model.folder)
        eligible = self._catalog.build_of(self._model).config["scoring"]["eligible"]
        if latest := models.load_stock(self._model.folder):
            shelf, eligible = shelf.restocked(latest[0]), latest[1]
        if eligible != self.config.scoring.eligible:
            raise UserError("scoring.eligible has changed since the last scoring. Run `ra-ngcf score` to apply it.")
        return shelf, blend

    def _profile(self, user_id: str, visited: Sequence[str], near: tuple[float, float] | None) -> dict[str, Any]:
        """A row of `histories`: the build's for this user, with the visits and the place that were given."""
        shelf, build = self._ranker[0], self._catalog.build_of(self._model).folder
        user: dict[str, Any] = {"user_id": user_id, "user_key": 0, "visits": []}
        own = (field("view") == FULL) & (field("user_id") == user_id)
        for key in build.read("histories", ["user_key"], own)["user_key"].to_pylist():
            user = build.read("histories", where=own & (field("user_key") == key)).to_pylist()[0]
        items = [shelf.item_ids.index(item).as_py() for item in visited]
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
