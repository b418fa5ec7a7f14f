"""Gives each place its region at every level: a grid cell, a polygon, or its postal code."""

import math

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Regions
from ra_ngcf.core.earth import RADIUS_KM

METERS_PER_DEGREE = RADIUS_KM * 1000 * math.pi / 180


def assign(places: DataFrame, key: str, settings: Regions, polygons: DataFrame | None) -> DataFrame:
    """Adds `regions`: an id or a null for each level, finest first."""
    if settings.kind == "grid":
        return places.withColumn("regions", F.array(*(cell(size) for size in sorted(set(settings.cell_meters)))))
    if polygons is None:
        return places.withColumn("regions", F.array("postal_code"))
    code = F.coalesce("region_id", F.when(F.col("latitude").isNull(), F.col("postal_code")))
    return (
        places.join(inside(places, key, polygons), key, "left").withColumn("regions", F.array(code)).drop("region_id")
    )


def widest() -> Column:
    return F.element_at("regions", -1)


def cell(meters: int) -> Column:
    """`size:row:column`. Each row of cells has as many columns as fit round the globe there, so cells stay square."""
    rows = math.ceil(180 * METERS_PER_DEGREE / meters)
    row = F.least(F.floor((F.col("latitude") + 90) * rows / 180), F.lit(rows - 1))
    middle = (row + 0.5) * 180 / rows - 90
    columns = F.greatest(F.round(360 * METERS_PER_DEGREE * F.cos(F.radians(middle)) / meters), F.lit(1)).cast("long")
    column = F.floor((F.col("longitude") + 180) / 360 * columns) % columns
    return F.when(F.col("latitude").isNotNull(), F.concat_ws(":", F.lit(meters), row, column))


def inside(places: DataFrame, key: str, polygons: DataFrame, axes: str = "longitude, latitude") -> DataFrame:
    """Each point's polygon, by Sedona's indexed join. On a border or an overlap, the lowest id wins."""
    points = places.where(F.col("latitude").isNotNull()).select(key, F.expr(f"ST_Point({axes})").alias("point"))
    matches = points.join(F.broadcast(polygons), F.expr("ST_Intersects(shape, point)"), "inner")
    return matches.groupBy(key).agg(F.min("region_id").alias("region_id"))


def edges(items: pa.Table) -> pa.Table:
    """A row for each item and level where it has a region."""
    regions = items["regions"].combine_chunks()
    rows = compute.list_parent_indices(regions).to_numpy()
    levels = np.arange(len(rows)) - np.searchsorted(rows, rows)
    columns = {
        "item_id": items["item_id"].take(rows),
        "item_index": rows,
        "level": levels,
        "region_id": regions.flatten(),
    }
    return pa.table(columns).drop_null()
