"""The user's files as `build-graph` and `score` both see them: checked rows, as of a day."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config.facets import asked_by, is_condition
from ra_ngcf.config.settings import Config, Source
from ra_ngcf.core.executors import together
from ra_ngcf.ingest import clean, files
from ra_ngcf.ingest.read import read
from ra_ngcf.ingest.table import unfit_value
from ra_ngcf.ingest.tally import tally
from ra_ngcf.lake.records import Tally
from ra_ngcf.spark.session import session


@dataclass(frozen=True)
class Inputs:
    rows: dict[str, clean.Rows]  # by source
    tallies: dict[str, Tally]
    held: contextlib.ExitStack  # of the frames that are persisted

    @property
    def visits(self) -> DataFrame:
        return self.rows["interactions"].used

    @property
    def user_files(self) -> list[str]:
        """The sources that list users, and may say where they are."""
        return [name for name in self.rows if name.endswith("users")]

    @property
    def size(self) -> int:
        """The used rows that are about users."""
        return sum(tally.used for name, tally in self.tallies.items() if name in ("interactions", *self.user_files))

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
    }
    sources = {name: source for name, source in named.items() if source} | (config.rule_sources if for_scoring else {})
    with read_sources(config, sources, as_of) as (spark, inputs):
        rows = inputs.rows
        if config.items and config.items.origin == visits.origin and inputs.visits_have_points:
            # As visits, the coordinates keep to their splits.
            unplaced = dict.fromkeys(("latitude", "longitude"), F.lit(None).cast("double"))
            rows["items"] = replace(rows["items"], frame=rows["items"].frame.withColumns(unplaced))
        yield spark, inputs


@contextlib.contextmanager
def read_sources(config: Config, sources: dict[str, Source], as_of: date) -> Iterator[tuple[SparkSession, Inputs]]:
    """Some of the config's sources, by their settings."""
    for source in sources.values():  # a missing file need not wait for Spark
        if source.path:
            files.find(source.path)
    spark = session(config)
    with contextlib.ExitStack() as held:
        jobs = (partial(_checked, spark, config, name, source, as_of, held) for name, source in sources.items())
        found = dict(zip(sources, together(*jobs), strict=True))
        rows, tallies = ({name: pair[at] for name, pair in found.items()} for at in range(2))
        yield spark, Inputs(rows, tallies, held)


def _checked(
    spark: SparkSession, config: Config, name: str, source: Source, as_of: date, held: contextlib.ExitStack
) -> tuple[clean.Rows, Tally]:
    facets = config.facets if name == "items" else {}
    log = config.interactions if name != "interactions" and source.origin == config.interactions.origin else None
    rows = clean.clean(name, read(spark, source, facets, log), as_of, facets, log, config.regions.country)
    persisted(rows.frame, held)
    try:
        return rows, tally(rows, config.filter.max_rejected_share, may_be_empty=name.endswith(".exclude"))
    except PySparkException as error:
        conditions = {f"{name}.where": source.where} if source.where else {}
        conditions |= {key: asked_by(facet) for facet, key in facets.items() if is_condition(facet)}
        raise unfit_value(error, name, conditions) or error from None


def persisted(frame: DataFrame, held: contextlib.ExitStack) -> DataFrame:
    @held.callback
    def release() -> None:
        with contextlib.suppress(Exception):  # the JVM may be what failed
            frame.unpersist()

    return frame.persist()
