import pandas as pd
import pytest
from deltalake import write_deltalake

from ra_ngcf.config.settings import Interactions, Items, Users
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import clean
from ra_ngcf.ingest.read import read
from ra_ngcf.ingest.tally import tally


def cleaned(spark, path, content=None, kind=Interactions, **settings):
    if content is not None:
        path.write_text(content)
    return clean.clean("interactions", read(spark, kind(path=str(path), **settings)))


def used(rows, *columns):
    return sorted(map(tuple, rows.used.select(*columns).collect()))


def test_every_format_gives_the_same_rows(spark, tmp_path):
    frame = pd.DataFrame({"User ID": ["007", "7"], "itemId": [1099511627776, 2], "stars": [0.0, 4.5]})
    frame["time"] = pd.to_datetime([1614862800, 1614862801], unit="s")
    frame.to_csv(tmp_path / "a [1].csv", sep=";", decimal=",", index=False)
    frame.to_parquet(tmp_path / "a [1].parquet")
    frame.to_json(tmp_path / "lines.json", orient="records", lines=True)
    frame.to_json(tmp_path / "array.json", orient="records", indent=2)
    write_deltalake(tmp_path / "delta", frame.rename(columns={"User ID": "user"}))
    (tmp_path / "parts").mkdir()
    frame[:1].to_csv(tmp_path / "parts" / "1.csv", index=False)
    frame[1:].iloc[:, ::-1].rename(columns=str.upper).to_csv(tmp_path / "parts" / "2.csv", index=False, sep="\t")
    (tmp_path / "parts" / "_SUCCESS").write_text("done")
    expected = [("007", "1099511627776", 0, 1614862800), ("7", "2", 4.5, 1614862801)]
    for name in ("a [1].csv", "a [1].parquet", "lines.json", "array.json", "delta", "parts", "parts/*.csv"):
        rows = cleaned(spark, tmp_path / name).used.selectExpr(
            "user_id", "item_id", "rating", "unix_seconds(timestamp)"
        )
        assert sorted(map(tuple, rows.collect())) == expected, name


def test_a_bad_row_is_rejected_with_its_reason_and_no_other_is_lost(spark, tmp_path):
    content = (
        "user_id,item_id,rating\na,b,abc\na,c,NaN\n,d,1\na,,1\na,e,1,extra\na\nuser_id,item_id,rating\na,f,0\na,g,\n"
    )
    rows = cleaned(spark, tmp_path / "v.csv", content)
    assert used(rows, "item_id", "rating") == [("f", 0), ("g", None)]
    assert {row.raw: row.reason for row in rows.rejected.collect()} == {
        "a,b,abc": "rating is not a number",
        "a,c,NaN": "rating is not a number",
        ",d,1": "a guest: user_id is empty",
        "a,,1": "item_id is empty",
        "a,e,1,extra": "more fields than the header",
        "a": "fewer fields than the header",
    }
    with pytest.raises(UserError, match=r"5 of the 7 rows.*rating is not a number"):
        tally(rows, 0.05)


def test_a_cut_off_json_line(spark, tmp_path):
    rows = cleaned(spark, tmp_path / "v.json", '{"user_id": "a", "item_id": 7}\n{"user_id": "b", "item_')
    assert tally(rows, 0.05).rejected == {"not valid JSON": 1}
    assert rows.rejected.first().raw == '{"user_id": "b", "item_'


