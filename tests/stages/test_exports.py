"""Exports as shops and apps really write them, through the commands."""

import gzip
import uuid
import zipfile
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake
from pyarrow import parquet

from ra_ngcf.api import Recommender
from ra_ngcf.errors import explain
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.records import Build, ItemModels
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.stages.build_graph import build_graph
from tests.models.fits import fitted
from tests.projects import FIRST, SECOND, command

HEADER = ("user_id", "item_id", "timestamp")
VISITS = [(user, 100 + (user + n) % 6, f"2024-03-{3 * user + n:02} 12:30") for user in range(1, 7) for n in range(3)]


def built(project, *settings):
    """What `build-graph` prints."""
    result = project.command("build-graph", *(word for setting in settings for word in ("--set", setting)))
    assert result.exit_code == 0, result.stderr
    return result.stdout


def edges(project, column="count"):
    return project.table("user_item_edges").set_index(["user_id", "item_id"])[column].to_dict()


def likes(project, view="full"):
    view = View(project.catalog.latest(Build), view)
    histories = view.histories()
    users, items = histories.liked.nonzero()
    return set(zip(histories.column("user_id")[users], view.items["item_id"].take(items).to_pylist(), strict=True))


def pairs(rows):
    return {(str(row[0]), str(row[1])) for row in rows}


@pytest.fixture
def daily(project):
    (project.folder / "visits").mkdir()
    return project.configure(interactions={"path": "visits"})


def test_float_ids_are_the_whole_numbers_in_every_source_and_look_up(daily):
    daily.write("visits/1.csv", [HEADER, *VISITS[:8], ("007", "1.50", "2024-03-01 10:00")])
    daily.write("visits/2.csv", [HEADER, *((float(user), float(item), time) for user, item, time in VISITS[8:])])
    daily.write("items.csv", [("item_id", "name"), *((float(item), f"Item {item}") for item in range(100, 106))])
    daily.configure(interactions={"path": "visits"}, items={"path": "items.csv"}, train={"max_epochs": 1})
    assert daily.command("run").exit_code == 0
    assert set(edges(daily)) == pairs(VISITS) | {("007", "1.50")}
    recommender = Recommender(daily.file)
    assert recommender.latest("3.0") == recommender.latest(3.0) == recommender.latest(3)
    assert {each.name for each in recommender.rank("3.0", visited=["100.0"])} == {"Item 101", "Item 102", None}


LONG, ID = 12345678901234567890, uuid.UUID(int=2**127 + 5)


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([pa.array([Decimal(LONG)], pa.decimal128(38, 10))], {str(LONG)}),
        ([pa.array([ID.bytes], pa.uuid()), pa.array([ID.bytes], pa.binary(16)), pa.array([ID.bytes])], {str(ID)}),
        ([pa.array([12345678901, 7]), pa.array([12345678901.0, np.nan, 8.0])], {"12345678901", "7", "8"}),
    ],
    ids=["decimal", "uuid", "mixed"],
)
def test_typed_ids_are_as_people_write_them(daily, columns, expected):
    for number, ids in enumerate(columns):
        parquet.write_table(
            pa.table({"user_id": ids, "item_id": ["a"] * len(ids)}), daily.folder / f"visits/{number}.pq"
        )
    built(daily)
    assert {user for user, _ in edges(daily)} == expected


def test_a_delta_tables_ids_too_and_ids_that_have_lost_digits_are_refused(daily):
    ids = {"user_id": pa.array([Decimal(LONG)], pa.decimal128(38, 10)), "item_id": [ID.bytes]}
    write_deltalake(daily.folder / "delta", pa.table(ids))
    built(daily, "interactions.path=delta")
    assert set(edges(daily)) == {(str(LONG), str(ID))}
    parquet.write_table(pa.table({"customer": [1.0, 2.0**60], "item_id": ["a", "b"]}), daily.folder / "visits/a.pq")
    with pytest.raises(Exception) as failure:
        build_graph(daily.config())
    assert "customer of" in explain(failure.value)
    assert "above 2^53" in explain(failure.value)
    daily.write("rounded.csv", [HEADER, *(("1.23457E+17", *row[1:]) for row in VISITS)])
    assert "scientific notation" in daily.command("build-graph", "--set", "interactions.path=rounded.csv").stderr


