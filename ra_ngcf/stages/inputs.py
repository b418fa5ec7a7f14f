"""The user's files as `build-graph` and `score` both see them: checked rows, and placed items and users."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial, reduce

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Config, Regions, Source
from ra_ngcf.data import dates
from ra_ngcf.data.histories import is_private
from ra_ngcf.errors import UserError
from ra_ngcf.geography import places, polygons, regions, us_zips
from ra_ngcf.ingest import clean, files
from ra_ngcf.ingest.read import read
from ra_ngcf.ingest.table import unfit_value
from ra_ngcf.ingest.tally import tally
from ra_ngcf.lake.records import Tally
from ra_ngcf.spark.frames import together
from ra_ngcf.spark.session import session

USER_FILES = ("users", "scoring.users")
UNPLACED = (
    "not placed, as nothing shows them to be US ZIP codes. If they are, set regions.country: US. "
    "For another country, give its codes' coordinates under postal_codes"
)


@dataclass(frozen=True)
class Inputs:
    rows: dict[str, clean.Rows]  # by source
    tallies: dict[str, Tally]
    settings: Regions
    shapes: DataFrame | None
    conditional: bool  # whether `scoring.eligible` is set
    held: contextlib.ExitStack  # of the frames that are persisted
    notes: dict[str, str] = field(default_factory=dict)  # for the summary

    @property
    def visits(self) -> DataFrame:
        return self.rows["interactions"].used

    @property
    def size(self) -> int:
        """The used rows that are about users."""
        return sum(tally.used for name, tally in self.tallies.items() if name in ("interactions", *USER_FILES))

    @property
    def visits_have_points(self) -> bool:
        return bool(self.tallies["interactions"].present.get("latitude"))

    @property
    def rejected(self) -> DataFrame:
        return reduce(DataFrame.union, (rows.rejected for rows in self.rows.values()))

    def items(self, visits: DataFrame, points: DataFrame | None = None) -> pa.Table:
        """Listed and visited items, by id, with their `regions`.

        The item file's coordinates come first, and then those of `points`, which are the visits by default.
        """
        user, nothing = F.xxhash64("user_id"), F.lit(None)
        users = F.when(F.min(user) == F.max(user), 1).otherwise(2)  # one or more, which is quicker than counting
        private = is_private(users, F.sum(F.coalesce("count", F.lit(1)) * F.col("strength")))
        items = visits.groupBy("item_id").agg(private.alias("private"))
        if "items" in self.rows:
            listed = places.one_each(self.rows["items"].used, "item_id").withColumn("listed", F.lit(True))
            items = listed.join(items, "item_id", "full")
        else:
            kinds = {"latitude": "double", "longitude": "double", "postal_code": "string", "name": "string"}
            kinds |= {"eligible": "boolean", "listed": "boolean"}
            items = items.withColumns({name: nothing.cast(kind) for name, kind in kinds.items()})
        if self.visits_have_points:
            visited = places.one_each((visits if points is None else points).select("item_id", *places.AXES), "item_id")
            items = items.join(visited.toDF("item_id", "visit_latitude", "visit_longitude"), "item_id", "left")
            items = items.withColumns({axis: F.coalesce(axis, f"visit_{axis}") for axis in places.AXES})
        # A condition on the item file cannot be true of an item that is not in it.
        items = items.fillna({"listed": False, "private": False, "eligible": not self.conditional})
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
        centroids = self._centroids(key, [name for name in sources if name in self.rows])
        if self.settings.kind == "grid":
            return assign(places.with_centroids(frame, centroids))
        frame = _persisted(assign(frame), self.held)
        if self.shapes is not None and self.settings.polygons:
            polygons.check_join(frame, key, self.shapes, self.settings.polygons)
        return places.with_centroids(frame, centroids)

    def _centroids(self, key: str, sources: list[str]) -> DataFrame | None:
        """Of the postal codes of some sources, where those can be placed."""
        coded = [self.rows[name].used for name in sources if self.tallies[name].present.get("postal_code")]
        if not coded:
            return None
        if "postal_codes" in self.rows:
            return places.one_each(self.rows["postal_codes"].used, "postal_code")
        rows = reduce(DataFrame.union, coded)
        found = rows.groupBy("postal_code").agg(F.max("zip_plus_4"), F.every(places.is_located())).dropna().collect()
        codes = {code for code, _, _ in found if len(code) == 5 and code.isdecimal()}
        country, has_plus_4 = self.settings.country, any(plus_4 for _, plus_4, _ in found)
        is_us = country == "US" if country else us_zips.are_us(codes, has_plus_4, self._given_points())
        if not all(located for _, _, located in found):
            note = f"not placed: give the coordinates of {country}'s codes under postal_codes" if country else UNPLACED
            note = "read as US ZIP codes; for another country, set regions.country and postal_codes" if is_us else note
            self.notes[f"{key.removesuffix('_id')}s' postal codes"] = note
        return rows.sparkSession.createDataFrame(us_zips.centroids(codes)) if is_us else None

    def _given_points(self) -> dict[us_zips.Square, int]:
        """How many coordinates of all the sources lie in each square."""
        located = [self.rows[name].used for name, tally in self.tallies.items() if tally.present.get("latitude")]
        squares = [rows.where(places.is_located()).select(*map(F.floor, places.AXES)) for rows in located]
        counts = reduce(DataFrame.union, squares).toDF(*places.AXES).groupBy(*places.AXES).count() if squares else None
        return {(north, east): points for north, east, points in counts.collect()} if counts else {}


@contextlib.contextmanager
def read_inputs(
    config: Config, settings: Regions, as_of: date, for_scoring: bool = False
) -> Iterator[tuple[SparkSession, Inputs]]:
    """Reads every source once, as it stood at the end of a day, and holds it until the block ends."""
    visits = config.interactions
    if for_scoring or config.split.kind in ("time", "random"):  # a row with no split is then as good as any
        visits = visits.model_copy(update={"columns": visits.columns | {"split": None}})
    named: dict[str, Source | None] = {
        "interactions": visits,
        "items": config.items,
        "users": config.users,
        "postal_codes": config.postal_codes,
        "scoring.users": config.scoring.users if for_scoring else None,
    }
    sources = {name: source for name, source in named.items() if source}
    for source in sources.values():  # a missing file need not wait for Spark
        files.find(source.path)
    spark = session(config)
    with contextlib.ExitStack() as held:
        jobs = (partial(_checked, spark, config, name, source, as_of, held) for name, source in sources.items())
        found = dict(zip(sources, together(*jobs), strict=True))
        rows, tallies = ({name: pair[at] for name, pair in found.items()} for at in range(2))
        if config.items and config.items.path == visits.path and tallies["interactions"].present.get("latitude"):
            unplaced = dict.fromkeys(places.AXES, F.lit(None).cast("double"))  # as visits, they keep to their splits
            rows["items"] = replace(rows["items"], frame=rows["items"].frame.withColumns(unplaced))
        shapes = None
        if settings.polygons:
            shapes = _persisted(polygons.read(spark, settings.polygons, settings.country), held)
        _check_zip_regions(settings, tallies)
        yield spark, Inputs(rows, tallies, settings, shapes, bool(config.scoring.eligible), held)


def eligible_items(config: Config) -> pa.ChunkedArray:
    """The ids of the listed items that meet `scoring.eligible` today."""
    assert config.items
    with contextlib.ExitStack() as held:
        rows, _ = _checked(session(config), config, "items", config.items, dates.today(), held)
        return rows.used.groupBy("item_id").agg(F.min("eligible").alias("all")).where("all").toArrow()["item_id"]


def _checked(
    spark: SparkSession, config: Config, name: str, source: Source, as_of: date, held: contextlib.ExitStack
) -> tuple[clean.Rows, Tally]:
    eligible = config.scoring.eligible if name == "items" else None
    log = config.interactions if name != "interactions" and source.path == config.interactions.path else None
    rows = clean.clean(name, read(spark, source, eligible, log), as_of, eligible, log, config.regions.country)
    _persisted(rows.frame, held)
    try:
        return rows, tally(rows, config.filter.max_rejected_share)
    except PySparkException as error:
        conditions = {f"{name}.where": source.where, "scoring.eligible": eligible}
        raise unfit_value(error, name, {key: sql for key, sql in conditions.items() if sql}) or error from None


def _persisted(frame: DataFrame, held: contextlib.ExitStack) -> DataFrame:
    @held.callback
    def release() -> None:
        with contextlib.suppress(Exception):  # the JVM may be what failed
            frame.unpersist()

    return frame.persist()


def _check_zip_regions(settings: Regions, tallies: dict[str, Tally]) -> None:
    usable = ["postal_code", "latitude"] if settings.polygons else ["postal_code"]
    if settings.kind == "zip" and not any(tally.present.get(column) for tally in tallies.values() for column in usable):
        raise UserError("regions.kind is zip, which needs a postal_code column, or coordinates and regions.polygons.")
