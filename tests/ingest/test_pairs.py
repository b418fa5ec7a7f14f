import pytest
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Filter
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import facts, pairs

COLUMNS = "user_id string, item_id string, split int, rating double, count double, seconds long"


def rows(spark, values):
    return spark.createDataFrame(values, COLUMNS).withColumn("timestamp", F.timestamp_seconds("seconds"))


def test_time_cuts_go_by_pairs_not_rows(spark):
    frame = rows(
        spark, [("u", f"{n}", None, None, None, n) for n in range(100)] + [("u", "0", None, None, None, 99)] * 50
    )
    found = pairs.by_time(frame, pairs.time_cuts(frame, 150)).groupBy("item_id").min("split").collect()
    assert dict(found) == {f"{n}": 0 if n < 80 else 1 if n < 90 else 2 for n in range(100)}


def test_the_minimum_count_filter_repeats_until_both_hold(spark):
    chain = ["a1", "a2", "b1", "b2", "c2", "c3", "d3", "d4", "d4"]  # 4 goes, so d does, so 3 does, so c does
    frame = rows(spark, [(user, item, 0, None, None, None) for user, item in chain])
    kept = pairs.dense_core(frame, Filter(min_user_items=2, min_item_users=2))
    assert sorted(row.user_id + row.item_id for row in kept.collect()) == chain[:4]
    with pytest.raises(UserError, match="No interaction is left"):
        pairs.dense_core(frame, Filter(min_user_items=20))


@pytest.mark.parametrize(
    ("scale", "disliked", "liked"), [((1, 5), 3, 4), ((4, 5), 3, 4), ((0, 1), 0, 1), ((1, 1), 0, 1)]
)
def test_a_positive_is_above_the_middle_of_the_scale(scale, disliked, liked):
    assert disliked < facts.liked_from(*scale) <= liked
