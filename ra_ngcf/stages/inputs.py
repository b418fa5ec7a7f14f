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
from ra_ngcf.lake.spark import session, together

PARTITION_BYTES = 2**24  # of the interactions' files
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
        """Partitioned by user, so that all that follows about a user needs no other shuffle."""
        return self.rows["interactions"].used

    @property
    def rejected(self) -> DataFrame:
        return reduce(DataFrame.union, (rows.rejected for rows in self.rows.values()))

    def items(self, visits: DataFrame) -> pa.Table:
        """Listed and visited items, by id, with their `regions`. The item file's coordinates come first."""
        visited = places.one_each(visits.select("item_id", "latitude", "longitude"), "item_id")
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
        return self._placed(items, "item_id", ("items",)).toArrow().sort_by("item_id")

    def users(self) -> DataFrame | None:
        listed = [self.rows[name].used for name in USER_FILES if name in self.rows]
        if not listed:
            return None
        return self._placed(places.one_each(reduce(DataFrame.union, listed), "user_id"), "user_id", USER_FILES)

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
    sizes = {name: sum(file.size for file in files.find(source.path)) for name, source in sources.items()}
    spark = session(config)
    cores = spark.sparkContext.defaultParallelism
    width = cores * (sizes["interactions"] // (cores * PARTITION_BYTES) + 1)
    spark.conf.set("spark.sql.shuffle.partitions", width)

    def checked(name: str) -> tuple[clean.Rows, clean.Tally]:
        eligible = config.scoring.eligible if name == "items" else None
        rows = clean.clean(name, read(spark, sources[name]), until, eligible)
        frame = rows.frame.repartition(width, "user_id") if name == "interactions" else rows.frame
        rows = clean.Rows(name, rows.path, frame.persist(), rows.columns)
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
