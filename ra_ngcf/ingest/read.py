"""Any source as one DataFrame of its own columns, with what is wrong with each row."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce

from pyarrow import parquet
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from ra_ngcf.config import Source
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns, delimited, files, values
from ra_ngcf.lake import storage
from ra_ngcf.lake.frames import fan_out

PROBLEM, RAW = "_problem", "_raw"


@dataclass(frozen=True)
class Table:
    source: Source
    frame: DataFrame
    names: dict[str, str]  # ours → the file's

    def text(self, ours: str) -> Column:
        """One of our columns as text, null where the value is missing."""
        name = self.names[ours]
        text = _named(name).cast("string")
        if self.frame.schema[name].dataType.typeName() in ("double", "float", "decimal"):
            # pandas turns whole numbers with a gap among them into floats.
            whole = _named(name).try_cast("long")
            text = F.when(whole == _named(name), whole.cast("string")).when(
                (text != "NaN") | F.lit(ours == "rating"), text
            )
        return F.when(~text.isin("", *self.source.null_values), text)

    def marked(self, flag: str, sql: str | None, setting: str) -> DataFrame:
        """The frame with a flag for where a user's SQL is true. Text columns of only numbers compare as numbers."""
        if not sql:
            return self.frame.withColumn(flag, F.lit(True))
        texts = {
            field.name: F.when(~_named(field.name).isin("", *self.source.null_values), _named(field.name))
            for field in self.frame.schema
            if field.dataType == StringType() and re.search(rf"(?<!\w){re.escape(field.name)}(?!\w)", sql, re.I)
        }
        sound = self.frame.where(F.col(PROBLEM).isNull())
        kinds = sound.agg(F.count("*"), *(F.max(_kind(text)) for text in texts.values())).collect()[0][1:]
        typed = {
            name: (text.try_cast("long"), values.number(text), text)[2 if kind is None else kind]
            for (name, text), kind in zip(texts.items(), kinds, strict=True)
        }
        # The condition sees the typed columns; the frame keeps the originals.
        own = F.struct(*map(_named, self.frame.columns))
        try:
            frame = self.frame.withColumn("_own", own).withColumns(typed)
            truth = F.when(F.col(PROBLEM).isNotNull(), False).when(F.expr(sql), True).otherwise(False)
            return frame.select("_own.*", truth.alias(flag))
        except PySparkException as error:
            listing = ", ".join(name for name in self.frame.columns if not name.startswith("_"))
            raise UserError(
                f"{setting} ({sql}) is not a condition on {self.source.path}, whose columns are {listing}. "
                + str(error).strip().splitlines()[0]
            ) from None


def read(spark: SparkSession, source: Source) -> Table:
    found = files.find(source.path)
    kind = source.format or files.format_of(source.path, found)
    if kind == "csv":
        return _delimited(spark, source, found)
    frame, problem = _structured(spark, kind, source, found)
    names = columns.match([name for name in frame.columns if name != RAW], source)
    raw = F.to_json(F.struct(*map(_named, names.values())))
    raw = F.coalesce(RAW, raw) if RAW in frame.columns else raw
    return Table(source, frame.withColumns({PROBLEM: problem, RAW: raw}), names)


def _structured(spark: SparkSession, kind: str, source: Source, found: list[files.File]) -> tuple[DataFrame, Column]:
    no_problem = F.lit(None).cast("string")
    if kind == "delta":
        return spark.read.format("delta").load(storage.for_spark(source.path)), no_problem
    paths, reader = [storage.for_spark(file.location, literal=True) for file in found], spark.read
    if files.folder_columns(source.path, found[0]):
        reader = reader.option("basePath", storage.for_spark(files.root(source.path)))
    if kind == "parquet":
        with found[0].open(seekable=True) as stream:  # Spark reads pandas' nanosecond times as plain numbers
            nanos = [
                column.name for column in parquet.read_schema(stream) if str(column.type).startswith("timestamp[ns")
            ]
        frame = reader.parquet(*paths, mergeSchema=True)
        times = {
            n: F.timestamp_micros(F.call_function("div", _named(n), F.lit(1000)))
            for n in nanos
            if (n, "bigint") in frame.dtypes
        }
        return frame.withColumns(times), no_problem
    is_array = found[0].head(4096).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
    frame = reader.json(
        paths, primitivesAsString=True, columnNameOfCorruptRecord=RAW, multiLine=is_array, encoding=source.encoding
    )
    return frame, F.when(F.col(RAW).isNotNull(), "not valid JSON") if RAW in frame.columns else no_problem


def _delimited(spark: SparkSession, source: Source, found: list[files.File]) -> Table:
    """Files may order and spell their columns differently; ours are named as in the first."""
    alike: dict[tuple, list[delimited.Stretch]] = defaultdict(list)
    for file in found:
        layout = delimited.sniff(file, source)
        folders = [pair for pair in files.folder_columns(source.path, file).items() if pair[0] not in layout.names]
        alike[layout.delimiter, layout.names, *folders] += delimited.stretches(file, layout)
    frames: list[DataFrame] = []
    ours: dict[str, str] = {}
    for (delimiter, names, *folders), stretches in alike.items():
        matched = columns.match(
            [*names, *dict(folders)], source.model_copy(update={"path": stretches[0].file.location})
        )
        ours = matched | ours
        renamed = {theirs: ours[name] for name, theirs in matched.items()}
        rows = fan_out(spark, delimited.parse, stretches, delimited.FIELDS)
        constants = {renamed.get(key, key): F.lit(value) for key, value in folders}
        frames.append(_named_fields(rows, names, renamed, delimiter).withColumns(constants))
    return Table(source, reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames), ours)


def _named_fields(rows: DataFrame, names: tuple[str, ...], renamed: dict[str, str], delimiter: str) -> DataFrame:
    fields = F.col("fields")
    needed = max(position for position, name in enumerate(names, 1) if name)
    # Each test starts with a part that is quick, and false of nearly every row.
    blank = (F.size(fields) == 0) | ((F.get(fields, 0) == "") & (F.concat_ws("", fields) == ""))
    repeats_header = (F.get(fields, 0) == names[0]) & (fields == F.array(*map(F.lit, names)))  # as after `cat`
    surplus = (F.size(fields) > len(names)) & (F.concat_ws("", F.slice(fields, len(names) + 1, F.size(fields))) != "")
    problem = F.when(F.size(fields) < needed, "fewer fields than the header").when(
        surplus, "more fields than the header"
    )
    unique = {name.lower(): position for position, name in enumerate(names) if name}
    unique |= {name.lower(): names.index(name) for name in renamed if name in names}
    return rows.where(~blank & ~repeats_header).select(
        *(F.get(fields, at).alias(renamed.get(names[at], names[at])) for at in unique.values()),
        problem.alias(PROBLEM),
        F.concat_ws(delimiter, fields).alias(RAW),
    )


def _kind(text: Column) -> Column:
    """0 for a whole number, 1 for any other, and 2 for text, as are `007`, `1,200` and ids of over 18 digits."""
    is_number = values.number(text).isNotNull() & ~text.rlike(r"^0\d|^-?[1-9]\d{0,2},\d{3}$")
    return (
        F.when(text.rlike(r"^(0|-?[1-9]\d{0,17})$"), 0)
        .when(is_number & ~text.rlike(r"^\d+$"), 1)
        .when(text.isNotNull(), 2)
    )


def _named(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")
