from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.sql import functions as F

from ra_ngcf.data import ids
from ra_ngcf.ingest import values


def read(spark, parse, texts):
    frame = spark.createDataFrame([(list(texts),)], "texts array<string>")
    return frame.select(F.transform("texts", lambda text: parse(text))).first()[0]


def test_numbers(spark):
    assert read(spark, values.number, ["4,5", "4.5", " 0 ", "−1", "abc", "NaN", "Infinity"]) == [
        4.5,
        4.5,
        0,
        -1,
        None,
        None,
        None,
    ]
    assert read(spark, values.count, ["1000", "1,000", "1.000", "-1", "2.0"]) == [1000, None, None, -1, 2]


def test_ids_are_as_typed_but_for_a_floats_zero(spark):
    same = ["007", "007.0", "1.50", "1.000", "12,000", "a.0", "10"]
    assert read(spark, values.identifier, [*same, "123.0", "123,0", "-1.00"]) == [*same, "123", "123", "-1"]
    assert list(map(ids.canonical, [*same, "123.0", 123.0, 123])) == [*same, "123", "123", "123"]


def test_every_spelling_of_an_instant(spark):
    spellings = ["1614862800", "1614862800000", "1614862800000000000", "1614862800.0", "2021-03-04T13:00:00Z"]
    spellings += [
        "2021-03-04 13:00:00",
        "2021-03-04T08:00:00-05:00",
        "2021/03/04 13:00",
        "20210304130000",
        "202103041300",
    ]
    spellings += ["03/04/2021", "1.61486E+12", "2021-13-45"]
    assert (
        read(spark, lambda text: F.unix_seconds(values.instant(text, None)), spellings)
        == [1614862800] * 10 + [None] * 3
    )
    assert read(spark, lambda text: F.unix_seconds(values.instant(text, "dd/MM/yyyy")), ["04/03/2021"]) == [1614816000]


def test_postal_codes(spark):
    codes = ["02210", "2210", "2210.0", "02210-1518", "022101518", "T8H 1N1", "t8h1n1", "?"]
    assert read(spark, values.postal_code, codes) == ["02210"] * 5 + ["T8H1N1"] * 2 + [None]


@settings(max_examples=5)
@given(st.lists(st.tuples(st.integers(1000, 99999), st.integers(0, 9999)), min_size=30, max_size=30))
def test_any_zip_survives_a_spreadsheet(spark, codes):
    spellings = [
        text for z, four in codes for text in (f"{z}", f"{z}.0", f"{z:05}-{four:04}", f"{z}{four:04}", f" {z:05} ")
    ]
    assert read(spark, values.postal_code, spellings) == [f"{z:05}" for z, _ in codes for _ in range(5)]
