"""Each source's rows under our names and types, with the reason where a row is rejected."""

from dataclasses import dataclass
from datetime import date, timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ra_ngcf.config import Interactions
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import values
from ra_ngcf.ingest.read import PROBLEM, RAW, Table

NO_COORDINATE = ("NA", "N/A", "NAN", "NULL", "NONE", "?", "-")
SERIAL_DATES = (25_569, 73_050)  # 1970 to 2099 as spreadsheets count days; as epoch seconds, one day of 1970
SWAPPED = "latitude beyond ±90; are latitude and longitude swapped?"
UNREADABLE_TIME = "timestamp is neither epoch nor ISO 8601; for day-first or month-first dates, set timestamp_format"


@dataclass(frozen=True)
class Rows:
    """A cleaned source. Its frame has `reason` and `raw`, null for sound rows, and `kept`, false for filtered ones."""

    name: str
    path: str
    frame: DataFrame
    columns: frozenset[str]  # ours, of those that the file has

    @property
    def used(self) -> DataFrame:
        return self.frame.where(F.col("reason").isNull() & F.col("kept")).drop("reason", "raw", "kept")

    @property
    def rejected(self) -> DataFrame:
        return self.frame.where(F.col("reason").isNotNull()).select(F.lit(self.name).alias("source"), "reason", "raw")


@dataclass(frozen=True)
class Tally:
    """What became of a source's rows before repeats were merged."""

    read: int
    filtered: int
    rejected: dict[str, int]
    present: dict[str, int]  # for each of our columns, the sound, kept rows that have a value in it


def clean(name: str, table: Table, until: date | None = None, eligible: str | None = None) -> Rows:
    """Rows after the day `until` count as filtered. Rows that meet `eligible` are marked so."""
    source, frame = table.source, table.frame
    for flag, sql, setting in (("_kept", source.where, f"{name}.where"), ("_eligible", eligible, "scoring.eligible")):
        frame = Table(source, frame, table.names).marked(flag, sql, setting)
    # In a step of their own, or Spark would parse a value again for each check on it.
    frame = frame.withColumns({f"_parsed_{ours}": value for ours, value in _parsed(table).items()})
    parsed = {ours: F.col(f"_parsed_{ours}") for ours in source.required + source.optional}
    wrong = [F.when(table.text(ours).isNull(), f"{ours} is empty") for ours in source.required]
    wrong += [F.when(bad, reason) for reason, bad in _faults(table, parsed).items()]
    reason = F.coalesce(F.col(PROBLEM), F.when(F.col("_kept"), F.coalesce(*wrong)))
    kept = F.col("_kept")
    if until and "timestamp" in parsed:
        kept &= F.coalesce(parsed["timestamp"] < F.lit(str(until + timedelta(days=1))).cast("timestamp"), F.lit(True))
    frame = frame.select(
        *(value.alias(ours) for ours, value in parsed.items()),
        F.col("_eligible").alias("eligible"),
        kept.alias("kept"),
        reason.alias("reason"),
        RAW,
    )
    raw = F.when(F.col("reason").isNotNull(), F.substring(RAW, 1, 10_000))
    return Rows(name, source.path, frame.withColumn("raw", raw).drop(RAW), frozenset(table.names))


def tally(rows: Rows, max_rejected_share: float) -> Tally:
    """Count the rows, and refuse a source that is empty or too broken to trust."""
    columns = sorted(rows.columns)
    counts = [F.count(column).alias(f"has_{column}") for column in columns]
    if "timestamp" in columns:
        counts.append(F.every(F.unix_seconds("timestamp").between(*SERIAL_DATES)).alias("serial"))
    groups = rows.frame.groupBy("reason", "kept").agg(F.count("*").alias("rows"), *counts).collect()
    rejected: dict[str, int] = {}
    for group in sorted(groups, key=lambda group: -group.rows):
        if group.reason:
            rejected[group.reason] = rejected.get(group.reason, 0) + group.rows
    sound = {group.kept: group for group in groups if not group.reason}
    read, bad = sum(group.rows for group in groups), sum(rejected.values())
    if not read:
        raise UserError(f"{rows.path} has no rows.")
    wanted = read - (sound[False].rows if False in sound else 0)
    if bad > max(1, max_rejected_share * wanted) or (bad and (bad == wanted or not max_rejected_share)):
        reason = next(iter(rejected))
        example = rows.rejected.where(F.col("reason") == reason).agg(F.min("raw")).collect()[0][0]
        raise UserError(
            f"{bad:,} of the {wanted:,} rows of {rows.path} are unreadable, which is above filter.max_rejected_share "
            f"({max_rejected_share:.0%}). Most often: {reason}. For example: {example[:200]}"
        )
    if True not in sound:
        raise UserError(f"No row of {rows.path} is left by {rows.name}.where, or by the date being scored.")
    if sound[True].asDict().get("serial"):
        raise UserError(f"The timestamps of {rows.path} look like a spreadsheet's day numbers. Save them as ISO dates.")
    present = {column: sound[True][f"has_{column}"] for column in columns}
    return Tally(read, read - wanted, rejected, present)


def _parsed(table: Table) -> dict[str, Column]:
    source = table.source
    pattern = source.timestamp_format if isinstance(source, Interactions) else None
    parsers = {
        "rating": (values.number, "double"),
        "count": (values.count, "double"),
        "timestamp": (lambda text: values.instant(text, pattern), "timestamp"),
        "split": (values.split_rank, "int"),
        "latitude": (values.number, "double"),
        "longitude": (values.number, "double"),
        "postal_code": (values.postal_code, "string"),
    }
    parsed = {}
    for ours in source.required + source.optional:
        parse, kind = parsers.get(ours, (lambda text: text, "string"))
        parsed[ours] = parse(table.text(ours)) if ours in table.names else F.lit(None).cast(kind)
    return parsed


def _faults(table: Table, parsed: dict[str, Column]) -> dict[str, Column]:
    """Reason → when it applies, for the columns that the file has."""

    def unreadable(ours: str) -> Column:
        return table.text(ours).isNotNull() & parsed[ours].isNull()

    def no_number(ours: str) -> Column:
        return unreadable(ours) & ~F.upper(table.text(ours)).isin(*NO_COORDINATE)

    faults = {}
    if "rating" in table.names:
        faults["rating is not a number"] = unreadable("rating")
    if "count" in table.names:
        faults["count is not a plain number from 0 up, without thousands separators"] = unreadable("count")
    if "timestamp" in table.names:
        faults[UNREADABLE_TIME] = unreadable("timestamp")
    if "split" in table.names:
        faults["split is not train, validation or test"] = parsed["split"].isNull()
    if "latitude" in table.names:
        faults["latitude or longitude is not a number"] = no_number("latitude") | no_number("longitude")
        faults["longitude beyond ±180"] = F.abs(parsed["longitude"]) > 180
        faults[SWAPPED] = F.abs(parsed["latitude"]) > 90
    return faults
