"""For `init`: a source's columns and first rows, and which of them are ours, by their names and their values."""

import itertools
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from pyarrow import parquet

from ra_ngcf.config.settings import Source
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns, delimited, files, json_text, members, text
from ra_ngcf.ingest.header import Sniffer
from ra_ngcf.lake.folder import Folder

Sample = dict[str, list[str]]  # a column's name → its value in each row, empty where missing

SAMPLE_ROWS, SAMPLE_FILES = 20_000, 10
YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d")
YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{4}( \d\d?:\d\d(:\d\d)?)?( [AP]M)?")
# Words in a column's name that suggest it, where no usual name fits.
HINTS = {
    "user_id": "user|customer|client|member|buyer|shopper|visitor|guest|account",
    "item_id": "item|product|stock|article|venue|place|shop|store|restaurant|sku",
    "count": "quantity|qty|units",
    "name": "description|(item|product|article|venue|place|shop|store|restaurant).*(name|title|label)",
}
NOT_THE_VISIT = re.compile("birth|dob|ship|deliver|updat|modif|expir|signup|regist|export")


def sample(source: Source) -> Sample:
    """From files all through the source. The columns are the first file's."""
    found = files.unpacked(files.find(source.path))
    kind = files.format_of(source.path, found)
    others = members.others(source, kind, found)
    found = [file for file in found if file not in others]
    found = [file for file in found if kind != "delta" or re.search(r"(?<!checkpoint)\.parquet$", file.location)]
    chosen, values = found[:: -(-len(found) // SAMPLE_FILES) or 1], defaultdict(list)
    names = [field.name for field in Folder(source.path).delta("").schema().fields] if kind == "delta" else []
    for file in chosen:
        own, rows = _rows(file, kind, source)
        folders = files.folder_columns(source.path, file)
        names = names or [*own, *folders]
        for row in itertools.islice(rows, SAMPLE_ROWS // len(chosen)):
            row = folders | row
            for name in set(names):
                values[name].append("" if row.get(name) is None else str(row[name]))
    return {name: values[name] for name in names if name}


def proposals(source: Source, values: Sample) -> dict[str, list[str]]:
    """Our name → the columns that could be it, the likeliest first."""
    wanted = source.required + source.optional
    found = {ours: columns.candidates(ours, list(values), source) for ours in wanted}
    for ours in wanted:
        free = [name for name in values if not any(name in taken for taken in found.values())]
        found[ours] = found[ours] or [name for name in free if _looks_like(ours, columns.plain(name), values[name])]
    return {ours: names for ours, names in found.items() if names}


def timestamp_format(values: list[str]) -> list[str]:
    """The patterns that fit dates with the year last: two where no value tells the day from the month."""
    dates = [found for value in values if (found := YEAR_LAST.fullmatch(value))]
    if not dates:
        return []
    _, mark, _, clock, seconds, half_day = dates[0].groups()
    time = f" {'h' if half_day else 'H'}:mm{':ss' * bool(seconds)}{' a' * bool(half_day)}" * bool(clock)
    orders = {f"d{mark}M": all(int(d[3]) <= 12 for d in dates), f"M{mark}d": all(int(d[1]) <= 12 for d in dates)}
    return [f"{order}{mark}yyyy{time}" for order, fits in orders.items() if fits]


def event_kinds(values: list[str], most: int) -> list[str]:
    spellings = {columns.plain(kind): kind for kind in values}
    return [spellings[kind] for kind, _ in Counter(map(columns.plain, values)).most_common(most) if kind]


def describes(values: list[str], items: list[str]) -> bool:
    """Whether an item keeps its value from row to row, which it would not if the values were the customers'."""
    pairs = {(item, value) for item, value in zip(items, values, strict=True) if value}
    return 0 < len(pairs) <= 1.3 * len(set(items))


def _looks_like(ours: str, name: str, values: list[str]) -> bool:
    def mostly(pattern: str | re.Pattern[str]) -> bool:
        return sum(bool(re.match(pattern, value)) for value in values) > 0.9 * sum(map(bool, values))

    if ours == "timestamp":
        is_epoch = re.search("time|date|when|at$", name) and mostly(r"1\d{9}(\d{3})?(\.\d+)?$")
        return not NOT_THE_VISIT.search(name) and bool(is_epoch or mostly(YEAR_FIRST) or mostly(YEAR_LAST))
    if ours == "event":
        return mostly(r"(?i)(view|click|purchase|transaction|buy|add.?to|remove.?from|cart|pv$)")
    if ours not in HINTS or not re.search(HINTS[ours], name):
        return False
    if ours in columns.IDS:
        return bool(re.search("(id|code|no|number|key|ref)$", name))
    return mostly(r"-?\d+([.,]\d+)?$") if ours == "count" else mostly(r"(?=.*[^\W\d]).{2,150}$")


def _rows(file: files.File, kind: str, source: Source) -> tuple[list[str], Iterator[dict]]:
    if kind == "csv":
        layout = Sniffer(source).layout(file)
        tables = delimited.parse(text.Span.whole(file), layout)
        rows = (row for table in tables for row in table[:SAMPLE_ROWS].to_pylist())
        return list(layout.names), (dict(zip(layout.names, row.values(), strict=False)) for row in rows)
    if kind == "json":
        lines = next(json_text.records(text.Span.whole(file), source.encoding))[columns.RAW][:SAMPLE_ROWS].to_pylist()
        try:
            records = list(map(json.loads, lines[:-1] or lines))  # the last line may be cut off
        except json.JSONDecodeError as error:
            raise UserError(f"{file} does not start with JSON objects: {error}") from None
        return list({key: None for record in records for key in record}), iter(records)
    with file.open() as stream:
        reader = parquet.ParquetFile(stream)
        first = itertools.islice(reader.iter_batches(SAMPLE_ROWS), 1)
        return reader.schema_arrow.names, iter([row for batch in first for row in batch.to_pylist()])
