"""Text as people write it → numbers, instants and postal codes. What cannot be read is null."""

from collections.abc import Mapping

from pyspark.sql import Column
from pyspark.sql import functions as F

from ra_ngcf.data import ids
from ra_ngcf.ingest import events
from ra_ngcf.lake.schemas import SPLITS

SPLIT_SPELLINGS = (("train", "training"), ("validation", "valid", "val", "dev", "tune"), ("test", "testing"))
FOUR_DIGIT_COUNTRIES = "AL AM AR AT AU BD BE BG CH CY DK GE HU LI LU LV MD MK NO NZ PH SI TN VE ZA".split()  # noqa: SIM905


def identifier(text: Column) -> Column:
    """As typed, but that `123.0` is `123`."""
    has_fraction = text.endswith("0") & (text.contains(".") | text.contains(","))  # quick, and false of most ids
    return F.when(has_fraction, F.regexp_replace(text, ids.WHOLE_FLOAT, "$1")).otherwise(text)


def name(text: Column) -> Column:
    """Marks such as `?` or `--` are no name."""
    return F.when(~text.rlike(r"^[\s?*._-]*$"), text)


def strength(event: Column, given: Mapping[str, float]) -> Column:
    kind = F.regexp_replace(F.lower(event), r"[^\p{L}\p{N}]", "")
    by_kind = F.create_map(*(F.lit(each) for pair in events.strengths(given).items() for each in pair))
    return F.coalesce(F.try_element_at(by_kind, kind), F.lit(events.OTHER))


def number(text: Column) -> Column:
    """A finite number, with a decimal point or a decimal comma."""
    value = F.replace(F.replace(text, F.lit(","), F.lit(".")), F.lit("\u2212"), F.lit("-")).try_cast("double")
    return F.when(F.abs(value) < 1e30, value)


def count(text: Column) -> Column:
    """`1,000` and `1.000` may each be one or a thousand, so they are not read."""
    return F.when(~text.rlike(r"^[-\u2212]?[1-9]\d{0,2}[.,]\d{3}$"), number(text))


def instant(text: Column, pattern: str | None) -> Column:
    """Epoch seconds to nanoseconds, told apart by size, or year-first text. With no zone it is UTC."""
    if pattern:
        return F.try_to_timestamp(text, F.lit(pattern))
    epoch = number(text)
    size = F.abs(epoch)
    micros = F.when(size < 1e11, epoch * 1e6).when(size < 1e14, epoch * 1e3).when(size < 1e17, epoch)
    compact = r"^(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d(\d{4}|\d{6})?$"
    return (
        F.when(
            F.length(text).isin(8, 12, 14) & text.rlike(compact),
            F.try_to_timestamp(F.rpad(text, 14, "0"), F.lit("yyyyMMddHHmmss")),
        )
        .when(text.rlike(r"^\d{4}[-/.]\d\d?[-/.]\d"), _year_first(text))
        .when(~text.rlike(r"^\d[.,]\d{1,7}E\+"), F.timestamp_micros(micros.otherwise(epoch / 1e3).try_cast("long")))
    )


def _year_first(text: Column) -> Column:
    return F.coalesce(
        text.try_cast("timestamp"), F.regexp_replace(text, r"^(\d+)\D(\d+)\D", "$1-$2-").try_cast("timestamp")
    )


def split_rank(text: Column) -> Column:
    """The position in SPLITS."""
    word = F.lower(F.trim(text))
    return F.coalesce(*(F.when(word.isin(*SPLIT_SPELLINGS[rank]), rank) for rank in range(len(SPLITS))))


def postal_code(text: Column, country: str | None = None) -> Column:
    """`2210`, `2210.0`, `02210-1518` and `022101518` are all `02210`. Other codes lose only case and spaces."""
    code = F.regexp_replace(F.upper(text), r"[\s\u00a0]|[.,]0+$", "")
    return (
        F.when(code.rlike(r"^\d{4,5}-\d{4}$"), F.lpad(F.substring_index(code, "-", 1), 5, "0"))
        .when(code.rlike(r"^[1-9]\d{7}$|^\d{9}$"), F.substring(F.lpad(code, 9, "0"), 1, 5))
        .when(code.rlike(r"^\d{3,4}$"), F.lpad(code, 4 if country in FOUR_DIGIT_COUNTRIES else 5, "0"))
        .when(code.rlike(r"[\p{L}\d]") & ~code.isin("NA", "N/A", "NAN", "NULL", "NONE"), code)
    )
