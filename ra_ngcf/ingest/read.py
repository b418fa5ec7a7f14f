"""Any source, in any format, as a Table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType, StringType, StructType

from ra_ngcf.config.facets import asked_by
from ra_ngcf.config.settings import Interactions, Source
from ra_ngcf.data import ids
from ra_ngcf.ingest import columnar, columns, delimited, files, json_text, members, text
from ra_ngcf.ingest.columns import FILE, PROBLEM, RAW
from ra_ngcf.ingest.files import File
from ra_ngcf.ingest.header import Sniffer
from ra_ngcf.ingest.scan import Piece, scan
from ra_ngcf.ingest.table import Table, named
from ra_ngcf.lake import storage
from ra_ngcf.spark.frames import mapped
from ra_ngcf.spark.session import table_of_caller


@dataclass
class _Naming:
    """Files may order and spell their columns differently. The frame names each as the first file that has it does."""

    source: Source
    sql: str
    log: Interactions | None
    ours: dict[str, str] = field(default_factory=dict)  # → the frame's name
    spellings: dict[str, str] = field(default_factory=dict)  # of every column, by its lower case
    attributes: dict[str, None] = field(default_factory=dict)  # the frame's names, in order
    by_header: dict[tuple[str, ...], dict[str, str]] = field(default_factory=dict)

    def wanted(self, names: Sequence[str], file: object) -> dict[str, str]:
        """The frame's name → the file's, for our columns, the attributes, and those that a condition names."""
        if (header := tuple(names)) not in self.by_header:
            matched = columns.match(names, self.source, file)
            if self.log and columns.has_required(names, self.log):  # and not another sheet of its workbook
                matched |= {
                    ours: name for ours, name in columns.match(names, self.log, file).items() if ours == "timestamp"
                }
            self.ours = matched | self.ours
            spelt = {self.spellings.setdefault(name.lower(), name): name for name in names if name}
            described = [self.spellings[name.lower()] for name in columns.attributes(names, self.source, file)]
            self.attributes |= dict.fromkeys(described)
            mentioned = {
                own: name for own, name in spelt.items() if own in described or columns.named_in(self.sql, name)
            }
            self.by_header[header] = mentioned | {self.ours[ours]: name for ours, name in matched.items()}
        return self.by_header[header]

    def of_file(self, names: Sequence[str], file: File) -> tuple[dict[str, str], dict[str, str]]:
        """`wanted` of the file's own columns, and the values of those that its `key=value` folders give."""
        folders = {k: v for k, v in files.folder_columns(self.source.path, file).items() if k not in names}
        wanted = self.wanted([*names, *folders], file)
        own = {name: theirs for name, theirs in wanted.items() if theirs not in folders}
        return own, {name: folders[theirs] for name, theirs in wanted.items() if theirs in folders}

    @property
    def frame_columns(self) -> list[str]:
        return list(dict.fromkeys(name for wanted in self.by_header.values() for name in wanted))


def read(spark: SparkSession, source: Source, facets: Iterable[str] = (), log: Interactions | None = None) -> Table:
    """`facets` name more columns, as `where` does. A source that is also the `log` of visits gets its times."""
    found = [] if source.table else files.unpacked(files.find(source.path))
    kind = "table" if source.table else source.format or files.format_of(source.path, found)
    naming = _Naming(source, " ".join([source.where or "", *map(asked_by, facets)]), log)
    skipped: dict[File, str] = {}
    if source.table:
        frame = _typed(table_of_caller(spark, source.table), naming)
    elif kind == "delta":
        frame = _typed(spark.read.format("delta").load(storage.for_spark(source.path)), naming)
    else:
        if isinstance(source, Interactions):
            skipped |= dict.fromkeys(files.copies(source.path, found), "a duplicate of another file, so counted once")
        skipped |= dict.fromkeys(members.others(source, kind, found), f"no {' and '.join(source.required)}")
        reader = {"csv": _delimited, "json": _json, "parquet": _parquet}[kind]
        frame = reader(spark, naming, [file for file in found if file not in skipped])
    reasons = {str(file): reason for file, reason in skipped.items()}
    return Table(source, frame, naming.ours, list(naming.spellings.values()), reasons, list(naming.attributes))


def _delimited(spark: SparkSession, naming: _Naming, found: list[File]) -> DataFrame:
    pieces = []
    layouts = files.each(Sniffer(naming.source).layout, found)
    for number, (file, layout) in enumerate(zip(found, layouts, strict=True)):
        own, constants = naming.of_file(layout.names, file)
        positions = {name: str(layout.names.index(theirs)) for name, theirs in own.items()}
        positions |= {RAW: RAW, PROBLEM: PROBLEM}
        for span in text.spans(file, layout.encoding, layout.quote):
            parse = partial(delimited.parse, span, layout)
            pieces.append(Piece(file, span.size, parse, positions, constants | {FILE: number}))
    types = dict.fromkeys([*naming.frame_columns, RAW, PROBLEM], pa.string())
    return scan(spark, naming.source.path, pieces, pa.schema(types | {FILE: pa.int64()}))


