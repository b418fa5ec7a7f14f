"""Delimited text: find its layout from a sample, then parse it strictly, a stretch for each Spark task.

Spark's own reader is not used because it loses rows in silence: after an unclosed quote, at a quoted line break
and in UTF-16. It cannot skip a title either.
"""

import csv
import io
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import compute

from ra_ngcf.config import Source
from ra_ngcf.config_file import encoding_of
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns
from ra_ngcf.ingest.files import File

DELIMITERS = ("::", "\t", "|", ";", ",")
MAX_ROW_CHARACTERS = 2**20
MAX_TITLE_LINES = 100
STRETCH_BYTES = 2**25  # what one task parses, and the sample that the encoding is found from
FIELDS = pa.schema({"fields": pa.list_(pa.string())})


@dataclass(frozen=True)
class Layout:
    encoding: str
    delimiter: str
    quote: str
    names: tuple[str, ...]
    skip: int  # lines above the first row, the header among them
    splittable: bool


@dataclass(frozen=True)
class Stretch:
    """The lines of a file that start within [start, stop)."""

    file: File
    layout: Layout
    start: int
    stop: int


def sniff(file: File, source: Source) -> Layout:
    """The header is the first line that, split at one of the usual delimiters, names the required columns."""
    head = file.head(STRETCH_BYTES)
    if len(head) == STRETCH_BYTES and (end := head.rfind(b"\n")) > 0:
        head = head[: end + end % 2]  # whole characters, in UTF-16 too
    encoding = source.encoding or encoding_of(head, file.location)
    sample = head.decode(encoding, errors="ignore").removeprefix("\ufeff")
    lines = io.StringIO(sample, newline="")
    if not sample.strip():
        raise UserError(f"{file.location} is empty.")
    delimiters = (source.delimiter,) if source.delimiter else DELIMITERS
    find = _given_names if source.names else _header
    delimiter, names, skip = find(list(_bounded(itertools.islice(lines, MAX_TITLE_LINES), file)), delimiters, source)
    lines.seek(0)
    broken_lines = source.quote and source.quote in sample and any(line.count(source.quote) % 2 for line in lines)
    splittable = not (file.compressed or broken_lines) and "\n".encode(encoding) == b"\n"
    return Layout(encoding, delimiter, source.quote, tuple(names), skip, splittable)


def stretches(file: File, layout: Layout) -> list[Stretch]:
    size = STRETCH_BYTES if layout.splittable else file.size
    return [Stretch(file, layout, start, min(start + size, file.size)) for start in range(0, file.size, size)]


def parse(stretch: Stretch) -> Iterator[pa.Table]:
    """Each row's fields, without the spaces around them."""
    file, layout, line = stretch.file, stretch.layout, 0
    skip = 0 if stretch.start else layout.skip
    after = f" after byte {stretch.start}" if stretch.start else ""
    try:
        with io.TextIOWrapper(_bytes(stretch), layout.encoding, newline="") as text:
            first = [text.readline().removeprefix("\ufeff")]
            lines = _bounded(itertools.islice(itertools.chain(first, text), skip, None), file)
            rows = _split(lines, layout.delimiter, layout.quote, strict=True)
            while True:
                batch: list[list[str]] = []
                try:
                    batch.extend(itertools.islice(rows, 2**14))
                finally:
                    line += len(batch)
                if not batch:
                    return
                fields = pa.array(batch, FIELDS[0].type)
                trimmed = pa.ListArray.from_arrays(fields.offsets, compute.utf8_trim_whitespace(fields.values))
                yield pa.table([trimmed], FIELDS.names)
    except csv.Error as error:
        raise UserError(
            f"{file.location}: row {line + 1}{after} has a quote that is unclosed or out of place ({error}). "
            'Mend that row, or set quote: "" if quotes in this file are plain text.'
        ) from None
    except UnicodeError as error:
        raise UserError(
            f"{file.location} is not all {layout.encoding} ({error}). Name its encoding, as in encoding: cp1252."
        ) from None
    except OSError as error:
        raise UserError(f"{file.location} cannot be read to its end; was it cut off? ({error})") from None


def _header(lines: list[str], delimiters: tuple[str, ...], source: Source) -> tuple[str, list[str], int]:
    """Failing that, the line most like a header, whose columns the error will list."""
    readings = [
        (delimiter, _fields(line, delimiter, source), skip)
        for skip, line in enumerate(lines, 1)
        for delimiter in delimiters
    ]

    def likeness(reading: tuple[str, list[str], int]) -> tuple[int, int, bool, bool]:
        delimiter, names, skip = reading
        named = sum(bool(columns.candidates(ours, names, source)) for ours in source.required)
        return named, -skip, len(names) > 1, delimiter == ","  # a single column is read as CSV, for its quotes

    return max(readings, key=likeness)


def _given_names(lines: list[str], delimiters: tuple[str, ...], source: Source) -> tuple[str, list[str], int]:
    names = source.names or []
    for delimiter in delimiters:
        widths = sorted(len(_fields(line, delimiter, source)) for line in lines if line.strip())
        if (width := widths[len(widths) // 2]) >= max(len(names), 2) or (
            delimiter == delimiters[-1] and width == len(names)
        ):
            return delimiter, names + [""] * (width - len(names)), 0
    raise UserError(f"{source.path} has fewer columns than the {len(names)} under names. It starts: {lines[0][:80]!r}")


def _fields(line: str, delimiter: str, source: Source) -> list[str]:
    return [field.strip() for field in next(_split([line], delimiter, source.quote, strict=False), [])]


def _split(lines: Iterable[str], delimiter: str, quote: str, strict: bool) -> Iterator[list[str]]:
    if len(delimiter) > 1 or not quote:
        return (line.split(delimiter) for line in lines)
    csv.field_size_limit(MAX_ROW_CHARACTERS)
    return csv.reader(lines, delimiter=delimiter, quotechar=quote, skipinitialspace=True, strict=strict)


def _bounded(lines: Iterable[str], file: File) -> Iterator[str]:
    for line in lines:
        if len(line) > MAX_ROW_CHARACTERS:
            raise UserError(f"{file.location} has a row longer than the limit of {MAX_ROW_CHARACTERS:,} characters.")
        yield line


def _bytes(stretch: Stretch) -> io.BufferedReader | io.BytesIO:
    if stretch.stop - stretch.start == stretch.file.size:
        return io.BufferedReader(stretch.file.open())
    with io.BufferedReader(stretch.file.open(seekable=True)) as stream:
        if stretch.start:
            stream.seek(stretch.start - 1)
            stream.readline()
        remaining = stretch.stop - stream.tell()
        return io.BytesIO(stream.read(remaining - 1) + stream.readline() if remaining > 0 else b"")
