"""Rows → one edge for each user and item, in one split."""

import math
from collections.abc import Callable

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from ra_ngcf.config import Filter, Split
from ra_ngcf.errors import UserError
from ra_ngcf.ingest.clean import Tally
from ra_ngcf.lake.schemas import FULL, SPLITS, TRAIN

SHARES = (0.8, 0.9)
COLD_PAIRS = 5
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
    pairs, before = rows.select("user_id", "item_id").distinct().localCheckpoint(), None
    while (size := pairs.count()) != before:
        items = pairs.groupBy("item_id").count().where(F.col("count") >= settings.min_item_users)
        pairs = pairs.join(F.broadcast(items), "item_id", "left_semi")
        pairs = pairs.withColumn("items", F.count("*").over(Window.partitionBy("user_id")))
        pairs, before = pairs.where(F.col("items") >= settings.min_user_items).drop("items").localCheckpoint(), size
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
    cuts = [int(moments[int(share * len(moments))]) for share in SHARES]
    return cuts if cuts[0] > moments[0] else []


def by_time(rows: DataFrame, cuts: list[int]) -> DataFrame:
    moment = F.unix_micros("timestamp")
    return rows.withColumn("split", F.when(moment >= cuts[1], 2).when(moment >= cuts[0], 1).otherwise(0))


def collapse(rows: DataFrame) -> DataFrame:
    """A pair takes its earliest split. Its `holdout_` values come from that split's rows alone."""
    count, rating, timestamp = F.coalesce("count", F.lit(1.0)), F.col("rating"), F.col("timestamp")

    def earliest(aggregate: Callable[[Column], Column], value: Column) -> Column:
        within = [aggregate(F.when(F.col("split") == rank, value)) for rank in (0, 1)]
        return F.when(F.min("split") == 0, within[0]).when(F.min("split") == 1, within[1]).otherwise(aggregate(value))

    return rows.groupBy("user_id", "item_id").agg(
        _named(F.min("split")).alias("split"),
        F.count("*").alias("rows"),
        F.sum(count).alias("count"),
        F.avg(rating).alias("rating"),
        F.max(timestamp).alias("timestamp"),
        earliest(F.sum, count).alias("holdout_count"),
        earliest(F.avg, rating).alias("holdout_rating"),
        earliest(F.max, timestamp).alias("holdout_timestamp"),
    )


def at_random(pairs: DataFrame, seed: int) -> DataFrame:
    """8:1:1 within each user. Remainders fall by chance, and a user's first pair is always for training."""
    user = Window.partitionBy("user_id")
    position = F.row_number().over(user.orderBy(F.xxhash64("user_id", "item_id", F.lit(seed)), "item_id")) - 1
    share = (position + _chance(seed, "user_id")) / F.count("*").over(user)
    rank = F.when((position == 0) | (share < SHARES[0]), 0).when(share < SHARES[1], 1).otherwise(2)
    return pairs.withColumn("split", _named(rank))


def sparser(pairs: DataFrame, settings: Split, seed: int) -> DataFrame:
    """Less the train pairs that an experiment takes away."""
    held_out, chance = F.col("split") != TRAIN, _chance(seed, "item_id", "user_id")
    if settings.drop_train_share:
        pairs = pairs.where(held_out | (chance >= settings.drop_train_share))
    if settings.cold_user_share:
        pairs = pairs.withColumn(
            "at", F.row_number().over(Window.partitionBy("user_id", "split").orderBy(chance, "item_id"))
        )
        pairs = pairs.where(held_out | (F.col("at") <= COLD_PAIRS) | (user_key() >= settings.cold_user_share * 2**63))
    return pairs.drop("at")


def user_key() -> Column:
    """A hash of the id, from 0 to 2^63. It orders users at random, so a range of keys is a fair sample."""
    return F.shiftrightunsigned(F.xxhash64("user_id"), 1)


def views(pairs: DataFrame, names: tuple[str, ...]) -> DataFrame:
    """The pairs as each view knows them: `full` has them all, and `holdout` only what the train rows say."""
    is_full = F.col("view") == FULL
    return (
        pairs.withColumn("view", F.explode(F.array(*map(F.lit, names))))
        .where(is_full | (F.col("split") == TRAIN))
        .select(
            "view",
            "user_id",
            "item_id",
            *(
                F.when(is_full, F.col(c)).otherwise(F.col(f"holdout_{c}")).alias(c)
                for c in ("count", "rating", "timestamp")
            ),
        )
    )


def liked_from(lowest: float | None, highest: float | None) -> float | None:
    """Just above the middle of the scale: 4 of 1 to 5 stars, 3 of 0.5 to 5, and 1 of 0 and 1.

    A scale starts at 1 or below, even where a file holds only the good ratings.
    """
    if lowest is None or highest is None:
        return None
    return min(lowest, 1) + (highest - min(lowest, 1)) * 0.501


def _named(rank: Column) -> Column:
    return F.get(F.array(*map(F.lit, SPLITS)), rank)


def _chance(seed: int, *columns: str) -> Column:
    return F.pmod(F.xxhash64(*columns, F.lit(seed)), F.lit(2**20)) / 2**20
