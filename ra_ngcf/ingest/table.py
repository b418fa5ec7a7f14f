"""A source as one DataFrame of its own columns, and users' SQL conditions on it."""

import re
from dataclasses import dataclass, field

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from ra_ngcf.config.settings import Source
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import columns, values
from ra_ngcf.ingest.columns import PROBLEM


@dataclass(frozen=True)
class Table:
    """The frame has our columns, those that a condition names, and PROBLEM, RAW and FILE."""

    source: Source
    frame: DataFrame
    names: dict[str, str]  # ours → the file's
    all_columns: list[str]  # the files' own, for messages
    skipped: dict[str, str] = field(default_factory=dict)  # a file that is not read → why
    attributes: list[str] = field(default_factory=list)

    def text(self, ours: str) -> Column:
        """One of our columns as text, null where the value is missing."""
        name = self.names[ours]
        text = named(name).cast("string")
        if self.frame.schema[name].dataType.typeName() in ("double", "float", "decimal"):
            whole = named(name).try_cast("long")  # or Spark would write 1.0E7
            text = F.when(whole == named(name), whole.cast("string")).when(
                (text != "NaN") | F.lit(ours == "rating"), text
            )
        return F.when(~text.isin("", *self.source.null_values), text)

    def column(self, name: str, setting: str) -> Column:
        """Any of the file's columns as text, for a setting that names it."""
        found = [own for own in self.frame.columns if own.lower() == name.lower()] or [self.names.get(name, "")]
        if not found[0]:
            raise UserError(
                f"{setting} names {name}, and {self.source.origin} has no such column: {', '.join(self.all_columns)}."
            )
        text = named(found[0]).cast("string")
        return F.when(~text.isin("", *self.source.null_values), text)

    def marked(self, conditions: dict[str, tuple[str, str]]) -> DataFrame:
        """The frame with flags for where users' SQL is true: flag → the SQL and its setting.

        Text columns of only numbers compare as numbers.
        """
        if not conditions:
            return self.frame
        texts = {
            column.name: F.when(~named(column.name).isin("", *self.source.null_values), named(column.name))
            for column in self.frame.schema
            if column.dataType == StringType()
            and any(columns.named_in(sql, column.name) for sql, _ in conditions.values())
        }
        sound = self.frame.where(F.col(PROBLEM).isNull())
        kinds = sound.agg(*(F.max(_kind(text)) for text in texts.values())).collect()[0] if texts else []
        typed = {
            name: (text.try_cast("long"), values.number(text), text)[2 if kind is None else kind]
            for (name, text), kind in zip(texts.items(), kinds, strict=True)
        }
        # The conditions see the typed columns; the frame keeps the originals.
        frame = self.frame.withColumn("_own", F.struct(*map(named, self.frame.columns))).withColumns(typed)
        for flag, (sql, setting) in conditions.items():
            try:
                truth = F.when(F.col(PROBLEM).isNotNull(), False).when(F.expr(sql), True).otherwise(False)
                frame = frame.withColumn(flag, truth)
            except PySparkException as error:
                raise UserError(
                    f"{setting} ({sql}) is not a condition on {self.source.origin}, whose columns are "
                    f"{', '.join(self.all_columns)}. {str(error).strip().splitlines()[0]}"
                ) from None
        return frame.select("_own.*", *conditions)


def unfit_value(error: PySparkException, name: str, conditions: dict[str, str]) -> UserError | None:
    """The message for a value that one of a source's conditions, by setting, cannot compare."""
    found = re.search(r"\[CAST_INVALID_INPUT\] The value ('.*') of the type \S+ cannot be cast", str(error))
    if not (found and conditions):
        return None
    described = " or ".join(f"{setting} ({sql})" for setting, sql in conditions.items())
    return UserError(
        f"{described} cannot compare the value {found[1]}, which is not of the type that it is compared with. "
        f"If it means that the value is missing, set {name}.null_values: [{found[1]}]."
    )


def named(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def _kind(text: Column) -> Column:
    """0 for a whole number, 1 for any other, and 2 for text, as are `007`, `1,200` and ids of over 18 digits."""
    is_number = values.number(text).isNotNull() & ~text.rlike(r"^0\d|^-?[1-9]\d{0,2},\d{3}$")
    return (
        F.when(text.rlike(r"^(0|-?[1-9]\d{0,17})$"), 0)
        .when(is_number & ~text.rlike(r"^\d+$"), 1)
        .when(text.isNotNull(), 2)
    )
