"""One location for each item and user, from its coordinates or else its postal code's."""

import pyarrow as pa
import zipcodes
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

US_SHARE = 0.75  # of the numeric codes; other countries' codes match a US ZIP by chance about 4 times in 10


def one_each(rows: DataFrame, key: str) -> DataFrame:
    """Of the rows with one key, the first with coordinates in a fixed order. (0, 0) is no coordinates."""
    located = F.coalesce((F.col("latitude") != 0) | (F.col("longitude") != 0), F.lit(False))
    located &= F.col("latitude").isNotNull() & F.col("longitude").isNotNull()
    point = F.min(F.when(located, F.struct("latitude", "longitude")))
    others = [
        F.min(name).alias(name) for name in ("postal_code", "name", "eligible") if name in set(rows.columns) - {key}
    ]
    return rows.groupBy(key).agg(point["latitude"].alias("latitude"), point["longitude"].alias("longitude"), *others)


def us_centroids(places: DataFrame) -> DataFrame:
    """The coordinates and names of the places' codes. Empty unless the codes look like US ZIPs."""
    codes = places.select("postal_code").where(F.col("postal_code").rlike(r"^\d{5}$")).distinct()
    wanted = set(codes.toArrow()["postal_code"].to_pylist())
    known = [entry for entry in zipcodes.list_all() if entry["zip_code"] in wanted] if wanted else []
    known = [entry for entry in known if float(entry["lat"] or 0)] if len(known) >= US_SHARE * len(wanted) else []
    table = {
        "postal_code": pa.array([entry["zip_code"] for entry in known], pa.string()),
        "latitude": pa.array([float(entry["lat"]) for entry in known], pa.float64()),
        "longitude": pa.array([float(entry["long"]) for entry in known], pa.float64()),
        "name": pa.array([f"{entry['city']}, {entry['state']}" for entry in known], pa.string()),
    }
    return places.sparkSession.createDataFrame(pa.table(table))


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
