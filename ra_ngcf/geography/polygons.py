"""Reads areas through Sedona, as valid shapes in longitude and latitude."""

import json
import re
from functools import partial

import pyarrow as pa
import pyproj
import shapely
from pyarrow import parquet
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Polygons
from ra_ngcf.errors import UserError
from ra_ngcf.geography.regions import inside
from ra_ngcf.ingest import files, values
from ra_ngcf.lake import storage
from ra_ngcf.spark.frames import mapped

FORMATS = {
    ".geojson": "geojson",
    ".json": "geojson",
    ".shp": "shapefile",
    ".parquet": "geoparquet",
    ".geoparquet": "geoparquet",
}
WGS84 = "OGC:CRS84"


def read(spark: SparkSession, settings: Polygons, country: str | None = None) -> DataFrame:
    """`region_id`, `shape` and `level`."""
    found = [(FORMATS.get("." + file.location.rpartition(".")[2].lower()), file) for file in files.find(settings.path)]
    groups: dict[tuple[str, str | None], list[files.File]] = {}
    for kind, file in found:
        if kind:
            groups.setdefault((kind, _system(kind, file)), []).append(file)
    if not groups:
        raise UserError(f"{settings.path} holds no polygons: expected {', '.join(FORMATS)}. Unpack a zip first.")
    first, *others = (_shapes(spark, *group, members, settings) for group, members in groups.items())
    for other in others:
        first = first.union(other)
    return first.withColumns({"region_id": values.postal_code(F.col("region_id"), country), "level": F.lit(0)}).dropna()


def check_join(places: DataFrame, key: str, polygons: DataFrame, settings: Polygons) -> None:
    """Refuse polygons that hold none of the points, and name the likely cause."""
    located = places.where(F.col("latitude").isNotNull())
    points, held = located.agg(F.count("*"), F.count(F.get("regions", 0))).collect()[0]
    if held * 2 >= points:
        return
    if inside(located, key, polygons, axes="latitude, longitude").count() > 2 * held:
        raise UserError(
            f"Latitude and longitude look swapped: the points match {settings.path} only the other way round."
        )
    if held:
        return
    if polygons.where("ST_XMax(shape) > 360 OR ST_XMin(shape) < -360 OR abs(ST_YMax(shape)) > 90").head():
        raise UserError(
            f"{settings.path} is in a projected coordinate system that it does not name. "
            "Keep its .prj file beside it, or save it in EPSG:4326."
        )
    raise UserError(f"None of the {points:,} places with coordinates lies in a polygon of {settings.path}.")


def _shapes(
    spark: SparkSession, kind: str, system: str | None, found: list[files.File], settings: Polygons
) -> DataFrame:
    frame = spark.read.format(kind).option("multiLine", "true").load([storage.for_spark(f.location) for f in found])
    if "features" in frame.columns:
        frame = frame.select(F.inline("features"))
    shape = next((field.name for field in frame.schema if field.dataType.typeName().startswith("geometry")), None)
    attributes = frame.select("properties.*") if "properties" in frame.columns else frame
    if not shape or settings.id.lower() not in map(str.lower, attributes.columns):
        raise UserError(
            f"{found[0].location} has no shapes with the attribute {settings.id}. "
            f"Set regions.polygons.id to one of: {', '.join(attributes.columns)}."
        )
    code = F.col("properties")[settings.id] if "properties" in frame.columns else frame[settings.id]
    geometry = F.col(shape)
    if system and _needs_transform(system, found[0]):
        transformed = mapped(F.call_function("ST_AsBinary", geometry), partial(_in_degrees, system=system), "binary")
        geometry = F.call_function("ST_GeomFromWKB", transformed)
    return frame.select(
        code.cast("string").alias("region_id"),
        F.call_function("ST_SetSRID", F.call_function("ST_MakeValid", geometry), F.lit(0)).alias("shape"),
    )


def _needs_transform(system: str, file: files.File) -> bool:
    try:
        return not pyproj.CRS(system).equals(WGS84, ignore_axis_order=True)
    except pyproj.exceptions.CRSError:
        raise UserError(f"{file} names an unknown coordinate system, {system[:80]}. Save it in EPSG:4326.") from None


def _in_degrees(shapes: pa.Array, system: str) -> pa.Array:
    """WKB in, WKB out. Sedona's own transform fetches definitions from the internet, and shifts some datums wrongly."""
    pyproj.network.set_network_enabled(False)
    transformer = pyproj.Transformer.from_crs(system, WGS84, always_xy=True)
    parsed = shapely.from_wkb(shapes.to_numpy(zero_copy_only=False))
    return pa.array(shapely.to_wkb(shapely.transform(parsed, transformer.transform, interleaved=False)), pa.binary())


def _system(kind: str, file: files.File) -> str | None:
    """The coordinate system that a file names. Sedona's readers leave coordinates as they are, and say nothing."""
    if kind == "shapefile":
        beside = files.find(file.location[:-3] + "*")
        own = [prj for prj in beside if prj.location.lower() == f"{file.location[:-3]}prj".lower()]
        return own[0].head(2**16).decode("latin-1") if own else None
    if kind == "geojson":
        named = re.search(rb'"crs"[^}]*EPSG:+(\d+)', file.head(4096))
        return f"EPSG:{named[1].decode()}" if named else None
    with file.open() as stream:
        geo = (parquet.read_metadata(stream).metadata or {}).get(b"geo")
    if not geo:
        raise UserError(f"{file.location} is Parquet, but not GeoParquet.")
    about = json.loads(geo)
    crs = about["columns"][about["primary_column"]].get("crs")
    return json.dumps(crs) if crs else None