def test_guests_are_counted_and_a_return_cancels_its_purchase(project):
    guests = [("", *row[1:], 1) for row in VISITS[:7]]
    returns = [(1, 101, "2024-04-01 10:00", -2), (1, 102, "2024-04-01 10:00", -1), (1, 103, "2023-01-01 10:00", -2)]
    project.configure().write("visits.csv", [(*HEADER, "count"), *((*row, 2) for row in VISITS), *guests, *returns])
    assert "7 of guests + 0 rejected" in built(project)
    assert likes(project) == pairs(VISITS) - {("1", "101")}
    assert [edges(project)["1", item] for item in ("101", "102", "103")] == [0, 1, 2]


def test_no_single_row_sets_now(copy, published):

    copy.write("visits.csv", [("user-1", "shop-1", "2099-01-01"), ("user-2", "shop-2", "2026-12-01")], "a")
    assert "1 × timestamp is more than a week in the future" in built(copy)
    assert copy.table("rejected_rows").raw.tolist() == ["user-1,shop-1,2099-01-01"]
    builds = [project.catalog.latest(Build) for project in (published, copy)]
    before, after = (fitted(build, ItemStatistics).trend for build in builds)
    np.testing.assert_allclose(after[before > 0].mean(), before[before > 0].mean(), rtol=0.02)


def test_a_day_that_is_there_twice_counts_once(daily):
    dated = [(9, 100, "2024-03-01")] * 2  # two coffees, on a day with no time
    daily.write("visits/1.csv", [HEADER, *VISITS[:9]])
    for name in ("2.csv", "2 (1).csv"):
        daily.write(f"visits/{name}", [HEADER, *VISITS[9:], *dated])
    daily.write("visits/overlap.csv", [HEADER, *VISITS[5:12], VISITS[5], *dated])
    summary = built(daily)
    assert edges(daily) == dict.fromkeys(pairs(VISITS), 1) | {("9", "100"): 2}
    assert "2 (1).csv (a duplicate" in summary
    assert "10 rows repeat another" in summary


def test_the_latest_rating_decides(project):
    again = [(7, 101, "2024-03-05", 1), (7, 101, "2023-01-05", 5), (7, 101, "2023-02-05", 5)]
    project.configure().write("visits.csv", [(*HEADER, "rating"), *((*row, 5) for row in VISITS), *again])
    built(project)
    assert edges(project, "rating")["7", "101"] == 1
    assert likes(project) == pairs(VISITS)


