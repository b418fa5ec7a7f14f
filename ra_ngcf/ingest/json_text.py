"""JSON files as one line of text for each record, for Spark to parse."""

import contextlib
import json
import re
from collections.abc import Iterator

import pyarrow as pa
from pyarrow import compute

from ra_ngcf.errors import UserError
from ra_ngcf.ingest import text
from ra_ngcf.ingest.columns import RAW
from ra_ngcf.ingest.files import File

MAX_ARRAY_BYTES = 2**29
BETWEEN_RECORDS = re.compile(r"[\s,\[\]]*")


def spans(file: File, encoding: str | None) -> list[text.Span]:
    """An array has no lines to share out, so one task reads it, and it has a limit."""
    if not _is_array(file, encoding):
        return text.spans(file, encoding)
    size = 0
    for block in text.blocks(text.Span.whole(file), encoding) if file.compressed else ():
        if (size := size + len(block)) > MAX_ARRAY_BYTES:
            break
    if max(size, file.size) > MAX_ARRAY_BYTES:
        raise UserError(f"{file} is a JSON array above the limit of 512 MB. Save it as JSON Lines, a record a line.")
    return [text.Span.whole(file)]


def records(span: text.Span, encoding: str | None) -> Iterator[pa.Table]:
    """The column RAW."""
    if not span.start and _is_array(span.file, encoding):
        yield from _of_array(span, encoding)
        return
    for block in text.lines(span, encoding):
        lines = compute.utf8_trim_whitespace(pa.array(block.splitlines(), pa.string()))
        yield pa.table({RAW: lines.filter(compute.not_equal(lines, ""))})


def first_keys(file: File, encoding: str | None) -> list[str]:
    """Of its first record; none where that is not JSON."""
    head = next(text.blocks(text.Span.whole(file), encoding, 2**16), b"").decode().lstrip("[ \t\r\n")
    with contextlib.suppress(json.JSONDecodeError, TypeError):
        return list(json.JSONDecoder().raw_decode(head)[0])
    return []


def _is_array(file: File, encoding: str | None) -> bool:
    return next(text.blocks(text.Span.whole(file), encoding, 4096), b"").lstrip().startswith(b"[")


def _of_array(span: text.Span, encoding: str | None) -> Iterator[pa.Table]:
    decoder, rest = json.JSONDecoder(), ""
    for block in text.blocks(span, encoding):
        content, found, end = rest + block.decode(), [], 0
        while (start := next(BETWEEN_RECORDS.finditer(content, end)).end()) < len(content):
            try:
                end = decoder.raw_decode(content, start)[1]
            except json.JSONDecodeError:  # the next block may complete it
                break
            found.append(content[start:end])
        yield pa.table({RAW: pa.array(found, pa.string())})
        if len(rest := content[start:]) > text.MAX_ROW_BYTES:
            raise UserError(
                f"{span.file} has a record that is not valid JSON, or longer than the limit of "
                f"{text.MAX_ROW_BYTES:,} bytes. It starts: {rest[:80]!r}"
            )
    if rest:
        raise UserError(f"{span.file} is not valid JSON to its end; was it cut off? It fails at: {rest[:80]!r}")
