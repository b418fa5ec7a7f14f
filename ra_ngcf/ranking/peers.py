"""What each user's most like-minded users like.

Item-item sums treat every common visit alike. Two people with many in common, such as friends who go out together, say
more than that. Finding them takes everyone's visits, so it is done at training and stored beside the user's vector.
"""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.histories import Histories, ones, thinned
from ra_ngcf.ranking.kernels import product_at
from ra_ngcf.ranking.retrieval import Limits, best_of_product
from ra_ngcf.ranking.shelf import from_lists

PEERS, ITEMS_KEPT = 30, 100
LONGEST = 500  # of a user's items, and of an item's users, which bounds the work for one user
USERS_AT_ONCE = 2**13


def peer_items(histories: Histories, users: slice) -> Iterator[pa.Table]:
    """Rows of `peer_items`. A peer's vote is the square of a cosine, in which rare and repeated visits count more."""
    repeats = 1 + np.log(np.maximum(histories.field("count"), 1))
    visits, liked = thinned(histories.matrix(repeats, histories.positive), LONGEST), thinned(histories.liked, LONGEST)
    rarity = np.maximum(visits.sum(axis=0), 1) ** -0.5
    visits = sparse.diags_array(np.maximum(visits @ rarity, 1e-9) ** -0.5) @ visits
    by_item = thinned((visits * rarity).T.tocsr(), LONGEST)
    for start in range(users.start, users.stop, USERS_AT_ONCE):
        rows = np.arange(start, min(start + USERS_AT_ONCE, users.stop))
        oneself = ones(rows - start, rows, (len(rows), len(histories)))
        peers, cosines = best_of_product(visits[rows], by_item, Limits.of(oneself), PEERS)
        votes = from_lists(peers, cosines**2, len(histories))
        items, sums = best_of_product(votes, liked, Limits.of(histories.seen[rows]), ITEMS_KEPT)
        columns = {"peer_items": items, "peer_votes": sums, "peer_largest_votes": product_at(votes, liked, items)[1]}
        offsets = np.append(0, (items >= 0).sum(axis=1).cumsum())
        yield pa.table(
            {name: histories.table[name].take(rows) for name in ("view", "user_id", "user_key")}
            | {name: pa.ListArray.from_arrays(offsets, values[items >= 0]) for name, values in columns.items()}
        )
