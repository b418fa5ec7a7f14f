"""ra-ngcf from Python. A Recommender needs Spark only for a condition or exclusions that no scoring has applied."""

import contextlib
import dataclasses
import html
import logging
import math
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyarrow.dataset import field

from ra_ngcf.config import loading
from ra_ngcf.config.settings import MAX_K, Config, Scoring
from ra_ngcf.core import allocator
from ra_ngcf.data import dates, ids
from ra_ngcf.errors import NotFound, UserError
from ra_ngcf.evaluation.report.document import Report
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build, ScoringRun
from ra_ngcf.lake.schemas import list_table

if TYPE_CHECKING:  # numba and SciPy take most of a second to import, and a stored list needs neither
    import pandas as pd

    from ra_ngcf.experiments.backtest import Backtest
    from ra_ngcf.live import LiveModel

PAIRS_AT_ONCE = 20_000_000
Id = str | int

logger = logging.getLogger("ra_ngcf")


@dataclass(frozen=True)
class Recommendation:
    rank: int
    item_id: str
    score: float
    source: str
    reason: str
    run_date: date | None = None  # None where ranked on the spot
    name: str | None = None  # from the item file
    distance_km: float | None = None  # where ranked on the spot: from `near`, the user's home, or the similar item
    unknown_user: bool = dataclasses.field(default=False, compare=False)  # named, but ranked as a stranger
    unknown_items: tuple[str, ...] = dataclasses.field(default=(), compare=False)  # of `visited`, and skipped


Recommendations = list[Recommendation]


