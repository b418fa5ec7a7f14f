"""What is decided over all the rows at once: the kind of split, its cuts in time, and who has enough pairs."""

import math

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Filter, Split
from ra_ngcf.core.arrays import index_in
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import edges, splits
from ra_ngcf.ingest.splits import SHARES
from ra_ngcf.lake.records import Tally
from ra_ngcf.spark.user_ranges import VISIT_COLUMNS, UserRange, map_user_ranges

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


def train_points(rows: DataFrame, kind: str, size: int, seed: int) -> DataFrame:
    """`item_id`, `latitude` and `longitude` of the train rows."""
    point = ["item_id", "latitude", "longitude"]
    if kind != "random":
        return rows.where(F.col("split") == 0).select(point)

    def drawn(user_range: UserRange) -> pa.Table:
        items = user_range.visits.group_by(["item_id", "item_key"]).aggregate([]).sort_by("item_id")
        found = edges.collapse(user_range.visits, items["item_id"])
        found = splits.at_random(found, user_range.users["user_key"].to_numpy(), items["item_key"].to_numpy(), seed)
        pairs = found["user"].to_numpy().astype(np.int64) * len(items) + found["item_index"].to_numpy()
        own = user_range.visits["user"].to_numpy().astype(np.int64) * len(items)
        own += index_in(user_range.visits["item_id"], items["item_id"])
        return user_range.visits.select(point).filter(found["split"].to_numpy()[np.searchsorted(pairs, own)] == 0)

    rows = rows.select(*VISIT_COLUMNS, "latitude", "longitude", F.xxhash64("item_id").alias("item_key"))
    return map_user_ranges(rows, size, drawn, "item_id string, latitude double, longitude double")
