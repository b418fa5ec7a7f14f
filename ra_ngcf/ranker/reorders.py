"""Lists in which visited items may come back. The ranker is fitted on first visits, so it cannot rank those."""

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import rows_of
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.user_batch import UserBatch

DISLIKED = 1e-30  # a chance that is listed only when nothing else is left


def with_reorders(
    new: pa.Table, candidate_scores: Array, users: UserBatch, item_filter: ItemFilter, k: int
) -> pa.Table:
    """`row, item, score, reason` of new and visited items together, by the log chance of being the next visit.

    A user returns as often as they have so far, to what they visit most and last. Otherwise they choose by a softmax
    over their candidates' scores.
    """
    histories = users.histories
    owner, counts = rows_of(histories.seen.indptr), np.maximum(histories.field("count"), 1) * histories.positive
    exploring = np.maximum(histories.liked.sum(axis=1), 1) / (np.bincount(owner, counts, len(users)) + 1)
    weights = counts * users.recency
    chances = weights * ((1 - exploring) / np.maximum(np.bincount(owner, weights, len(users)), DISLIKED))[owner]
    each = sparse.eye_array(len(users), format="csr")
    items, chances = best_of_product(each, histories.matrix(np.maximum(chances, DISLIKED)), item_filter, k)
    listed = items >= 0
    again = [listed.nonzero()[0], items[listed], np.log(chances[listed]), pa.repeat("visited before", listed.sum())]
    rows = new["row"].to_numpy()
    scores = new["score"].to_numpy() - np.logaddexp.reduce(candidate_scores, axis=1)[rows] + np.log(exploring)[rows]
    new = new.set_column(2, "score", pa.array(scores))
    both = pa.concat_tables([new, pa.table(again, new.column_names).cast(new.schema)])
    return both.sort_by([("row", "ascending"), ("score", "descending"), ("item", "ascending")])
