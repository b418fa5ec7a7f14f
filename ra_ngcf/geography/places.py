"""One location for each item and user, from its coordinates or else its postal code's."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from ra_ngcf.ingest.clean import FACET

AXES = ("latitude", "longitude")


def is_located() -> Column:
    """(0, 0) is no coordinates."""
    latitude, longitude = map(F.col, AXES)
    return latitude.isNotNull() & longitude.isNotNull() & ((latitude != 0) | (longitude != 0))


def one_each(rows: DataFrame, key: str) -> DataFrame:
    """Of the rows with one key: the point nearest to their median, and their commonest name and postal code.

    A stray row therefore decides nothing. Ties go to the lowest point or code, and to the longest name.
    """
    facets = [name for name in rows.columns if name.startswith(FACET)]
    described = ("postal_code", "name", "locality", "attributes", *facets)
    others = [name for name in described if name in rows.columns and name != key]
    rows = rows.select(key, *(F.when(is_located(), F.col(axis)).alias(axis) for axis in AXES), *others)
    weight = F.lit(1)
    if not others:  # the visits: many rows, and mostly few points
        rows, weight = rows.groupBy(key, *AXES).count(), F.col("count")
    north, east = (F.abs(F.col(axis) - F.percentile(axis, 0.5, weight).over(Window.partitionBy(key))) for axis in AXES)
    rows = rows.withColumn("offset", F.round(north + east, 9))
    point = F.min(F.when(is_located(), F.struct("offset", *AXES)))
    name = F.when(F.col("name").isNotNull(), F.struct(-F.length("name"), "name"))
    chosen = {
        "postal_code": F.mode("postal_code", deterministic=True),
        "name": F.mode(name, deterministic=True)["name"],
        "attributes": F.mode("attributes", deterministic=True),
        "locality": F.mode("locality", deterministic=True),
    } | {facet: F.min(facet) for facet in facets}  # a condition must hold of every row
    return rows.groupBy(key).agg(*(point[axis].alias(axis) for axis in AXES), *(chosen[c].alias(c) for c in others))


def with_centroids(places: DataFrame, centroids: DataFrame | None) -> DataFrame:
    """Places with no coordinates take their code's. `place_name` is the code's name."""
    if centroids is None:
        return places.withColumn("place_name", F.lit(None).cast("string"))
    centre = centroids.select("postal_code", F.struct("latitude", "longitude", "name").alias("centre"))

    def filled(axis: str) -> Column:
        return F.coalesce(axis, f"centre.{axis}")

    return (
        places.join(F.broadcast(centre), "postal_code", "left")
        .withColumns(
            {"latitude": filled("latitude"), "longitude": filled("longitude"), "place_name": F.col("centre.name")}
        )
        .drop("centre")
    )