@pytest.mark.parametrize(
    ("usual", "rare", "liked", "share"), [("", -1, "usual", "0.5%"), ("", 1, "usual", "0.5%"), (0, 1, "rare", "99.5%")]
)
def test_rare_ratings_do_not_shift_the_scale(project, usual, rare, liked, share):
    rows = {"usual": [(n // 20, n % 20, usual) for n in range(398)], "rare": [(0, "a", rare), (1, "a", rare)]}
    project.configure().write("visits.csv", [("user_id", "item_id", "rating"), *rows["usual"], *rows["rare"]])
    summary = built(project)
    assert likes(project) == pairs(rows[liked])
    assert f"{share} of the pairs are disliked" in summary


def test_kinds_of_event(project):
    kinds = ["view", "purchase", "remove_from_cart"] * 6
    rows = [(*row, kind) for row, kind in zip(VISITS, kinds, strict=True)]
    project.configure().write("visits.csv", [(*HEADER, "event_type"), *rows])
    assert "6 remove_from_cart as dislikes; 6 view at strength 0.2" in built(project)
    assert likes(project) == pairs(row for row in rows if row[3] != "remove_from_cart")
    project.file.unlink()
    assert project.command("init", project.folder / "visits.csv").exit_code == 0
    assert project.config().interactions.events == {"view": 0.2, "purchase": 1, "remove_from_cart": -1}
    built(project, "interactions.events.view=0")
    assert likes(project) == pairs(row for row in rows if row[3] == "purchase")


def test_an_item_stays_where_most_of_its_rows_are_and_only_train_rows_place_it_in_holdout(project):
    here = [(user, "café", 35.1 + user / 1e5, -80.1, "train") for user in range(3)]
    moved = [(0, "van", 35.2, -80.2, "train"), *((user, "van", 10, 10, "test") for user in (1, 2))]
    header = ("user_id", "item_id", "lat", "lon", "split")
    project.configure().write("visits.csv", [header, *here, (9, "café", 0.001, 0.003, "train"), *moved])
    built(project)
    full, holdout = (View(project.catalog.latest(Build), name) for name in ("full", "holdout"))
    assert [view.items["latitude"].to_numpy().round(1).tolist() for view in (full, holdout)] == [
        [35.1, 10],
        [35.1, 35.2],
    ]
    assert set(holdout.histories().coordinates[:, 0].round()) == {35}


def test_with_a_random_split_too(project):
    rows = [(0, item, 1 + item, 1) for item in range(20)]
    project.configure().write("visits.csv", [("user_id", "item_id", "lat", "lon"), *rows])
    built(project)
    placed = View(project.catalog.latest(Build), "holdout").items.to_pandas().dropna(subset="latitude")
    assert set(placed.item_id) == {item for (_, item), split in edges(project, "split").items() if split == "train"}


def test_an_item_takes_its_commonest_name(project):
    names = [(1, 100, "2024-01-01", "?"), (2, 101, "2024-01-01", "Found"), (1, 7, "2024-01-01", "?")]
    project.write("visits.csv", [(*HEADER, "name"), *((*row, f"Lantern {row[1]}") for row in VISITS), *names])
    built(project.configure(items={"path": "visits.csv"}))
    found = project.table("items").set_index("item_id")["name"].to_dict()
    assert found == {str(item): f"Lantern {item}" for item in range(100, 106)} | {"7": None}


@pytest.mark.parametrize(
    "codes", [(8001, 8002, 8003, 8004, 8005, 8006), (30161, 30165, 30169, 30171, 30173, 30175)], ids=["CH", "DE"]
)
def test_foreign_postal_codes_are_not_put_in_the_us(project, codes):
    project.write("shops.csv", [("item_id", "postal_code"), *enumerate(codes, 100)])
    project.configure(items={"path": "shops.csv"}).write("visits.csv", [HEADER, *VISITS])
    summary = built(project)
    assert project.table("items").latitude.isna().all()
    assert "postal_codes" in summary
    assert "regions.country" in summary


def test_a_country_settles_whose_codes_they_are(project):
    project.write("shops.csv", [("item_id", "postal_code"), (100, 8001)])
    project.write("codes.csv", [("postal_code", "lat", "lon"), (8001, 47.37, 8.54)])
    project.configure(items={"path": "shops.csv"}).write("visits.csv", [HEADER, *VISITS])
    for settings, expected in (
        (["regions.country=US"], ["08001", 40]),
        (["regions.country=ch", "postal_codes.path=codes.csv"], ["8001", 47]),
    ):
        built(project, *settings)
        assert project.table("items").query("listed")[["postal_code", "latitude"]].round().iloc[0].tolist() == expected


def test_a_private_place_is_offered_to_its_one_visitor_alone(copy):
    for day, place in ((FIRST, "a home"), (SECOND, "a new home")):
        copy.write("shops.csv", [(place, "Home (private)", 41.88, -87.72, "Chicago", 1)], "a")
        copy.write("visits.csv", [("user-1", place, f"2025-12-{n:02}") for n in range(1, 29)], "a")
        result = copy.command("run" if day == FIRST else "score", "--date", day, "--set", "scoring.k=1000")
        assert result.exit_code == 0, result.stderr
        rows = copy.lists(day)
        assert place not in set(rows.item_id)
        assert set(rows.user_id[rows.reason.str.contains("Home")]) <= {"user-1"}
    assert "a home" not in set(copy.table("similar_items", copy.catalog.latest(ItemModels).folder).similar_item_id)
    reorders = Recommender(copy.file, ["scoring.exclude_seen=false", "scoring.k=1000"])
    assert "a home" in {each.item_id for each in reorders.rank("user-1")}
    assert not {"a home", "a new home"} & {each.item_id for each in reorders.rank("user-2", near=(41.88, -87.72))}


def test_visits_to_unlisted_items_are_counted(project):
    project.write("items.csv", [("item_id", "name"), (100, "a"), (101, "b")])
    project.configure(items={"path": "items.csv"}).write("visits.csv", [HEADER, *VISITS])
    assert "12 visits are to items that the item file lacks" in built(project)


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_many_small_files_are_few_tasks(daily, spark, kind, capsys):
    from ra_ngcf.ingest.read import read

    for day in range(365):
        (folder := daily.folder / f"visits/day={day}").mkdir()
        frame = pd.DataFrame({"user_id": [day], "item_id": ["a"]})
        writers = {
            "csv": frame.to_csv,
            "json": partial(frame.to_json, orient="records"),
            "parquet": frame.to_parquet,
        }
        writers[kind](folder / "part")
    frame = read(spark, daily.config("interactions.where=day > 0").interactions).frame
    assert "365 file(s)" in capsys.readouterr().err
    assert frame.rdd.getNumPartitions() <= 4
    assert sorted(map(tuple, frame.select("user_id", "day").collect())) == sorted((f"{n}", f"{n}") for n in range(365))


def test_a_workbook_and_a_zip(project):
    with pd.ExcelWriter(project.folder / "items.xlsx") as workbook:
        pd.DataFrame({"Notes": ["from the shop"]}).to_excel(workbook, sheet_name="Read me")
        items = pd.DataFrame({"Item ID": [100, "007"], "Name": ['Café, "Le"', "b"], "lat": [1.5, 2], "lon": [3, 4]})
        items.to_excel(workbook, sheet_name="Items", index=False, startrow=2)
    project.write("visits.csv", [HEADER, *VISITS])
    with zipfile.ZipFile(project.folder / "visits.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(project.folder / "visits.csv", "export/visits.csv")
        archive.writestr("__MACOSX/export/._visits.csv", b"\0\5")
        archive.writestr("README.txt", "Exported on Monday")
    built(project.configure(interactions={"path": "visits.zip"}, items={"path": "items.xlsx"}))
    assert set(edges(project)) == pairs(VISITS)
    listed = project.table("items").query("listed")[["item_id", "name", "latitude"]]
    assert listed.to_numpy().tolist() == [["007", "b", 2], ["100", 'Café, "Le"', 1.5]]


@pytest.mark.parametrize(
    ("start", "filling"),
    [(b"user_id,item_id\n" + b"a,b\n" * 10**6, b"x"), (b'{"user_id": "', b"x"), (b"[", b'{"user_id":1,"item_id":2},')],
    ids=["csv", "json lines", "json array"],
)
def test_an_endless_line_is_refused_long_before_its_end(project, start, filling):
    """The file is cut off after 700 MB, so reading that far would give another error."""
    more = gzip.compress(filling * (10**7 // len(filling)))
    (project.folder / "visits.gz").write_bytes(gzip.compress(start) + more * 70 + more[:100])
    result = project.configure(interactions={"path": "visits.gz"}).command("build-graph")
    assert result.exit_code == 1
    assert "the limit of" in result.stderr


def test_init_proposes_a_shops_columns_from_names_and_values(tmp_path):
    names = "InvoiceNo,StockCode,Description,Quantity,Placed,CustomerID"
    rows = [f"{n},S{n % 4},LANTERN {n % 4},6,{n + 1}/12/2010 08:26,{n % 5}.0" for n in range(20)]
    (tmp_path / "orders.csv").write_text("\n".join([names, *rows]))
    assert command("init", tmp_path / "orders.csv", "--output", tmp_path / "config.yaml").exit_code == 0
    from ra_ngcf.config.loading import load

    config = load(tmp_path / "config.yaml")
    expected = {"user_id": "CustomerID", "item_id": "StockCode", "count": "Quantity", "timestamp": "Placed"}
    assert (config.interactions.columns, config.interactions.timestamp_format) == (expected, "d/M/yyyy H:mm")
    assert config.items.columns == {"item_id": "StockCode", "name": "Description"}


def test_init_takes_no_buyers_postal_code_for_the_products(project):
    rows = [(n % 5, n % 4, f"Lantern {n % 4}", 10001 + n % 5) for n in range(20)]
    project.write("visits.csv", [("customer", "sku", "product_name", "zip"), *rows])
    assert project.command("init", project.folder / "visits.csv").exit_code == 0
    assert project.config().items.columns == {"item_id": "sku", "postal_code": None, "name": "product_name"}


def test_json_files_may_spell_a_column_differently_and_be_one_long_line(daily):
    (daily.folder / "visits/old.json").write_text('{"user": "a", "item_id": "x"}\n')
    records = ",".join(['{"user_id":"' + "ж" * 500 + '","item_id":"y"}'] * 5500)
    for padding in ("", " "):  # so that one of them is cut within a character
        (daily.folder / "visits/new.json").write_text(f"[{padding}{records}]", encoding="utf-8")
        built(daily)
        assert edges(daily) == {("a", "x"): 1, ("ж" * 500, "y"): 5500}


def test_one_workbook_of_orders_and_products(project):
    with pd.ExcelWriter(project.folder / "shop.xlsx") as workbook:
        pd.DataFrame(VISITS, columns=HEADER).to_excel(workbook, sheet_name="Orders", index=False)
        pd.DataFrame({"item_id": [100], "name": ["Lantern"]}).to_excel(workbook, sheet_name="Products", index=False)
    assert project.command("init", project.folder / "shop.xlsx").exit_code == 0
    built(project)
    assert set(edges(project)) == pairs(VISITS)
    assert project.table("items").query("listed")["name"].tolist() == ["Lantern"]