class Recommender:
    """A lake's lists and its published model. Threads may share one.

    The model and its last scoring are loaded once, on first use; make a new one to follow them. Users are then read
    as they are asked for, with about `pairs_at_once` visits at a time, and stay in memory.
    """

    def __init__(
        self,
        config: str | Path | dict[str, Any] | Config,
        overrides: Iterable[str] = (),
        *,
        pairs_at_once: int = PAIRS_AT_ONCE,
    ) -> None:
        self.config = config if isinstance(config, Config) else loading.load(config, overrides)
        self._temporary_lake: object = None  # which lasts as long as this does
        self._pairs_at_once, self._lock = pairs_at_once, threading.Lock()
        self._loaded: LiveModel | None = None

    @property
    def model_id(self) -> str:
        return self._live.model_id

    def load(self) -> Recommender:
        """Now, and with every user, so that no later call waits."""
        self._live.load()
        return self

    def latest(self, user_id: Id, list: str | None = None) -> Recommendations:
        """The user's stored list of the newest run date. A date that was scored for other users only is passed over."""
        self.config.list_named(list)
        catalog, table = Catalog(self.config), list_table(list)  # as it is now
        lake, own = catalog.lake, field("user_id").isin(ids.spellings(user_id))
        for day in _run_dates(catalog, table):
            rows = lake.read(table, where=(field("run_date") == day) & own).sort_by("rank")
            if len(rows):
                listed = field("item_id").isin(rows["item_id"].combine_chunks())
                items = catalog.latest(Build).folder.read("items", ["item_id", "name"], listed)
                names = dict(zip(*items.to_pydict().values(), strict=True))
                found = rows.drop_columns(["user_id", "model_id"]).to_pylist()
                return [Recommendation(**row, name=names.get(row["item_id"])) for row in found]
            scorings = [
                run.config.all_lists.get(list or "") for run in catalog.history(ScoringRun) if run.facts.run_date == day
            ]
            if any(settings and not settings.users for settings in scorings):
                break
        raise NotFound(
            f"No list is stored for user {str(user_id)!r}: they are unknown, or the filters left them nothing. "
            "To rank one on the spot, give --visited or --near."
        )

    def rank(
        self,
        user_id: Id | None = None,
        visited: Sequence[Id] | Id = (),
        near: tuple[float, float] | str | None = None,
        k: int | None = None,
        *,
        radius_km: float | None = None,
        exclude: Sequence[Id] | Id = (),
        list: str | None = None,
    ) -> Recommendations:
        """A list ranked now, under the settings of `scoring` or of a named `list`.

        `visited` adds to what the last scoring knew of the user, if anything. `near` is the latitude and longitude
        where they stand. `radius_km` is a limit from there, or else from their home, in place of `max_distance_km`.
        """
        point = None if near is None else _point(near)
        settings, live = self._settings(list, k, radius_km), self._live
        visits = {str(item_id): live.item(item_id) for item_id in _several(visited)}
        if unknown := tuple(item_id for item_id, item in visits.items() if item < 0):
            logger.warning("The published model has no item %s, so that is skipped.", ", ".join(map(repr, unknown)))
        known, barred = (
            [item for item in items if item >= 0] for items in (visits.values(), map(live.item, _several(exclude)))
        )
        rows, is_known = live.rank(user_id, known, point, barred, list or "", settings)
        if radius_km and any(row["distance_km"] is None for row in rows):
            raise UserError("radius_km needs `near`, as this user has no known home.")
        return [
            Recommendation(**row, unknown_user=user_id is not None and not is_known, unknown_items=unknown)
            for row in rows
        ]

    def similar(self, item_id: Id, k: int | None = None, *, list: str | None = None) -> Recommendations:
        """Items like this one, under the `eligible` and the `max_per` of `scoring` or of a named `list`."""
        settings = self._settings(list, k, None)
        if (item := self._live.item(item_id)) < 0:
            raise NotFound(f"The published model has no item {str(item_id)!r}.")
        return [Recommendation(**row) for row in self._live.similar(item, settings)]

    def lists(self, name: str | None = None) -> pd.DataFrame:
        """Everyone's stored list of the newest run date, with the items' names."""
        self.config.list_named(name)
        catalog, table = Catalog(self.config), list_table(name)
        rows = catalog.lake.read(table, where=field("run_date").isin(_run_dates(catalog, table)[:1]))
        items = catalog.latest(Build).folder.read("items", ["item_id", "name"])
        return rows.join(items, "item_id").sort_by([("user_id", "ascending"), ("rank", "ascending")]).to_pandas()

    def metrics(self) -> pd.DataFrame:
        """The published model's rows of the table `metrics`."""
        catalog = Catalog(self.config)
        return catalog.lake.read("metrics", where=field("model_id") == catalog.serving().model_id).to_pandas()

    def report(self) -> Report:
        catalog = Catalog(self.config)
        return Report((catalog.lake / catalog.serving().owner).read_bytes("report.html").decode())

    def summary(self) -> dict[str, str]:
        """What the published model learnt from, and how it did."""
        catalog = Catalog(self.config)
        model, metric = catalog.serving(), f"recall@{catalog.serving().config.evaluation.k[0]}"
        build, recall = catalog.build_of(model).facts, self.metrics().query("split == 'test' and metric == @metric")
        lines = {
            "model": model.model_id,
            "learnt from": f"{build.rows.used:,} pairs of {build.all_users:,} users and {build.items:,} items",
        }
        lines |= {"up to": str(build.last_day)} if build.last_day else {}
        for row in recall[recall.scorer.isin(["blend", "recent_popularity", "nearby", "popularity"])].itertuples():
            lines[f"test {metric}" + f" of {row.scorer}" * (row.scorer != "blend")] = f"{row.value:.3f}"
        return lines | {"lake": "temporary" if self._temporary_lake else self.config.lake}

    def _repr_html_(self) -> str | None:
        if not Catalog(self.config).published():
            return None
        rows = (
            f"<tr><th>{html.escape(name)}</th><td>{html.escape(text)}</td></tr>"
            for name, text in self.summary().items()
        )
        return f"<table>{''.join(rows)}</table>"

    def knows(self, item_id: Id) -> bool:
        return self._live.item(item_id) >= 0

    def item_ids(self, typed: Iterable[str]) -> Sequence[str]:
        """From texts that may each hold several, with commas, unless the whole is an item's id."""
        return [
            item for text in typed for item in ([text] if self.knows(text) else map(str.strip, text.split(","))) if item
        ]

    def _settings(self, name: str | None, k: int | None, radius_km: float | None) -> Scoring:
        if k is not None and not 1 <= k <= MAX_K:
            raise UserError(f"k must be from 1 to {MAX_K}, not {k}.")
        if radius_km is not None and not 0 < radius_km < math.inf:
            raise UserError(f"radius_km must be above 0, not {radius_km}.")
        settings = self.config.list_named(name)
        changes = {"k": k or settings.k, "max_distance_km": radius_km or settings.max_distance_km}
        return settings.model_copy(update=changes | {"new_item_slots": min(settings.new_item_slots, k or MAX_K)})

    @property
    def _live(self) -> LiveModel:
        if not self._loaded:
            from ra_ngcf.live import LiveModel

            with self._lock:
                self._loaded = self._loaded or LiveModel(self.config, self._pairs_at_once)
        return self._loaded


