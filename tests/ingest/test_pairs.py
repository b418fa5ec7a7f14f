from collections import Counter

import pytest
from pyspark.sql import functions as F

from ra_ngcf.config import Filter, Split
from ra_ngcf.errors import UserError
from ra_ngcf.ingest import pairs

COLUMNS = "user_id string, item_id string, split int, rating double, count double, seconds long"


def rows(spark, values):
    return spark.createDataFrame(values, COLUMNS).withColumn("timestamp", F.timestamp_seconds("seconds"))


def test_a_pair_is_one_edge_in_its_earliest_split_and_holdout_knows_no_later_repeat(spark):
    repeats = [
        ("u", "i", split, rating, None, split) for split, rating in [(2, 5.0), (0, 0.0), (1, 5.0), (0, 0.0), (2, 5.0)]
    ]
    edges = pairs.collapse(rows(spark, [*repeats, ("u", "later", 1, 4.0, 3.0, 1)]))
    assert {row.item_id: row.split for row in edges.collect()} == {"i": "train", "later": "validation"}
    seen = pairs.views(edges, ("holdout", "full")).selectExpr(
        "view", "item_id", "count", "rating", "unix_seconds(timestamp)"
    )
    assert sorted(map(tuple, seen.collect())) == [
        ("full", "i", 5, 3, 2),
        ("full", "later", 3, 4, 1),
        ("holdout", "i", 2, 0, 0),
    ]


def test_time_cuts_go_by_pairs_not_rows(spark):
    frame = rows(
        spark, [("u", f"{n}", None, None, None, n) for n in range(100)] + [("u", "0", None, None, None, 99)] * 50
    )
    edges = pairs.collapse(pairs.by_time(frame, pairs.time_cuts(frame, 150))).collect()
    assert {row.item_id: row.split for row in edges} == {
        f"{n}": "train" if n < 80 else "validation" if n < 90 else "test" for n in range(100)
    }


def test_a_random_split_is_8_1_1_within_each_user(spark):
    frame = rows(spark, [(f"{size}", f"{n}", 0, None, None, None) for size in (1, 10, 50) for n in range(size)])
    edges = pairs.at_random(pairs.collapse(frame), seed=1)
    assert Counter((row.user_id, row.split) for row in edges.collect()) == {
        ("1", "train"): 1,
        **{
            (f"{size}", split): size * share // 10
            for size in (10, 50)
            for split, share in [("train", 8), ("validation", 1), ("test", 1)]
        },
    }
    cold = pairs.sparser(edges, Split(cold_user_share=0.9999), 0).where("user_id = '50'")
    assert Counter(row.split for row in cold.collect()) == {"train": 5, "validation": 5, "test": 5}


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
    assert disliked < pairs.liked_from(*scale) <= liked
