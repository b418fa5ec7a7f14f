"""What "as of a day" means to every stage: the rows up to the end of that day in UTC, and those with no time."""

from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise

from ra_ngcf.errors import UserError

AHEAD = timedelta(days=7)  # how far beyond today a run's date, or a row's, may lie
OVERLAP = timedelta(days=2)  # how far a model's data may run past a day that it scores: tonight's run scores yesterday
STRAY_GAP, STRAY_SHARE = timedelta(days=7), 0.001


def today() -> date:
    return datetime.now(UTC).date()


def latest_possible() -> date:
    return today() + AHEAD


def checked(day: date | None) -> date:
    """The day that a stage works as of. The default is today."""
    if day and day > latest_possible():
        raise UserError(f"{day} is more than a week after today, {today()}. Check --date.")
    return day or today()


def last_day(rows: Mapping[date, int]) -> date | None:
    """Where a log ends, from its rows by day. A few strays, long after all the others, do not move that."""
    return _edge(sorted(rows, reverse=True), rows)


def first_day(rows: Mapping[date, int]) -> date | None:
    return _edge(sorted(rows), rows)


def _edge(days: list[date], rows: Mapping[date, int]) -> date | None:
    """The first of the days, but for strays."""
    edge, outside, few = next(iter(days), None), 0, max(1, STRAY_SHARE * sum(rows.values()))
    for day, following in pairwise(days):
        if (outside := outside + rows[day]) > few:
            break
        if abs(day - following) > STRAY_GAP:
            edge = following
    return edge


def end_of(day: date | None) -> float | None:
    """In days since 1970."""
    return (day - date(1970, 1, 1)).days + 1.0 if day else None
