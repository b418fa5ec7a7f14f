"""Gives the items and the users of the inputs their coordinates and their regions."""

from dataclasses import dataclass, field
from functools import partial, reduce

import pyarrow as pa
from pyarrow import compute
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf.config.facets import condition_facet
from ra_ngcf.config.settings import Config, Regions
from ra_ngcf.data.histories import is_private
from ra_ngcf.errors import UserError
from ra_ngcf.geography import names, places, polygons, regions, us_zips
from ra_ngcf.ingest.clean import facet_columns
from ra_ngcf.ingest.inputs import Inputs, persisted
from ra_ngcf.lake.records import Tally

UNPLACED = (
    "not placed, as nothing shows them to be US ZIP codes. If they are, set regions.country: US. "
    "For another country, give its codes' coordinates under postal_codes"
)


@dataclass(frozen=True)
class Placer:
    inputs: Inputs
    settings: Regions
    shapes: DataFrame | None
    config: Config
    notes: dict[str, str] = field(default_factory=dict)  # for the summary

    @classmethod
    def of(cls, spark: SparkSession, inputs: Inputs, settings: Regions, config: Config) -> Placer:
        _check_zip_regions(settings, inputs.tallies)
        shapes = None
        if settings.polygons:
            shapes = persisted(polygons.read(spark, settings.polygons, settings.country), inputs.held)
        return cls(inputs, settings, shapes, config)

    def items(self, visits: DataFrame, points: DataFrame | None = None) -> pa.Table:
        """Listed and visited items, by id, with their `regions`, and a column for each facet under its own name.

        The item file's coordinates come first, and then those of `points`, which are the visits by default.
        """
        user, nothing = F.xxhash64("user_id"), F.lit(None)
        users = F.when(F.min(user) == F.max(user), 1).otherwise(2)  # one or more, which is quicker than counting
        private = is_private(users, F.sum(F.coalesce("count", F.lit(1)) * F.col("strength")))
        items = visits.groupBy("item_id").agg(private.alias("private"))
        if "items" in self.inputs.rows:
            listed = places.one_each(self.inputs.rows["items"].used, "item_id").withColumn("listed", F.lit(True))
            items = listed.join(items, "item_id", "full")
        else:
            kinds = {"latitude": "double", "longitude": "double", "postal_code": "string", "name": "string"}
            kinds |= {"locality": "string", "attributes": "string", "listed": "boolean"}
            items = items.withColumns({name: nothing.cast(kind) for name, kind in kinds.items()})
        if self.inputs.visits_have_points:
            visited = places.one_each((visits if points is None else points).select("item_id", *places.AXES), "item_id")
            items = items.join(visited.toDF("item_id", "visit_latitude", "visit_longitude"), "item_id", "left")
            items = items.withColumns({axis: F.coalesce(axis, f"visit_{axis}") for axis in places.AXES})
        items = self._placed(items.fillna(False, ["listed", "private"]), "item_id", ["items"], self.settings)
        items = items.withColumns({"location_id": regions.widest(), "item_key": F.xxhash64("item_id")})
        found = items.toArrow().sort_by("item_id")
        found = found.rename_columns(dict(zip(facet_columns(self.config.facets), self.config.facets, strict=True)))
        # A condition on the item file cannot be true of an item that is not in it.
        sql = self.config.scoring.eligible
        eligible = compute.equal(found[condition_facet(sql)], "true") if sql else pa.repeat(True, len(found))
        return found.append_column("eligible", eligible.fill_null(False))

    def regions(self, items: pa.Table) -> pa.Table:
        """The rows of that table, for what `items` returned."""
        edges, shapes = regions.edges(items), None
        if len(edges) and (self.settings.kind != "zip" or self.shapes is not None):
            ids = self.inputs.visits.sparkSession.createDataFrame(pa.table({"region_id": edges["region_id"].unique()}))
            shapes = regions.shapes(ids, self.settings, self.shapes).toArrow()
        return names.described(edges, items, shapes)

    def users(self) -> DataFrame | None:
        if not (files := self.inputs.user_files):
            return None
        listed = reduce(DataFrame.union, (self.inputs.rows[name].used.drop("timestamp") for name in files))
        widest = self.settings.model_copy(
            update=dict.fromkeys(("cell_meters", "resolutions"), self.settings.sizes[-1:])
        )
        users = self._placed(places.one_each(listed, "user_id"), "user_id", files, widest)
        location = F.coalesce("postal_code", regions.widest()).alias("location_id")
        return users.select("user_id", location, "latitude", "longitude", "place_name")

    def _placed(self, frame: DataFrame, key: str, sources: list[str], settings: Regions) -> DataFrame:
        """Given coordinates win over a postal code; with none, the code is its own `zip` region."""
        assign = partial(regions.assign, key=key, settings=settings, polygons=self.shapes)
        centroids = self._centroids(key, [name for name in sources if name in self.inputs.rows])
        if settings.kind == "zip":
            frame = persisted(assign(frame), self.inputs.held)
            if self.shapes is not None and settings.polygons:
                polygons.check_join(frame, key, self.shapes, settings.polygons)
            return places.with_centroids(frame, centroids)
        frame = places.with_centroids(frame, centroids)
        if centroids is None and not any(tally.present.get("latitude") for tally in self.inputs.tallies.values()):
            return frame.withColumn("regions", F.array(F.lit(None).cast("string")))
        return assign(persisted(frame, self.inputs.held))

    def _centroids(self, key: str, sources: list[str]) -> DataFrame | None:
        """Of the postal codes of some sources, where those can be placed."""
        coded = [
            self.inputs.rows[name].used for name in sources if self.inputs.tallies[name].present.get("postal_code")
        ]
        if not coded:
            return None
        if "postal_codes" in self.inputs.rows:
            return places.one_each(self.inputs.rows["postal_codes"].used, "postal_code")
        rows = reduce(DataFrame.union, (rows.drop("timestamp") for rows in coded))
        found = rows.groupBy("postal_code").agg(F.max("zip_plus_4"), F.every(places.is_located())).dropna().collect()
        codes = {code for code, _, _ in found if len(code) == 5 and code.isdecimal()}
        country, has_plus_4 = self.settings.country, any(plus_4 for _, plus_4, _ in found)
        is_us = country == "US" if country else us_zips.are_us(codes, has_plus_4, self._given_points())
        if not all(located for _, _, located in found):
            note = f"not placed: give the coordinates of {country}'s codes under postal_codes" if country else UNPLACED
            note = "read as US ZIP codes; for another country, set regions.country and postal_codes" if is_us else note
            self.notes[f"{key.removesuffix('_id')}s' postal codes"] = note
        return rows.sparkSession.createDataFrame(us_zips.centroids(codes)) if is_us else None

    def _given_points(self) -> dict[us_zips.Square, int]:
        """How many coordinates of all the sources lie in each square."""
        located = [
            self.inputs.rows[name].used for name, tally in self.inputs.tallies.items() if tally.present.get("latitude")
        ]
        squares = [rows.where(places.is_located()).select(*map(F.floor, places.AXES)) for rows in located]
        counts = reduce(DataFrame.union, squares).toDF(*places.AXES).groupBy(*places.AXES).count() if squares else None
        return {(north, east): points for north, east, points in counts.collect()} if counts else {}


def _check_zip_regions(settings: Regions, tallies: dict[str, Tally]) -> None:
    usable = ["postal_code", "latitude"] if settings.polygons else ["postal_code"]
    if settings.kind == "zip" and not any(tally.present.get(column) for tally in tallies.values() for column in usable):
        raise UserError("regions.kind is zip, which needs a postal_code column, or coordinates and regions.polygons.")
