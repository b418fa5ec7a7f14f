"""The user's files as `build-graph` and `score` both see them: checked rows, as of a day."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Config, Source
from ra_ngcf.data import dates
from ra_ngcf.ingest import clean, files
from ra_ngcf.ingest.read import read
from ra_ngcf.ingest.table import unfit_value
from ra_ngcf.ingest.tally import tally
from ra_ngcf.lake.records import Tally
from ra_ngcf.spark.frames import together
from ra_ngcf.spark.session import session

USER_FILES = ("users", "scoring.users")


@dataclass(frozen=True)
class Inputs:
    rows: dict[str, clean.Rows]  # by source
    tallies: dict[str, Tally]
    held: contextlib.ExitStack  # of the frames that are persisted

    @property
    def visits(self) -> DataFrame:
        return self.rows["interactions"].used

    @property
    def size(self) -> int:
        """The used rows that are about users."""
        return sum(tally.used for name, tally in self.tallies.items() if name in ("interactions", *USER_FILES))

    @property
    def timed(self) -> bool:
        return self.tallies["interactions"].last_day is not None

    @property
    def visits_have_points(self) -> bool:
        return bool(self.tallies["interactions"].present.get("latitude"))

    @property
    def rejected(self) -> DataFrame:
        return reduce(DataFrame.union, (rows.rejected for rows in self.rows.values()))


@contextlib.contextmanager
def read_inputs(config: Config, as_of: date, for_scoring: bool = False) -> Iterator[tuple[SparkSession, Inputs]]:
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
            unplaced = dict.fromkeys(
                ("latitude", "longitude"), F.lit(None).cast("double")
            )  # as visits, they keep to their splits
            rows["items"] = replace(rows["items"], frame=rows["items"].frame.withColumns(unplaced))
        yield spark, Inputs(rows, tallies, held)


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
    persisted(rows.frame, held)
    try:
        return rows, tally(rows, config.filter.max_rejected_share)
    except PySparkException as error:
        conditions = {f"{name}.where": source.where, "scoring.eligible": eligible}
        raise unfit_value(error, name, {key: sql for key, sql in conditions.items() if sql}) or error from None


def persisted(frame: DataFrame, held: contextlib.ExitStack) -> DataFrame:
    @held.callback
    def release() -> None:
        with contextlib.suppress(Exception):  # the JVM may be what failed
            frame.unpersist()

    return frame.persist()
