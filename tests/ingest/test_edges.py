from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ra_ngcf.config.settings import Split
from ra_ngcf.ingest import edges, splits
from ra_ngcf.lake.schemas import TIME

COLUMNS = pa.schema(
    {
        "user": "int32",
        "item_id": "string",
        "split": "int32",
        "rating": "double",
        "count": "double",
        "timestamp": TIME,
        "strength": "double",
        "file": "int64",
    }
)
IDS, KEYS = pa.array(map(str, range(50))), np.arange(50)


def collapsed(rows):
    return edges.collapse(
        pa.Table.from_pylist([dict(zip(COLUMNS.names, row, strict=False)) for row in rows], COLUMNS), IDS
    )


def values(table):
    return [
        tuple(row.values())
        for row in table.set_column(4, "at", table["timestamp"].cast("int64")).drop_columns("events").to_pylist()
    ]


def test_a_pair_is_one_edge_in_its_earliest_split_and_holdout_knows_no_later_repeat():
    repeats = [
        (0, "3", split, rating, None, at)
        for split, rating, at in [(2, 3, 4), (0, 1, 0), (1, 5, 2), (0, 0, 1), (2, 5, 3)]
    ]
    found = collapsed([(0, "4", 1, None, 3, None), *repeats])
    assert found["split"].to_pylist() == [0, 1]
    assert values(edges.in_view(found, "full")) == [(0, 3, 5, 3, 4), (0, 4, 3, None, None)]
    assert values(edges.in_view(found, "holdout")) == [(0, 3, 2, 0, 1)]


ROW = st.tuples(
    st.integers(0, 3),
    st.sampled_from("012"),
    st.integers(0, 2),
    st.none() | st.integers(0, 5),
    st.integers(0, 5),
    st.none() | st.integers(1, 9),
)


@given(st.lists(ROW, max_size=30))
def test_each_view_is_the_plain_merge_of_its_rows(rows):
    distinct = [row for at, row in enumerate(rows) if row[5] is None or row not in rows[:at]]
    for view, known in (("full", distinct), ("holdout", [row for row in distinct if row[2] == 0])):
        expected = []
        for pair in sorted({row[:2] for row in known}):
            ratings, counts, times = zip(*(row[3:] for row in known if row[:2] == pair), strict=True)
            rated = [(time or 0, rating) for time, rating in zip(times, ratings, strict=True) if rating is not None]
            ratings, times = [rating for time, rating in rated if time == max(rated)[0]], list(filter(None, times))
            count = sum(counts)
            rating = pytest.approx(sum(ratings) / len(ratings)) if ratings else None
            expected.append((pair[0], int(pair[1]), count, rating, max(times, default=None)))
        assert values(edges.in_view(collapsed(rows), view)) == expected


@given(st.lists(st.integers(-3, 3), min_size=1, max_size=8), st.randoms())
def test_a_return_cancels_only_what_was_bought_before_it(quantities, random):
    held, rows = 0, [(0, "1", 0, None, quantity, at) for at, quantity in enumerate(quantities, 1)]
    for quantity in quantities:
        held = max(0, held + quantity)
    random.shuffle(rows)
    assert collapsed(rows)["count"].to_pylist() == [held]


def split_sizes(table, user):
    return Counter(row["split"] for row in table.to_pylist() if row["user"] == user)


def test_a_random_split_is_8_1_1_within_each_user_and_experiments_take_train_pairs_only():
    found = collapsed([(user, f"{n}") for user, size in enumerate((1, 10, 50)) for n in range(size)])
    found = splits.at_random(found, KEYS, KEYS, seed=1)
    assert [split_sizes(found, user) for user in range(3)] == [{0: 1}, {0: 8, 1: 1, 2: 1}, {0: 40, 1: 5, 2: 5}]
    assert split_sizes(splits.sparser(found, KEYS, KEYS, Split(cold_user_share=0.5), 0), 2) == {0: 5, 1: 5, 2: 5}
    halved = split_sizes(splits.sparser(found, KEYS, KEYS, Split(drop_train_share=0.5), 0), 2)
    assert 12 < halved.pop(0) < 28
    assert halved == {1: 5, 2: 5}
