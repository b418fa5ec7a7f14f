import json
import math

import h3
import numpy as np
import pandas as pd
import pyproj
import pytest
import shapely
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Polygons, Regions
from ra_ngcf.errors import UserError
from ra_ngcf.geography import polygons, regions
from ra_ngcf.lake.builds import View
from ra_ngcf.models.locations import Locations
from ra_ngcf.stages.build_graph import build_graph

GEOD = pyproj.Geod(ellps="WGS84")
SQUARES = {
    "00001": shapely.box(10, 50, 11, 51),
    "00002": shapely.box(11, 50, 12, 51),
    "00003": shapely.box(10.5, 50, 12, 50.2),
}


def points(spark, coordinates):
    rows = [(f"{n:05}", *map(float, point), None) for n, point in enumerate(coordinates)]
    return spark.createDataFrame(rows, "item_id string, latitude double, longitude double, postal_code string")


def cells(spark, coordinates, meters):
    return [own[0] for own in assigned(spark, coordinates, Regions(cell_meters=meters))]


def assigned(spark, coordinates, settings):
    return [
        row.regions
        for row in regions.assign(points(spark, coordinates), "item_id", settings, None).orderBy("item_id").collect()
    ]


def geojson(path, shapes, **extra):
    features = [
        {"type": "Feature", "properties": {"code": code}, "geometry": s.__geo_interface__} for code, s in shapes.items()
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", **extra, "features": features}, indent=1))
    return path


def joined(spark, path, coordinates, id="code"):
    settings = Regions(kind="zip", polygons=Polygons(path=str(path), id=id))
    shapes = polygons.read(spark, settings.polygons)
    frame = regions.assign(points(spark, coordinates), "item_id", settings, shapes)
    polygons.check_join(frame, "item_id", shapes, settings.polygons)
    return [row.regions[0] for row in frame.orderBy("item_id").collect()]


@pytest.mark.parametrize("start", [(0, 20), (65, 20), (-65, 179.8)])
@pytest.mark.parametrize("bearing", [0, 90])
def test_cells_are_500_metres_on_the_ground(spark, start, bearing):
    latitude, longitude = start
    path = [
        (latitude, GEOD.fwd(longitude, latitude, 90, step)[0])
        if bearing
        else (GEOD.fwd(longitude, latitude, 0, step)[1], longitude)
        for step in range(0, 50_000, 100)
    ]
    assert len(set(cells(spark, path, 500))) in (99, 100, 101, 102)


@settings(max_examples=8)
@example(90, 180, 500)
@example(-90, -180, 8000)
@given(st.floats(-90, 90), st.floats(-180, 180), st.sampled_from([10, 500, 8000]))
def test_points_in_one_cell_are_near_each_other_anywhere(spark, latitude, longitude, meters):
    random = np.random.default_rng(0)
    east, north, _ = GEOD.fwd(
        *np.full((300, 2), [longitude, latitude]).T, random.uniform(0, 360, 300), random.uniform(0, 5 * meters, 300)
    )
    *found, west_edge, east_edge = cells(
        spark, [*zip(north, east, strict=True), (latitude, -180), (latitude, 180)], meters
    )
    assert west_edge == east_edge
    first, second = np.nonzero(np.equal.outer(found, found))
    assert len(first) > 2 * len(found)
    assert GEOD.inv(east[first], north[first], east[second], north[second])[2].max() < 2 * meters


def everywhere(count):
    random = np.random.default_rng(0)
    return np.vstack([random.uniform([-90, -180], [90, 180], (count, 2)), random.normal([40.7, -74], 0.02, (count, 2))])


@pytest.mark.parametrize("count", [0, 1, 200])
def test_the_join_that_a_cluster_takes_gives_the_same_cells(spark, monkeypatch, count):
    places = points(spark, everywhere(100)).where(f"int(item_id) < {count}")
    expected = sorted(regions.assign(places, "item_id", Regions(), None).collect())
    monkeypatch.setattr(regions, "_can_send_an_index", lambda _: False)
    found = regions.assign(places, "item_id", Regions(), None)
    assert "RangeJoin" in found._jdf.queryExecution().executedPlan().toString()
    assert (sorted(found.collect()), len(expected)) == (expected, count)


def test_the_default_grid_is_sedonas_indexed_join_and_keeps_its_ids(spark):
    """The ids are worked out here as format 2 did."""
    coordinates = everywhere(500)
    plan = regions.assign(points(spark, coordinates), "item_id", Regions(), None)._jdf.queryExecution().executedPlan()
    assert "BroadcastIndexJoin" in plan.toString()
    assert "NestedLoop" not in plan.toString()

    def cell(latitude, longitude, meters):
        degree = 6_371_008.8 * math.pi / 180
        rows = math.ceil(180 * degree / meters)
        row = int((latitude + 90) * rows / 180)
        columns = max(round(360 * degree * math.cos(math.radians((row + 0.5) * 180 / rows - 90)) / meters), 1)
        return f"{meters}:{row}:{int((longitude + 180) / 360 * columns)}"

    expected = [[cell(*point, meters) for meters in (500, 2000, 8000)] for point in coordinates]
    assert assigned(spark, coordinates, Regions()) == expected
    assert all(map(all, assigned(spark, [(0, 0.0), (90, 180), (-90, -180), (45, 90)], Regions())))


def test_h3_cells_are_the_h3_librarys(spark):
    coordinates = everywhere(300)
    expected = [[h3.latlng_to_cell(*point, resolution) for resolution in (9, 7, 5)] for point in coordinates]
    assert assigned(spark, coordinates, Regions(kind="h3", resolutions=[5, 9, 7])) == expected


PLACES = [
    ("a", 40.6710, -73.9780),
    ("b", 40.7265, -73.9815),
    ("c", 40.7440, -74.0324),
    ("d", 55.95, -3.19),
    ("e", 1.01, -30.01),
]


@pytest.mark.parametrize("kind", ["grid", "h3"])
def test_regions_have_shapes_and_names_from_the_gazetteer(project, kind):
    project.write("items.csv", [("item_id", "lat", "lon"), *PLACES])
    project.write("visits.csv", [("user_id", "item_id"), *((item, item) for item, *_ in PLACES)])
    build_graph(project.configure(items={"path": "items.csv"}, regions={"kind": kind}).config())
    found = (
        project.table("item_region_edges")
        .merge(project.table("regions"), on=["region_id", "level"])
        .merge(project.table("items"), on="item_id")
    )
    assert len(found) == 3 * len(PLACES)
    assert shapely.contains_xy(shapely.from_wkb(found.geometry), found.longitude, found.latitude).all()
    names = found.query("level == 0").sort_values("item_id").name_x.tolist()
    assert names == [
        "Park Slope, Brooklyn",
        "East Village, New York City",
        "Hoboken, NJ",
        "Edinburgh, United Kingdom",
        None,
    ]


def test_the_items_own_locality_comes_first_and_names_the_locations(project):
    rows = [(*place, city) for place, city in zip(PLACES, ["Gotham", "Gotham", "Across", "", "Atlantis"], strict=True)]
    project.write("items.csv", [("item_id", "lat", "lon", "city"), *rows])
    project.write("visits.csv", [("user_id", "item_id"), *((item, item) for item, *_ in PLACES)])
    build = build_graph(project.configure(items={"path": "items.csv"}, regions={"cell_meters": 500}).config())
    expected = {"Park Slope, Gotham", "East Village, Gotham", "Across", "Edinburgh, United Kingdom", "Atlantis"}
    assert set(project.table("regions")["name"]) == expected
    assert set(Locations.gathered(View(build, "full"))["name"].to_pylist()) == expected


def test_real_zip_areas_agree_with_shapely(spark, data):
    features = [feature for file in (data / "zcta").iterdir() for feature in json.loads(file.read_text())["features"]]
    tree = shapely.STRtree([shapely.make_valid(shapely.geometry.shape(feature["geometry"])) for feature in features])
    items = pd.read_csv(data / "yelp" / "items.csv")
    item, area = tree.query(shapely.points(items.longitude, items.latitude), "intersects")
    expected = pd.Series([features[n]["properties"]["ZCTA5CE20"] for n in area]).groupby(item).min()
    found = joined(spark, data / "zcta", items[["latitude", "longitude"]].to_numpy(), id="ZCTA5CE20")
    assert {n: code for n, code in enumerate(found) if code} == expected.to_dict()
    assert len(expected) == 14_950


def test_borders_overlaps_twins_and_a_bow_tie(spark, tmp_path):
    bow_tie = shapely.Polygon([(20, 50), (22, 52), (22, 50), (20, 52)])
    path = geojson(tmp_path / "areas.geojson", SQUARES | {"00004": bow_tie})
    coordinates = [(50.5, 11), (50.1, 11.5), (50.5, 11.5), (50.5, 11.5), (51, 20.2), (51, 21.8), (10, 10)]
    assert joined(spark, path, coordinates) == ["00001", "00002", "00002", "00002", "00004", "00004", None]
    shapes = polygons.read(spark, Polygons(path=str(path), id="code"))
    plan = regions.inside(points(spark, coordinates), "item_id", shapes)._jdf.queryExecution().executedPlan().toString()
    assert "BroadcastIndexJoin" in plan
    assert "NestedLoop" not in plan


def projected():
    to_utm = pyproj.Transformer.from_crs(4326, 32632, always_xy=True)
    return {code: shapely.transform(shape, to_utm.transform, interleaved=False) for code, shape in SQUARES.items()}


def shapefile(path, shapes, prj):
    import shapefile

    with shapefile.Writer(path) as writer:
        writer.field("code", "C")
        for code, shape in shapes.items():
            writer.shape(shape)
            writer.record(code)
    if prj:
        path.with_suffix(".prj").write_text(pyproj.CRS(prj).to_wkt("WKT1_ESRI"))
    return path


def geoparquet(spark, path, shapes, crs):
    frame = spark.createDataFrame([(code, shape.wkt) for code, shape in shapes.items()], "code string, wkt string")
    frame = frame.select("code", F.expr("ST_GeomFromWKT(wkt)").alias("geometry")).coalesce(1)
    frame.write.format("geoparquet").option("geoparquet.crs", pyproj.CRS(crs).to_json()).save(str(path))
    return path


def test_every_format_in_degrees_or_projected(spark, tmp_path):
    named = {"crs": {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32632"}}}
    for path in (
        shapefile(tmp_path / "census.shp", SQUARES, 4269),
        shapefile(tmp_path / "utm.shp", projected(), 32632),
        geoparquet(spark, tmp_path / "degrees", SQUARES, 4326),
        geoparquet(spark, tmp_path / "utm", projected(), 32632),
        geojson(tmp_path / "utm.geojson", projected(), **named),
    ):
        assert joined(spark, path, [(50.5, 10.5), (50.5, 11.5)]) == ["00001", "00002"], path


def test_an_empty_join_is_never_silent(spark, tmp_path):
    path = geojson(tmp_path / "areas.geojson", SQUARES)
    for source, point, settings_, message in [
        (path, (10.5, 50.5), {}, "swapped"),
        (path, (1, 1), {}, "None of the 1 places"),
        (path, (50.5, 10.5), {"id": "zip"}, "one of: code"),
        (shapefile(tmp_path / "bare.shp", projected(), None), (50.5, 10.5), {}, "projected"),
    ]:
        with pytest.raises(UserError, match=message):
            joined(spark, source, [point], **settings_)


@pytest.mark.parametrize(
    ("system", "latitude", "longitude"), [(31370, 50.85, 4.35), (31467, 50.1, 8.7), (4230, 40.4, -3.7)]
)
def test_a_datum_is_shifted_as_pyproj_does(spark, tmp_path, system, latitude, longitude):
    """Belgian Lambert 72, Gauss-Krüger and ED50: each an area about 20 m across."""
    square = shapely.box(longitude - 1e-4, latitude - 1e-4, longitude + 1e-4, latitude + 1e-4)
    transformer = pyproj.Transformer.from_crs(4326, system, always_xy=True)
    shapes = {"00001": shapely.transform(square, transformer.transform, interleaved=False)}
    named = {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{system}"}}}
    for path in (shapefile(tmp_path / "a.shp", shapes, system), geojson(tmp_path / "b.geojson", shapes, **named)):
        assert joined(spark, path, [(latitude, longitude)]) == ["00001"], path


def test_codes_are_taken_for_us_zips_only_on_evidence(data):
    from ra_ngcf.geography import us_zips

    assert us_zips.centroids({"02210", "T8H1N1"})["name"].to_pylist() == ["Boston, MA"]
    assert not us_zips.are_us({"10115", "80331", "20095", "50667", "04109", "01067", "60311", "70173"}, False, {})
    assert [us_zips.are_us({"60614"}, False, points) for points in ({}, {(47, 8): 9}, {(41, -88): 9})] == [0, 0, 1]
    assert us_zips.are_us({"60614"}, True, {})
    codes = pd.read_csv(data / "movielens-100k/u.user", sep="|", header=None, dtype=str)[4]
    assert us_zips.are_us(set(codes[codes.str.isdecimal()][:30]), False, {})
