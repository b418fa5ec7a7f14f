"""Gives each place its region at every level: the polygon or the H3 cell that holds it, or its postal code."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Regions
from ra_ngcf.core.earth import RADIUS_KM

METERS_PER_DEGREE = RADIUS_KM * 1000 * math.pi / 180
ROUNDING_DEGREES = 1e-10  # that cells overlap by in the join, so that no point slips between them


def assign(places: DataFrame, key: str, settings: Regions, polygons: DataFrame | None) -> DataFrame:
    """Adds `regions`: an id or a null for each level, finest first. `places` is read more than once."""
    if settings.kind == "h3":
        return places.withColumn("regions", F.array(*map(h3_cell, settings.sizes)))
    if settings.kind == "grid":
        polygons = _cells_around(places, settings.sizes)
    if polygons is None:
        return places.withColumn("regions", F.array("postal_code"))
    by_level = [F.get("regions", level) for level in range(settings.levels)]
    if settings.kind == "zip":
        by_level = [F.coalesce(by_level[0], F.when(F.col("latitude").isNull(), F.col("postal_code")))]
    return places.join(inside(places, key, polygons, settings.levels), key, "left").withColumn(
        "regions", F.array(by_level)
    )


def widest() -> Column:
    return F.element_at("regions", -1)


def inside(
    places: DataFrame, key: str, polygons: DataFrame, levels: int = 1, axes: str = "longitude, latitude"
) -> DataFrame:
    """Each point's polygon at each `level`, by Sedona's indexed join. On a border or an overlap, the lowest id wins."""
    east, north = axes.split(", ")
    point = F.expr(f"ST_Point(if({east} = 180, -180D, {east}), {north})")
    points = places.where(F.col("latitude").isNotNull()).select(key, point.alias("point"))
    polygons = F.broadcast(polygons) if _can_send_an_index(polygons.sparkSession) else polygons
    matches = points.join(polygons, F.expr("ST_Intersects(shape, point)"), "inner")
    lowest = (F.min(F.when(F.col("level") == level, F.col("region_id"))) for level in range(levels))
    return matches.groupBy(key).agg(F.array(*lowest).alias("regions"))


def _can_send_an_index(spark: Any) -> bool:
    """Sedona's index is serialised through private parts of Spark's own JTS, so one class loader must have both.

    That is not so where the JAR came by `spark.jars`, as on executors. There the join is partitioned, and each task
    builds its own index.
    """
    index_serde = "org/locationtech/jts/index/strtree/IndexSerde.class"
    return spark.sparkContext.master.partition("[")[0] == "local" and bool(
        spark._jvm.ClassLoader.getSystemResource(index_serde)
    )


def cell(meters: int) -> Column:
    """`size:row:column` of the cell that a point falls in, by arithmetic. It says which polygons are worth making."""
    size = F.lit(meters)
    row = F.least(F.floor((F.col("latitude") + 90) * _rows(size) / 180), _rows(size) - 1)
    column = F.floor((F.col("longitude") + 180) / 360 * _columns(size, row)) % _columns(size, row)
    return F.when(F.col("latitude").isNotNull(), F.concat_ws(":", size, row, column))


def h3_cell(resolution: int) -> Column:
    cells = F.expr(f"ST_H3CellIDs(ST_Point(longitude, latitude), {resolution}, false)")
    return F.when(F.col("latitude").isNotNull(), F.lower(F.hex(cells[0])))


def shapes(ids: DataFrame, settings: Regions, polygons: DataFrame | None) -> DataFrame:
    """`region_id` and `geometry` as WKB, of those of the ids that have one."""
    if settings.kind == "grid":
        found = ids.withColumn("shape", _cell_shape(0))
    elif settings.kind == "h3":
        found = ids.withColumn("shape", F.expr("ST_H3ToGeom(array(cast(conv(region_id, 16, 10) as long)))[0]"))
    else:
        assert polygons is not None
        found = (
            polygons.join(ids, "region_id", "left_semi").groupBy("region_id").agg(F.expr("ST_Union_Aggr(shape) shape"))
        )
    return found.select("region_id", F.expr("ST_AsBinary(shape)").alias("geometry"))


def _cells_around(places: DataFrame, sizes: list[int]) -> DataFrame:
    ids = places.select(F.posexplode(F.array(*map(cell, sizes))).alias("level", "region_id")).dropna().distinct()
    return ids.withColumn("shape", _cell_shape(ROUNDING_DEGREES))


def _cell_shape(margin: float) -> Column:
    size, row, column = (F.split("region_id", ":")[part].cast("long") for part in range(3))
    west, east = ((column + step) * 360 / _columns(size, row) - 180 for step in (0, 1))
    south, north = ((row + step) * 180 / _rows(size) - 90 for step in (0, 1))
    return F.call_function("ST_PolygonFromEnvelope", west - margin, south - margin, east + margin, north + margin)


def _rows(meters: Column) -> Column:
    return F.ceil(180 * METERS_PER_DEGREE / meters)


def _columns(meters: Column, row: Column) -> Column:
    """As many as fit round the globe there, so that cells stay square."""
    middle = (row + 0.5) * 180 / _rows(meters) - 90
    return F.greatest(F.round(360 * METERS_PER_DEGREE * F.cos(F.radians(middle)) / meters), F.lit(1)).cast("long")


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
