"""Parquet, read by Arrow, since the files of one source may hold a column in different types."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import parquet

from ra_ngcf.data import ids
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import text
from ra_ngcf.ingest.files import File
from ra_ngcf.lake.schemas import TIME

ROWS_AT_ONCE = 2**16


@dataclass(frozen=True)
class RowGroups:
    file: File
    numbers: Sequence[int]
    size: int


def survey(file: File) -> tuple[pa.Schema, list[RowGroups]]:
    """Its columns, and its row groups in runs of about a task's size."""
    try:
        with file.open() as stream:
            reader = parquet.ParquetFile(stream)
            schema, groups = reader.schema_arrow, reader.num_row_groups
    except pa.ArrowException as error:
        raise UserError(f"{file} cannot be read as Parquet; was it cut off? ({error})") from None
    runs = min(groups, 1 + file.size * 4 // text.SPAN_BYTES)  # as text it would be about four times the size
    return schema, [RowGroups(file, range(run, groups, runs), file.size // runs) for run in range(runs)]


def common_type(kinds: set[pa.DataType]) -> pa.DataType:
    """One that Spark has, and that each of a column's types can be cast to. Text, where there is no other."""
    try:
        schemas = [pa.schema({"column": _for_spark(kind)}) for kind in kinds]
        kind = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.string()
    return pa.string() if pa.types.is_null(kind) else kind


def parse(groups: RowGroups, types: dict[str, pa.DataType], id_columns: set[str]) -> Iterator[pa.Table]:
    """The columns named in `types`, cast to them."""

    def cast(name: str, values: pa.Array) -> pa.Array:
        if name in id_columns or isinstance(values.type, pa.BaseExtensionType):
            return ids.as_text(values, f"{name} of {groups.file}")
        return values.cast(types[name], safe=False)

    with groups.file.open() as stream:
        for rows in parquet.ParquetFile(stream).iter_batches(ROWS_AT_ONCE, groups.numbers, list(types), False):
            yield pa.table({name: cast(name, rows[name]) for name in types})


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _for_spark(kind.value_type)
    if pa.types.is_timestamp(kind):
        return TIME
    if pa.types.is_struct(kind):
        return pa.struct({field.name: _for_spark(field.type) for field in kind})
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.list_(_for_spark(kind.value_type))
    if pa.types.is_integer(kind):
        return pa.int64()
    if kind in (pa.float32(), pa.float64(), pa.bool_(), pa.date32(), pa.null()):
        return kind
    return kind if pa.types.is_decimal128(kind) or pa.types.is_map(kind) else pa.string()
