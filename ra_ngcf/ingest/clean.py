"""Each source's rows under our names and types, with the reason where a row is rejected."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ra_ngcf.config.facets import asked_by, is_condition
from ra_ngcf.config.settings import Interactions, Items
from ra_ngcf.data import dates, ids
from ra_ngcf.ingest import columns, values
from ra_ngcf.ingest.columns import FILE, PROBLEM, RAW
from ra_ngcf.ingest.table import Table, named

NO_COORDINATE = ("NA", "N/A", "NAN", "NULL", "NONE", "?", "-")
FACET = "_facet_"
GUEST = "a guest: user_id is empty"
FUTURE = "timestamp is more than a week in the future"
SWAPPED = "latitude beyond ±90; are latitude and longitude swapped?"
UNREADABLE_TIME = "timestamp is neither epoch nor ISO 8601; for day-first or month-first dates, set timestamp_format"


@dataclass(frozen=True)
class Rows:
    """A cleaned source. Its frame has `reason` and `raw`, null for sound rows, and `kept`, false for filtered ones."""

    name: str
    path: str
    frame: DataFrame
    columns: frozenset[str]  # ours, of those that the file has
    skipped: dict[str, str]  # a file that is not read → why

    @property
    def used(self) -> DataFrame:
        return self.frame.where(F.col("reason").isNull() & F.col("kept")).drop("reason", "raw", "kept")

    @property
    def rejected(self) -> DataFrame:
        return self.frame.where(F.col("reason").isNotNull()).select(F.lit(self.name).alias("source"), "reason", "raw")


def clean(
    name: str,
    table: Table,
    as_of: date | None = None,
    facets: Mapping[str, str] | None = None,
    log: Interactions | None = None,
    country: str | None = None,
) -> Rows:
    """Rows after the day `as_of` count as filtered. Each of `facets`, which are → their settings, gives a column.

    `log` is the source of the visits, where this source is the same file under another role.
    """
    source, facets = table.source, facets or {}
    log = source if isinstance(source, Interactions) else log
    conditions, answers = {"_kept": (source.where, f"{name}.where")} if source.where else {}, []
    for column, (facet, setting) in zip(facet_columns(facets), facets.items(), strict=True):
        if is_condition(facet):
            conditions[column] = asked_by(facet), setting
            answers.append(F.col(column).cast("string").alias(column))
        else:
            answers.append(table.column(asked_by(facet), setting).alias(column))
    frame = table.marked(conditions)
    # In a step of their own, or Spark would parse a value again for each check on it.
    expressions = _parsed(table, log, country)
    frame = frame.withColumns({f"_parsed_{ours}": value for ours, value in expressions.items()})
    parsed = {ours: F.col(f"_parsed_{ours}") for ours in expressions}

    kept, future = F.col("_kept") if source.where else F.lit(True), F.lit(False)
    if "event" in table.names:
        kept &= parsed["strength"] != 0
    if "timestamp" in table.names:
        future = kept & _after(parsed["timestamp"], dates.latest_possible())
        kept &= ~_after(parsed["timestamp"], as_of or dates.latest_possible())
    first_fault = F.coalesce(
        *(F.when(applies, reason) for reason, applies in _faults(table, parsed, is_log=bool(log)).items())
    )
    frame = frame.select(
        *(value.alias(ours) for ours, value in parsed.items()),
        F.col(FILE).alias("file"),
        *answers,
        kept.alias("kept"),
        F.coalesce(F.col(PROBLEM), F.when(future, FUTURE).when(kept, first_fault)).alias("reason"),
        RAW,
    )
    raw = F.when(F.col("reason").isNotNull(), F.substring(RAW, 1, 10_000))
    return Rows(name, source.origin, frame.withColumn("raw", raw).drop(RAW), frozenset(table.names), table.skipped)


def facet_columns(facets: Collection[str]) -> list[str]:
    return [f"{FACET}{number}" for number in range(len(facets))]


def _after(moment: Column, day: date) -> Column:
    return F.coalesce(moment >= F.lit(str(day + timedelta(days=1))).cast("timestamp"), F.lit(False))


def _parsed(table: Table, log: Interactions | None, country: str | None) -> dict[str, Column]:
    parsers: dict[str, tuple[Callable[[Column], Column], str]] = {
        "user_id": (values.identifier, "string"),
        "item_id": (values.identifier, "string"),
        "rating": (values.number, "double"),
        "count": (values.count, "double"),
        "event": (lambda text: text, "string"),
        "timestamp": (lambda text: values.instant(text, log.timestamp_format if log else None), "timestamp"),
        "split": (values.split_rank, "int"),
        "latitude": (values.number, "double"),
        "longitude": (values.number, "double"),
        "postal_code": (lambda text: values.postal_code(text, country), "string"),
        "name": (values.name, "string"),
        "locality": (values.name, "string"),
    }
    parsed = {}
    for ours in (*table.source.required, *table.source.optional, *table.names):
        parse, kind = parsers[ours]
        parsed[ours] = parse(table.text(ours)) if ours in table.names else F.lit(None).cast(kind)
    if log and "event" in parsed:
        parsed["strength"] = values.strength(parsed["event"], log.events) if "event" in table.names else F.lit(1.0)
    if isinstance(table.source, Items):
        texts = [named(name).cast("string") for name in table.attributes]
        texts = [F.when(~text.isin("", *table.source.null_values), text) for text in texts]
        parsed["attributes"] = F.to_json(F.array(*texts)) if texts else F.lit(None).cast("string")
    if "postal_code" in parsed:
        has_codes = "postal_code" in table.names
        parsed["zip_plus_4"] = table.text("postal_code").rlike(r"^\d{5}-\d{4}$") if has_codes else F.lit(False)
    return parsed


def _faults(table: Table, parsed: dict[str, Column], is_log: bool) -> dict[str, Column]:
    """Reason → when it applies, for the columns that the file has. A row gets the first that does."""

    def unreadable(ours: str) -> Column:
        return table.text(ours).isNotNull() & parsed[ours].isNull()

    def no_number(ours: str) -> Column:
        return unreadable(ours) & ~F.upper(table.text(ours)).isin(*NO_COORDINATE)

    faults = {}
    for ours in table.source.required:
        faults[GUEST if is_log and ours == "user_id" else f"{ours} is empty"] = table.text(ours).isNull()
        if ours in columns.IDS:
            rounded = parsed[ours].contains("+") & parsed[ours].rlike(ids.ROUNDED)
            faults[f"{ours} is in scientific notation, which has lost digits; export it as text"] = rounded
    if "rating" in table.names:
        faults["rating is not a number"] = unreadable("rating")
    if "count" in table.names:
        faults["count is not a plain number, without thousands separators"] = unreadable("count")
    if "timestamp" in table.names:
        faults[UNREADABLE_TIME] = unreadable("timestamp")
    if "split" in table.names:
        faults["split is not train, validation or test"] = parsed["split"].isNull()
    if "latitude" in table.names:
        faults["latitude or longitude is not a number"] = no_number("latitude") | no_number("longitude")
        faults["longitude beyond ±180"] = F.abs(parsed["longitude"]) > 180
        faults[SWAPPED] = F.abs(parsed["latitude"]) > 90
    return faults
