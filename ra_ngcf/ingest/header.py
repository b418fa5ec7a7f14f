"""Finds the header of delimited text by its column names, which also settles the delimiter."""

import csv
import itertools
from dataclasses import dataclass

from ra_ngcf.config.settings import Source
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns, text
from ra_ngcf.ingest.files import File

DELIMITERS = ("::", "\t", "|", ";", ",")
MAX_TITLE_LINES = 100
HEAD_BYTES = 2**16


@dataclass(frozen=True)
class Layout:
    delimiter: str
    quote: str
    encoding: str | None
    names: tuple[str, ...]
    skip: int  # lines above the first row, the header among them


class Sniffer:
    """Of one source's files. They mostly start alike, so a first line that was a header is not looked at again."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.delimiters = (source.delimiter,) if source.delimiter else DELIMITERS
        self.known: dict[bytes, Layout] = {}

    def layout(self, file: File) -> Layout:
        head = next(text.lines(text.Span.whole(file), self.source.encoding, HEAD_BYTES), b"")
        first_line = head.partition(b"\n")[0]
        if first_line in self.known:
            return self.known[first_line]
        if not head.strip():
            raise UserError(f"{file} is empty.")
        lines = [line.decode() for line in head.splitlines()[:MAX_TITLE_LINES]]
        layout = self._given_names(lines, file) if self.source.names else self._header(lines)
        if layout.skip == 1 and columns.has_required(layout.names, self.source):
            self.known[first_line] = layout
        return layout

    def _header(self, lines: list[str]) -> Layout:
        """The first line that names the required columns; or the line most like one, which the error will list."""

        def likeness(layout: Layout) -> tuple[int, int, bool, bool]:
            named = sum(bool(columns.candidates(ours, layout.names, self.source)) for ours in self.source.required)
            # A single column is read as CSV, for its quotes.
            return named, -layout.skip, len(layout.names) > 1, layout.delimiter == ","

        readings = []
        for skip, line in enumerate(lines, 1):
            readings.append(max((self._reading(line, each, skip) for each in self.delimiters), key=likeness))
            if columns.has_required(readings[-1].names, self.source):
                break
        return max(readings, key=likeness)

    def _given_names(self, lines: list[str], file: File) -> Layout:
        names, rows = self.source.names or [], list(itertools.islice(filter(str.strip, lines), 15))
        for delimiter in self.delimiters:
            widths = sorted(len(self._reading(row, delimiter, 0).names) for row in rows)
            width = widths[len(widths) // 2]
            if width >= max(len(names), 2) or (delimiter == self.delimiters[-1] and width == len(names)):
                padded = (*names, *[""] * (width - len(names)))
                return Layout(delimiter, self._quote(delimiter), self.source.encoding, padded, 0)
        raise UserError(f"{file} has fewer columns than the {len(names)} under names. It starts: {lines[0][:80]!r}")

    def _reading(self, line: str, delimiter: str, skip: int) -> Layout:
        fields, quote = line.split(delimiter), self._quote(delimiter)
        if quote and quote in line:
            csv.field_size_limit(text.MAX_ROW_BYTES)
            fields = next(csv.reader([line], delimiter=delimiter, quotechar=quote, skipinitialspace=True))
        return Layout(delimiter, quote, self.source.encoding, tuple(field.strip() for field in fields), skip)

    def _quote(self, delimiter: str) -> str:
        return self.source.quote if len(delimiter) == 1 else ""
