"""The user's files as `build-graph` and `score` both see them: checked rows, and placed items and users."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config import Config, Regions, Source
from ra_ngcf.errors import UserError
from ra_ngcf.geography import places, polygons, regions
from ra_ngcf.ingest import clean, files
from ra_ngcf.ingest.read import read
from ra_ngcf.lake.frames import together
from ra_ngcf.lake.spark import session

USER_FILES = ("users", "scoring.users")


@dataclass(frozen=True)
class Inputs:
    rows: dict[str, clean.Rows]  # by source
    tallies: dict[str, clean.Tally]
    settings: Regions
    shapes: DataFrame | None
    conditional: bool  # whether `scoring.eligible` is set

    @property
    def visits(self) -> DataFrame:
        return self.rows["interactions"].used

    @property
    def size(self) -> int:
        """The rows that are about users."""
        return sum(tally.read for name, tally in self.tallies.items() if name in ("interactions", *USER_FILES))

    @property
    def rejected(self) -> DataFrame:
        return reduce(DataFrame.union, (rows.rejected for rows in self.rows.values()))

    def items(self, visits: DataFrame) -> pa.Table:
        """Listed and visited items, by id, with their `regions`. The item file's coordinates come first."""
        visited = places.one_each(visits.select("item_id", "latitude", "longitude").distinct(), "item_id")
        nothing = F.lit(None).cast("string")
        if "items" not in self.rows:
            items = visited.withColumns(
                {"postal_code": nothing, "name": nothing, "eligible": F.lit(True), "listed": F.lit(False)}
            )
        else:
            listed = places.one_each(self.rows["items"].used, "item_id").withColumn("listed", F.lit(True))
            items = listed.join(visited.toDF("item_id", "visit_latitude", "visit_longitude"), "item_id", "full")
            items = items.withColumns({axis: F.coalesce(axis, f"visit_{axis}") for axis in ("latitude", "longitude")})
        # A condition on the item file cannot be true of an item that is not in it.
        items = items.fillna({"listed": False, "eligible": not self.conditional})
        items = self._placed(items, "item_id", ("items",))
        return (
            items.withColumns({"location_id": regions.widest(), "item_key": F.xxhash64("item_id")})
            .toArrow()
            .sort_by("item_id")
        )

    def users(self) -> DataFrame | None:
        listed = [self.rows[name].used for name in USER_FILES if name in self.rows]
        if not listed:
            return None
        users = self._placed(places.one_each(reduce(DataFrame.union, listed), "user_id"), "user_id", USER_FILES)
        location = F.coalesce("postal_code", regions.widest()).alias("location_id")
        return users.select("user_id", location, "latitude", "longitude", "place_name")

    def _placed(self, frame: DataFrame, key: str, sources: tuple[str, ...]) -> DataFrame:
        """Given coordinates win over a postal code; with none, the code is its own `zip` region."""
        assign = partial(regions.assign, key=key, settings=self.settings, polygons=self.shapes)
        centroids = None
        if any(tally.present.get("postal_code") for name, tally in self.tallies.items() if name in sources):
            own = self.rows.get("postal_codes")
            centroids = places.one_each(own.used, "postal_code") if own else places.us_centroids(frame)
        if self.settings.kind == "grid":
            return assign(places.with_centroids(frame, centroids))
        frame = assign(frame).persist()
        if self.shapes is not None and self.settings.polygons:
            polygons.check_join(frame, key, self.shapes, self.settings.polygons)
        return places.with_centroids(frame, centroids)


@contextlib.contextmanager
def read_inputs(config: Config, settings: Regions, until: date | None = None) -> Iterator[tuple[SparkSession, Inputs]]:
    """Reads every source once, and holds it until the block ends. A date is for scoring, with its filters."""
    visits = config.interactions
    if until or config.split.kind in ("time", "random"):  # a row with no split is then as good as any
        visits = visits.model_copy(update={"columns": visits.columns | {"split": None}})
    named: dict[str, Source | None] = {
        "interactions": visits,
        "items": config.items,
        "users": config.users,
        "postal_codes": config.postal_codes,
        "scoring.users": config.scoring.users if until else None,
    }
    sources = {name: source for name, source in named.items() if source}
    for source in sources.values():  # a missing file need not wait for Spark
        files.find(source.path)
    spark = session(config)

    def checked(name: str) -> tuple[clean.Rows, clean.Tally]:
        eligible = config.scoring.eligible if name == "items" else None
        rows = clean.clean(name, read(spark, sources[name]), until, eligible)
        rows.frame.persist()
        return rows, clean.tally(rows, config.filter.max_rejected_share)

    try:
        found = dict(zip(sources, together(*(partial(checked, name) for name in sources)), strict=True))
        rows, tallies = ({name: pair[at] for name, pair in found.items()} for at in range(2))
        shapes = polygons.read(spark, settings.polygons).persist() if settings.polygons else None
        _check_zip_regions(settings, tallies)
        yield spark, Inputs(rows, tallies, settings, shapes, bool(config.scoring.eligible))
    finally:
        with contextlib.suppress(Exception):  # the JVM may be what failed
            spark.catalog.clearCache()


def _check_zip_regions(settings: Regions, tallies: dict[str, clean.Tally]) -> None:
    usable = ["postal_code", "latitude"] if settings.polygons else ["postal_code"]
    if settings.kind == "zip" and not any(tally.present.get(column) for tally in tallies.values() for column in usable):
        raise UserError("regions.kind is zip, which needs a postal_code column, or coordinates and regions.polygons.")
