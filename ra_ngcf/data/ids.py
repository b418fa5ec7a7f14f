"""Ids as people write them, whatever type a file or a caller holds them in."""

import re
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import xxhash
from pyarrow import compute

from ra_ngcf.errors import UserError

# pandas turns whole numbers with a gap among them into floats. Three zeros may be thousands, so they stay.
WHOLE_FLOAT = r"^(-?(?:0|[1-9]\d*))(?:[.,]00?|\.0{4,})$"
# What a spreadsheet or pandas leaves of a long number.
ROUNDED = r"^-?\d(?:[.,]\d+)?[eE]\+\d\d$"


def canonical(value: object) -> str:
    """`123`, `123.0` and `"123.0"` are one id."""
    return re.sub(WHOLE_FLOAT, r"\1", str(value))


def spellings(value: object) -> list[str]:
    """What to look an id up by: lakes before format 3 hold `123.0` as it was typed."""
    text = canonical(value)
    return [text, f"{text}.0"] if canonical(f"{text}.0") == text else [text]


def is_cell(region_id: str) -> bool:
    """Of the grid or of H3, rather than a postal code."""
    return bool(re.fullmatch(r"\d+:\d+:\d+|8[0-9a-f]{14}", region_id))


def user_key(user_id: str) -> int:
    """As Spark's `xxhash64` gives it in `spark/user_ranges.py`."""
    return xxhash.xxh64_intdigest(user_id.encode(errors="surrogatepass"), seed=42) >> 1


def as_text(values: pa.Array, where: str) -> pa.Array:
    """A typed column of ids as text. `where` names the column in an error."""
    kind = values.type
    if isinstance(kind, pa.BaseExtensionType):
        return as_text(values.storage, where)
    if pa.types.is_dictionary(kind):
        return as_text(values.dictionary_decode(), where)
    if pa.types.is_integer(kind) or pa.types.is_string(kind):
        return values.cast(pa.string())
    if pa.types.is_floating(kind):
        exact_bits = 53 if kind == pa.float64() else 24
        if (largest := compute.max(compute.abs(values)).as_py() or 0) > 2**exact_bits:
            raise UserError(
                f"{where} holds ids as floating-point numbers, and {largest:.0f} is above 2^{exact_bits}, where those "
                "lose digits. Export the column as text or as whole numbers."
            )
    encoded = values.dictionary_encode()
    spelt = [_spelt(value, pa.types.is_fixed_size_binary(kind)) for value in encoded.dictionary.to_pylist()]
    return pa.array(spelt, pa.string()).take(encoded.indices)


def _spelt(value: object, fixed_size: bool) -> str | None:
    if value != value:  # NaN
        return None
    if isinstance(value, float | Decimal):
        return str(int(value) if value == int(value) else value)
    if not isinstance(value, bytes):
        return str(value)
    text = value.decode(errors="surrogateescape")
    if text.isprintable() and not (fixed_size and len(value) == 16):
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
