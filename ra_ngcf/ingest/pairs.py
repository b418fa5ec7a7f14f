"""What is decided over all the rows at once: the kind of split, its cuts in time, and who has enough pairs."""

import math

from pyspark import StorageLevel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from ra_ngcf.config import Filter, Split
from ra_ngcf.errors import UserError
from ra_ngcf.ingest.clean import Tally
from ra_ngcf.ingest.edges import SHARES

TWICE = StorageLevel.MEMORY_AND_DISK_2  # a checkpoint cannot be computed again when its executor is lost
TIME_SAMPLE = 1_000_000  # pairs; above this, the time cuts come from a fixed sample of them


def split_kind(settings: Split, tally: Tally) -> str:
    """The kind asked for, or else the first that the data allows."""
    allowed = {
        "given": tally.present.get("split", 0) > 0,
        "time": tally.present.get("timestamp", 0) > tally.present["user_id"] / 2,
        "random": True,
    }
    if settings.kind and not allowed[settings.kind]:
        column = "split" if settings.kind == "given" else "timestamp"
        raise UserError(f"split.kind is {settings.kind}, but the interactions have no {column} column, or it is empty.")
    return settings.kind or next(kind for kind, possible in allowed.items() if possible)


def dense_core(rows: DataFrame, settings: Filter) -> DataFrame:
    """The rows of users and items that have enough of each other, once those that do not are gone."""
    if settings.min_user_items == settings.min_item_users == 1:
        return rows
    pairs, before = rows.select("user_id", "item_id").distinct().localCheckpoint(storageLevel=TWICE), None
    while (size := pairs.count()) != before:
        items = pairs.groupBy("item_id").count().where(F.col("count") >= settings.min_item_users)
        pairs = pairs.join(F.broadcast(items), "item_id", "left_semi")
        pairs = pairs.withColumn("items", F.count("*").over(Window.partitionBy("user_id")))
        pairs, before = (
            pairs.where(F.col("items") >= settings.min_user_items).drop("items").localCheckpoint(storageLevel=TWICE),
            size,
        )
    if not size:
        raise UserError("No interaction is left by filter.min_user_items and filter.min_item_users. Lower them.")
    return rows.join(pairs.select("user_id").distinct(), "user_id", "left_semi").join(
        F.broadcast(pairs.select("item_id").distinct()), "item_id", "left_semi"
    )


def time_cuts(rows: DataFrame, size: int) -> list[int]:
    """The moments, in microseconds, before which 80% and 90% of the pairs first appear. Empty if time cannot split."""
    sample = rows.where(F.pmod(F.xxhash64("user_id", "item_id"), F.lit(math.ceil(size / TIME_SAMPLE))) == 0)
    first = sample.groupBy("user_id", "item_id").agg(F.min(F.unix_micros("timestamp")).alias("first")).dropna()
    moments = first.select("first").toArrow()["first"].sort().to_numpy()
    cuts = [int(moments[int(share * len(moments))]) for share in SHARES if len(moments)]
    return cuts if cuts and cuts[0] > moments[0] else []


def by_time(rows: DataFrame, cuts: list[int]) -> DataFrame:
    moment = F.unix_micros("timestamp")
    return rows.withColumn("split", F.when(moment >= cuts[1], 2).when(moment >= cuts[0], 1).otherwise(0))
