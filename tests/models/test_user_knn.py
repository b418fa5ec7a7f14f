import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ra_ngcf.data.histories import Histories
from ra_ngcf.lake.schemas import SCHEMAS
from ra_ngcf.models.user_knn import neighbours_items


@given(arrays(int, (8, 6), elements=st.integers(0, 3)))
def test_votes_are_those_of_the_dense_formula(counts):
    rows = [
        {"user_id": f"{user}", "visits": [{"item_index": item, "count": n} for item, n in enumerate(own.tolist()) if n]}
        for user, own in enumerate(counts)
    ]
    histories = Histories(pa.Table.from_pylist(rows, SCHEMAS["histories"]), 6, None)
    weights = np.where(counts, 1 + np.log(counts.clip(min=1)), 0)
    rare = weights / np.sqrt(weights.sum(axis=0).clip(min=1))
    votes = (weights @ rare.T) ** 2 / np.outer(rare.sum(axis=1), rare.sum(axis=1)).clip(min=1e-9) * (1 - np.eye(8))
    for row in pa.concat_tables(neighbours_items(histories, np.arange(2, 8), weights.sum(axis=0))).to_pylist():
        terms = votes[int(row["user_id"]), :, None] * (counts > 0) * (counts[int(row["user_id"])] == 0)
        assert sorted(row["peer_items"]) == np.flatnonzero(terms.sum(axis=0)).tolist()
        np.testing.assert_allclose(row["peer_votes"], terms.sum(axis=0)[row["peer_items"]], 1e-4)
        np.testing.assert_allclose(row["peer_largest_votes"], terms.max(axis=0)[row["peer_items"]], 1e-4)
