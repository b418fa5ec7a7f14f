"""What became of a source's rows, and whether enough of them can be trusted."""

from collections import Counter
from datetime import date, timedelta

from pyspark.sql import functions as F

from ra_ngcf.data import dates
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import events
from ra_ngcf.ingest.clean import GUEST, Rows
from ra_ngcf.lake.records import Tally

SERIAL_DATES = (25_569, 73_050)  # 1970 to 2099 as spreadsheets count days; as epoch seconds, one day of 1970
EPOCH = date(1970, 1, 1)


def tally(rows: Rows, max_rejected_share: float, may_be_empty: bool = False) -> Tally:
    """Count the rows, and refuse a source that is empty or too broken to trust."""
    columns, seconds = sorted(rows.columns), F.lit(None).cast("long")
    if "timestamp" in columns:
        seconds = F.when(F.col("kept") & F.col("reason").isNull(), F.unix_seconds("timestamp"))
    groups = (
        rows.frame.groupBy("reason", "kept", F.floor(seconds / 86_400).alias("day"))
        .agg(
            F.count("*").alias("rows"),
            F.every(seconds.between(*SERIAL_DATES)).alias("serial"),
            *(F.count(column).alias(f"has_{column}") for column in columns),
        )
        .collect()
    )
    reasons = Counter[str]()
    for group in groups:
        reasons.update({group.reason: group.rows} if group.reason else {})
    used = [group for group in groups if group.kept and not group.reason]
    read, guests = sum(group.rows for group in groups), reasons.pop(GUEST, 0)
    wanted = sum(group.rows for group in used) + reasons.total()
    if not read and not may_be_empty:
        raise UserError(f"{rows.path} has no rows.")
    _refuse_broken(rows, reasons, wanted, max_rejected_share)
    if not used and not may_be_empty:
        cause = "has a user_id" if guests else f"is left by {rows.name}.where, or by the date of the run"
        raise UserError(f"No row of {rows.path} {cause}.")
    dated = [group for group in used if group.day is not None]
    if dated and all(group.serial for group in dated):
        raise UserError(f"The timestamps of {rows.path} look like a spreadsheet's day numbers. Save them as ISO dates.")
    by_day = Counter[date]()
    for group in dated:
        by_day[EPOCH + timedelta(days=max(group.day, (date.min - EPOCH).days))] += group.rows
    return Tally(
        read=read,
        filtered=read - wanted - guests,
        guests=guests,
        rejected=dict(reasons.most_common()),
        present={column: sum(group[f"has_{column}"] for group in used) for column in columns},
        first_day=dates.first_day(by_day),
        last_day=dates.last_day(by_day),
        events=_event_kinds(rows) if "event" in columns else {},
        skipped_files=rows.skipped,
    )


def _refuse_broken(rows: Rows, reasons: Counter[str], wanted: int, max_share: float) -> None:
    bad = reasons.total()
    if bad > max(1, max_share * wanted) or (bad and (bad == wanted or not max_share)):
        reason = reasons.most_common(1)[0][0]
        example = rows.rejected.where(F.col("reason") == reason).agg(F.min("raw")).collect()[0][0]
        raise UserError(
            f"{bad:,} of the {wanted:,} rows of {rows.path} are unreadable, which is above filter.max_rejected_share "
            f"({max_share:.0%}). Most often: {reason}. For example: {example[:200]}"
        )


def _event_kinds(rows: Rows) -> dict[str, int]:
    """The commonest, among them those that a strength of 0 leaves out."""
    counted = (F.col("kept") | (F.col("strength") == 0)) & F.col("reason").isNull() & F.col("event").isNotNull()
    kinds = rows.frame.where(counted).groupBy("event").count().orderBy(F.desc("count"), "event")
    return {row["event"]: row["count"] for row in kinds.take(events.KINDS_SHOWN)}