def _parquet(spark: SparkSession, naming: _Naming, found: list[File]) -> DataFrame:
    surveys, kinds = files.each(columnar.survey, found), defaultdict(set)
    for file, (schema, _) in zip(found, surveys, strict=True):
        own, constants = naming.of_file(schema.names, file)
        for name in [*own, *constants]:
            kinds[name].add(schema.field(own[name]).type if name in own else pa.string())
    id_columns = {naming.ours[ours] for ours in columns.IDS if ours in naming.ours}
    types = {name: pa.string() if name in id_columns else columnar.common_type(kinds[name]) for name in kinds}
    pieces = []
    for number, (file, (schema, runs)) in enumerate(zip(found, surveys, strict=True)):
        own, constants = naming.of_file(schema.names, file)
        own_types = {theirs: types[name] for name, theirs in own.items()}
        for run in runs:
            parse = partial(columnar.parse, run, own_types, {own[name] for name in id_columns & own.keys()})
            pieces.append(Piece(file, run.size, parse, own, constants | {FILE: number}))
    return _with_raw(scan(spark, naming.source.path, pieces, pa.schema(types | {FILE: pa.int64()})), naming)


def _json(spark: SparkSession, naming: _Naming, found: list[File]) -> DataFrame:
    source, pieces, types = naming.source, [], {RAW: pa.string(), FILE: pa.int64()}
    spans = files.each(partial(json_text.spans, encoding=source.encoding), found)
    for number, (file, own_spans) in enumerate(zip(found, spans, strict=True)):
        folders = files.folder_columns(source.path, file)
        types |= dict.fromkeys(folders, pa.string())
        for span in own_spans:
            parse = partial(json_text.records, span, source.encoding)
            pieces.append(Piece(file, span.size, parse, {RAW: RAW}, folders | {FILE: number}))
    lines = scan(spark, source.path, pieces, pa.schema(types))
    first_keys = files.each(partial(json_text.first_keys, encoding=source.encoding), found)
    # One record of each shape is enough for Spark to find every key.
    shapes = lines.groupBy(F.schema_of_variant(F.try_parse_json(RAW))).agg(F.first(RAW).alias("record"))
    examples = shapes.rdd.map(lambda row: row.record)
    inferred = spark.read.json(examples, primitivesAsString=True, columnNameOfCorruptRecord=PROBLEM).schema
    keys = [key for key in inferred if key.name != PROBLEM]
    folder_names = [name for name in types if name not in (RAW, FILE, *inferred.names)]
    spellings = _json_spellings([key.name for key in keys], first_keys, source)
    wanted = naming.wanted([*spellings, *folder_names], source.path)
    read_keys = {key for name in wanted for key in spellings.get(name, ())}
    schema = StructType([key for key in keys if key.name in read_keys]).add(PROBLEM, StringType())
    record = F.col("_record")

    def value(name: str) -> Column:
        return (
            named(name) if name in folder_names else F.coalesce(*(record[key] for key in spellings[name])).alias(name)
        )

    return lines.withColumn("_record", F.from_json(RAW, schema, {"columnNameOfCorruptRecord": PROBLEM})).select(
        *map(value, wanted), F.when(record[PROBLEM].isNotNull(), "not valid JSON").alias(PROBLEM), RAW, FILE
    )


def _json_spellings(keys: list[str], first_keys: list[list[str]], source: Source) -> dict[str, list[str]]:
    """Each column → the keys that hold it. There are several where files spell one of ours differently."""
    spellings = {key: [key] for key in keys}
    for ours in source.required + source.optional:
        in_files = (columns.candidates(ours, own, source) for own in dict.fromkeys(map(tuple, first_keys)))
        if len(alike := list(dict.fromkeys(found[0] for found in in_files if len(found) == 1))) > 1:
            spellings = {key: own for key, own in spellings.items() if key not in alike} | {alike[0]: alike}
    return spellings


def _typed(frame: DataFrame, naming: _Naming) -> DataFrame:
    """Of a table that Spark reads itself."""
    path = naming.source.origin
    frame = frame.select(*map(named, naming.wanted(frame.columns, path)), F.lit(0).cast("long").alias(FILE))
    for name in (naming.ours[ours] for ours in columns.IDS if ours in naming.ours):
        if not isinstance(frame.schema[name].dataType, StringType | IntegralType):
            frame = frame.withColumn(
                name, mapped(named(name), partial(ids.as_text, where=f"{name} of {path}"), "string")
            )
    return _with_raw(frame, naming)


def _with_raw(frame: DataFrame, naming: _Naming) -> DataFrame:
    raw = F.to_json(F.struct(*map(named, naming.ours.values())))
    return frame.withColumns({PROBLEM: F.lit(None).cast("string"), RAW: raw})
