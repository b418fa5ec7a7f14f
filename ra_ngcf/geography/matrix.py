"""What each location thinks of each item."""

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

DAMPING = 5


def location_item_matrix(histories: DataFrame, items: DataFrame, mean_rating: float | None, users: int) -> DataFrame:
    """One view's Bayesian averages, only for the cells that have a rating.

    With ratings, (Σ ratings + 5·mean) / (n + 5). Without, the share of the location's users who visited the item,
    damped the same way toward the share of all `users` who did.
    """
    active = histories.where(F.col("size") > 0)
    visits = active.select("location_id", F.inline("visits"))
    visits = visits.where(F.col("count") > 0 if mean_rating is None else F.col("rating").isNotNull())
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