def fit(
    interactions: Any, *, lake: str | Path | None = None, date: date | str | None = None, **settings: Any
) -> Recommender:
    """What `ra-ngcf run` does, from frames or paths. The keywords are the config's sections, such as `items`.

    A source with settings of its own takes its frame as `path`. With no `lake`, one lasts as long as the result does.
    """
    allocator.limit_spinning()
    from ra_ngcf.stages.run import run

    temporary = None if lake else tempfile.TemporaryDirectory(prefix="ra-ngcf-")
    with _configured(interactions, temporary.name if temporary else str(lake), settings) as config:
        run(config, None if date is None else _day(date))
    model = Recommender(config)
    model._temporary_lake = temporary
    return model


def backtest(
    interactions: Any, *, date: date | str, days: int = 30, lake: str | Path | None = None, **settings: Any
) -> Backtest:
    """What `ra-ngcf backtest` does, from the same arguments as `fit`."""
    allocator.limit_spinning()
    from ra_ngcf.experiments import backtest as stage

    with (
        tempfile.TemporaryDirectory(prefix="ra-ngcf-") as folder,
        _configured(interactions, str(lake or folder), settings) as config,
    ):
        return stage.backtest(config, _day(date), days)


@contextlib.contextmanager
def _configured(interactions: Any, lake: str, settings: dict[str, Any]) -> Iterator[Config]:
    from ra_ngcf.ingest.dataframes import as_sources

    folder = Folder(lake.rstrip("/") if "://" in lake else str(Path(lake).expanduser().resolve())) / "inputs" / new_id()
    with contextlib.ExitStack() as held:
        yield loading.load(as_sources(settings | {"interactions": interactions, "lake": lake}, folder, held))


def _day(given: date | str) -> date:
    try:
        return date.fromisoformat(str(given)[:10])
    except ValueError:
        raise UserError(f"date takes a day such as 2026-11-30, not {given!r}.") from None


def _run_dates(catalog: Catalog, table: str) -> Sequence[date]:
    """The newest first."""
    if not catalog.lake.has_table(table):
        raise NotFound(f"{catalog.lake} has no {table} yet. `ra-ngcf score` makes them.")
    stored = [date.fromisoformat(part["run_date"]) for part in catalog.lake.delta(table).partitions()]
    return sorted((day for day in stored if day <= dates.latest_possible()), reverse=True)


def _several(given: Sequence[Id] | Id) -> Sequence[Id]:
    return [given] if isinstance(given, str | int) else given


def _point(near: Any) -> tuple[float, float]:
    """From two numbers, or from text such as `41.88,-87.63`."""
    try:
        latitude, longitude = map(float, near.split(",") if isinstance(near, str) else near)
    except TypeError, ValueError:
        raise UserError(f"near takes a latitude and a longitude, such as 41.88,-87.63, not {near!r}.") from None
    if not (abs(latitude) <= 90 and abs(longitude) <= 180):
        raise UserError(f"{latitude}, {longitude} is not a latitude and a longitude. Are they swapped?")
    return latitude, longitude
