"""Delimited text, parsed by Arrow.

Spark's own reader loses rows in silence: after an unclosed quote, at a quoted line break and in UTF-16. Arrow's would
too after a stray quote, so the quotes of a block are checked first.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import compute, csv

from ra_ngcf.errors import UserError
from ra_ngcf.ingest import text
from ra_ngcf.ingest.columns import PROBLEM, RAW
from ra_ngcf.ingest.header import Layout

UNIT_SEPARATOR = "\x1f"  # stands in for a delimiter of several bytes, as Arrow takes one


def parse(span: text.Span, layout: Layout) -> Iterator[pa.Table]:
    """A column for each name, called by its position, then RAW and PROBLEM. Fields lose the spaces around them."""
    separator = layout.delimiter if len(layout.delimiter.encode()) == 1 else UNIT_SEPARATOR
    skip, rows, rest = 0 if span.start else layout.skip, 0, b""
    for block in text.lines(span, layout.encoding):
        if skip:
            title = block.splitlines(keepends=True)[:skip]
            block, skip = block[sum(map(len, title)) :], skip - len(title)
        if separator != layout.delimiter:
            block = block.replace(layout.delimiter.encode(), separator.encode())
        whole, rest = _whole_rows(rest + block, separator, layout.quote)
        for fields in _fields(whole, len(layout.names), separator, layout.quote):
            rows += len(fields[0])
            if separator != layout.delimiter:
                fields = [compute.replace_substring(field, separator, layout.delimiter) for field in fields]
            yield _checked(fields, layout)
        if len(rest) > text.MAX_ROW_BYTES:
            break
    if rest:
        after = f" after byte {span.start}" if span.start else ""
        raise UserError(
            f"{span.file}: row {rows + 1}{after} has a quote that is unclosed or out of place. "
            'Mend that row, or set quote: "" if quotes in this file are plain text.'
        )


def _whole_rows(block: bytes, separator: str, quote: str) -> tuple[bytes, bytes]:
    """The leading rows whose quotes are in order, and the rest, which the next block may complete."""
    if not quote or quote.encode() not in block:
        return block, b""
    rows, padded_field = _grammar(separator, quote)
    end = next(rows.finditer(block)).end()
    whole = block[:end]
    if f" {quote}".encode() in whole:  # to Arrow, a quote after a space is plain text
        whole = padded_field.sub(rb"\1\2", whole)
    return whole, block[end:]


@functools.cache
def _grammar(separator: str, quote: str) -> tuple[re.Pattern[bytes], re.Pattern[bytes]]:
    """Of any number of rows, and of one quoted field with the spaces before it."""
    between, mark = re.escape(separator), re.escape(quote)
    quoted = f"{mark}(?:[^{mark}]++|{mark}{mark})*+{mark}"
    spaces = "" if separator == " " else " *+"
    field = rf"(?:{spaces}{quoted}{spaces}|(?!{spaces}{mark})[^{between}\r\n]*+)"
    rows = rf"(?:{field}(?:{between}{field})*+[\r\n])*+"
    return re.compile(rows.encode()), re.compile(rf"(^|[{between}\r\n]){spaces}({quoted})".encode())


def _fields(rows: bytes, width: int, separator: str, quote: str) -> Iterator[list[pa.Array]]:
    """The rows that have this many fields, and then those of each other width."""
    if not rows.strip():
        return
    others: dict[int, list[str]] = defaultdict(list)

    def set_aside(row: csv.InvalidRow) -> str:
        others[row.actual_columns].append(row.text)
        return "skip"

    names = list(map(str, range(width)))
    table = csv.read_csv(
        pa.BufferReader(rows),
        csv.ReadOptions(column_names=names, use_threads=False, block_size=len(rows) + 1),
        csv.ParseOptions(
            delimiter=separator, quote_char=quote or False, newlines_in_values=True, invalid_row_handler=set_aside
        ),
        csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    yield [compute.utf8_trim_whitespace(column) for column in table.columns]
    for other_width, texts in others.items():
        yield from _fields("\n".join([*texts, ""]).encode(), other_width, separator, quote)


def _checked(fields: list[pa.Array], layout: Layout) -> pa.Table:
    """Without empty rows, and without repeats of the header, which `cat` leaves."""
    names, size = layout.names, len(fields[0])
    raw = compute.binary_join_element_wise(*fields, pa.scalar(layout.delimiter, pa.string()))
    problem = pa.nulls(size, pa.string())
    if any(names[len(fields) :]):
        problem = pa.repeat("fewer fields than the header", size)
    elif surplus := fields[len(names) :]:
        filled = compute.not_equal(compute.binary_join_element_wise(*surplus, ""), "")
        problem = compute.if_else(filled, "more fields than the header", problem)
    padded = [*fields[: len(names)], *[pa.nulls(size, pa.string())] * (len(names) - len(fields))]
    table = pa.Table.from_arrays([*padded, raw, problem], [*map(str, range(len(names))), RAW, PROBLEM])
    header = layout.delimiter.join(names)
    no_rows = pa.array([layout.delimiter * (len(fields) - 1), header, f"\ufeff{header}"], pa.string())
    skipped = compute.is_in(raw, no_rows)
    return table.filter(compute.invert(skipped)) if compute.any(skipped).as_py() else table