def test_where_compares_numbers_as_numbers_and_text_as_text(spark, tmp_path):
    content = (
        "user_id;item_id;stars;zip;event\na;1;3,5;02210;order\nb;1;3;02210;order\nc;1;5;2210;order\nd;1;;02210;x' --\n"
    )
    rows = cleaned(spark, tmp_path / "v.csv", content, where="stars > 3 AND zip = '02210' AND event = 'order'")
    assert used(rows, "user_id", "rating") == [("a", 3.5)]
    assert tally(rows, 0).filtered == 3


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("who,item_id\na,b\n", {}, "no column user_id.*'who', 'item_id'"),
        ("user_id,User ID,item_id\na,b,c\n", {}, "'user_id' and 'User ID'"),
        ("user_id,item_id\n", {}, "has no rows"),
        ("user_id,item_id\na,b\n", {"where": "user_id = 'z'"}, "No row .* is left"),
        ("user_id,item_id\na,b\n", {"where": "event = 1"}, "columns are user_id, item_id"),
        ("user_id,item_id,date\na,b,03/04/2021\nc,d,04/04/2021\n", {}, "set timestamp_format"),
        ("user_id,item_id,date\na,b,44259.5\nc,d,44260\n", {}, "day numbers"),
        ("user_id,item_id,lat,lng\na,b,-112.1,33.4\nc,d,-111,33\n", {}, "swapped"),
    ],
)
def test_a_source_that_cannot_be_used_names_the_cause(spark, tmp_path, content, settings, message):
    with pytest.raises(UserError, match=message):
        tally(cleaned(spark, tmp_path / "v.csv", content, **settings), 0.05)


@pytest.mark.parametrize(
    ("path", "kind", "settings", "columns"),
    [
        (
            "movielens-100k/u.data",
            Interactions,
            {"names": ["user_id", "item_id", "rating", "timestamp"]},
            {"timestamp"},
        ),
        ("movielens-100k/u.item", Items, {"names": ["item_id", "name"]}, {"name"}),
        ("movielens-100k/u.user", Users, {"names": ["user_id", "age", "sex", "job", "zip"]}, {"postal_code"}),
        ("movielens-1m/users.dat", Users, {"names": ["user_id", "sex", "age", "job", "zip"]}, {"postal_code"}),
        ("movielens-1m/movies.dat", Items, {"names": ["item_id", "name"]}, {"name"}),
        ("restaurants/rating_final.csv", Interactions, {}, {"rating"}),
        ("restaurants/geoplaces2.csv", Items, {"null_values": "?"}, {"latitude", "name"}),
        ("restaurants/users.csv", Users, {}, {"latitude"}),
        ("as-downloaded/yelp-2018-business.json", Items, {}, {"latitude", "name"}),
        ("as-downloaded/yelp-2021-business.json", Items, {}, {"latitude", "name"}),
        (
            "as-downloaded/loc-*.txt",
            Interactions,
            {"names": ["user", "time", "lat", "lon", "item"]},
            {"timestamp", "latitude"},
        ),
    ],
)
def test_real_files_load_unedited(spark, data, path, kind, settings, columns):
    counts = tally(cleaned(spark, data / path, kind=kind, **settings), 0)
    lines = len(next(data.glob(path)).read_bytes().splitlines()) - path.endswith(".csv")
    assert counts.read == lines
    assert {counts.present[column] for column in columns} == {lines}


def test_where_keeps_long_ids_exact_and_reads_pandas_times(spark, tmp_path):
    ids = ["1234567890123456789", "1234567890123456788", "1234567890123456787"]
    frame = pd.DataFrame(
        {"user_id": ids, "item_id": "a", "time": pd.to_datetime(["2021-05-01", "2021-05-01", "2020-05-01"])}
    )
    frame.to_parquet(tmp_path / "v.parquet")
    rows = cleaned(spark, tmp_path / "v.parquet", where=f"user_id != '{ids[0]}' AND time >= '2021-01-01'")
    assert used(rows, "user_id") == [(ids[1],)]


def test_key_value_folders_are_columns(spark, tmp_path):
    for split in ("train", "test"):
        (tmp_path / f"split={split}").mkdir()
        (tmp_path / f"split={split}" / "a.csv").write_text(f"user_id,item_id\n{split},a\n")
    for path in (tmp_path, tmp_path / "*/*.csv"):
        assert used(cleaned(spark, path), "user_id", "split") == [("test", 2), ("train", 0)]
