"""Where each user is, and what each location thinks of each item."""

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from ra_ngcf.ingest.pairs import user_key

DAMPING = 5
SECONDS_A_DAY = 86_400


def item_frame(spark: SparkSession, items: pa.Table) -> DataFrame:
    """What visits are joined to. An item's index is its row."""
    columns = items.select(["item_id", "latitude", "longitude", "place_name", "regions"]).combine_chunks()
    frame = spark.createDataFrame(columns.append_column("item_index", pa.array(np.arange(len(items), dtype=np.int32))))
    return frame.withColumn("region", _widest()).drop("regions")


def histories(visits: DataFrame, items: DataFrame, users: DataFrame | None, views: tuple[str, ...]) -> DataFrame:
    """A row for each view and user, with their visits, their location and their home's coordinates.

    The location is the user's postal code, else the widest region around their coordinates, else the widest region
    that they visit most. Home is their own coordinates, else the middle of their visits in that region.
    """
    visit = F.struct(
        "item_index",
        F.col("count").cast("float").alias("count"),
        F.col("rating").cast("float").alias("rating"),
        (F.unix_seconds("timestamp") / SECONDS_A_DAY).cast("float").alias("day"),
    )
    by_region = (
        visits.join(F.broadcast(items), "item_id", "inner")
        .groupBy("user_id", "view", "region")
        .agg(
            F.collect_list(visit).alias("visits"),
            F.sum("count").alias("weight"),
            # Rounded to a metre, as the order of a sum shows in its last digits.
            F.struct(*(F.round(F.avg(axis), 5).alias(axis) for axis in ("latitude", "longitude"))).alias("point"),
            F.min("place_name").alias("place_name"),
        )
    )
    most_visited = F.min(
        F.when(F.col("region").isNotNull(), F.struct(-F.col("weight"), "region", "point", "place_name"))
    )
    found = by_region.groupBy("user_id", "view").agg(
        F.sort_array(F.flatten(F.collect_list("visits"))).alias("visits"), most_visited.alias("home")
    )
    location, point, name = F.col("home.region"), F.col("home.point"), F.col("home.place_name")
    if users is not None:
        own = F.struct(
            F.coalesce("postal_code", _widest()).alias("location"),
            F.when(F.col("latitude").isNotNull(), F.struct("latitude", "longitude")).alias("point"),
            "place_name",
        )
        listed = users.select("user_id", F.explode(F.array(*map(F.lit, views))).alias("view"), own.alias("own"))
        found = found.join(listed, ["user_id", "view"], "full")
        location, point = F.coalesce("own.location", location), F.coalesce("own.point", point)
        name = F.when(F.col("own.location").isNotNull(), F.col("own.place_name")).otherwise(name)
    all_visits = F.coalesce("visits", F.array())
    return found.select(
        "view",
        "user_id",
        user_key().alias("user_key"),
        location.alias("location_id"),
        point["latitude"].alias("latitude"),
        point["longitude"].alias("longitude"),
        name.alias("place_name"),
        F.size(all_visits).alias("size"),
        all_visits.alias("visits"),
    )


def crowded(histories: DataFrame, min_users: int) -> DataFrame:
    """The ids of the users whose location has at least this many (the distant-neighbors paper's density filter)."""
    located = histories.where(F.col("location_id").isNotNull() & (F.col("size") > 0))
    counted = located.withColumn("users", F.count("*").over(Window.partitionBy("location_id")))
    return counted.where(F.col("users") >= min_users).select("user_id")


def location_item_matrix(histories: DataFrame, items: DataFrame, mean_rating: float | None, users: int) -> DataFrame:
    """One view's Bayesian averages, only for the cells that have a rating.

    With ratings, (Σ ratings + 5·mean) / (n + 5). Without, the share of the location's users who visited the item,
    damped the same way toward the share of all `users` who did.
    """
    active = histories.where(F.col("size") > 0)
    visits = active.select("location_id", F.inline("visits"))
    if mean_rating is not None:
        visits = visits.where(F.col("rating").isNotNull())
    cells = visits.groupBy("item_index", "location_id").agg(
        F.count("*").alias("rating_count"), F.sum("rating").alias("sum")
    )
    if mean_rating is not None:
        average = (F.col("sum") + DAMPING * mean_rating) / (F.col("rating_count") + DAMPING)
    else:
        overall = F.sum("rating_count").over(Window.partitionBy("item_index")) / users
        residents = active.groupBy("location_id").agg(F.count("*").alias("residents"))
        cells = cells.withColumn("overall", overall).join(F.broadcast(residents), "location_id", "inner")
        average = (F.col("rating_count") + DAMPING * F.col("overall")) / (F.col("residents") + DAMPING)
    return (
        cells.where(F.col("location_id").isNotNull())
        .join(F.broadcast(items.select("item_index", "item_id")), "item_index", "inner")
        .select("location_id", "item_id", "item_index", "rating_count", average.alias("bayesian_average"))
    )


def _widest() -> Column:
    return F.element_at("regions", -1)
