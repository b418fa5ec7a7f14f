"""User kNN: what each user's most like-minded users like.

Item-item sums treat every common visit alike. Two people with many in common, such as friends who go out together, say
more than that. Finding them takes everyone's visits, so it is done at training and stored beside the user's vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import offsets_of
from ra_ngcf.core.kernels import product_at
from ra_ngcf.core.sparse import from_lists, ones, thinned
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Model, Shard, TrainingData

NEIGHBOURS, ITEMS_KEPT = 30, 100
LONGEST = 500  # of a user's items, and of an item's users, which bounds the work for one user
USERS_AT_ONCE = 2**13
HALF_LIFE_DAYS = 45


@dataclass(frozen=True)
class UserKnn(Model):
    """All its state is in the table, a row for each user."""

    name, table, per_user = "user_knn", "peer_items", True
    version = 2

    @classmethod
    def fit_shard(cls, data: TrainingData, shard: Shard) -> Iterator[pa.Table]:
        return neighbours_items(data.histories, shard.contiguous(len(data.histories)))

    def votes(self, users: UserBatch) -> list[sparse.csr_array]:
        """[users, items] of the sum of the neighbours' votes, of the largest one, and of their sum faded with age."""
        table, shape = users.histories.table, (len(users), len(users.catalog))
        items = table["peer_items"].combine_chunks()
        columns = [
            table[name].combine_chunks().flatten() for name in ("peer_votes", "peer_largest_votes", "peer_recent_votes")
        ]
        return [
            sparse.csr_array((np.array(votes), np.array(items.flatten()), offsets_of(items)), shape)
            for votes in columns
        ]


def neighbours_items(histories: Histories, users: slice) -> Iterator[pa.Table]:
    """Rows of `peer_items`. A vote is the square of a cosine, in which rare and repeated visits count more."""
    visits = thinned(histories.matrix(histories.frequency, histories.positive), LONGEST)
    liked = thinned(histories.liked, LONGEST)
    discovered = thinned(
        histories.matrix(histories.fade(histories.first_days, HALF_LIFE_DAYS), histories.positive), LONGEST
    )
    rarity = np.maximum(visits.sum(axis=0), 1) ** -0.5
    visits = sparse.diags_array(np.maximum(visits @ rarity, 1e-9) ** -0.5) @ visits
    by_item = thinned((visits * rarity).T.tocsr(), LONGEST)
    for start in range(users.start, users.stop, USERS_AT_ONCE):
        rows = np.arange(start, min(start + USERS_AT_ONCE, users.stop))
        oneself = ones(rows - start, rows, (len(rows), len(histories)))
        neighbours, cosines = best_of_product(visits[rows], by_item, ItemFilter.of(oneself), NEIGHBOURS)
        votes = from_lists(neighbours, cosines**2, len(histories))
        items, sums = best_of_product(votes, liked, ItemFilter.of(histories.seen[rows]), ITEMS_KEPT)
        columns = {
            "peer_items": items,
            "peer_votes": sums,
            "peer_largest_votes": product_at(votes, liked, items).largest,
        }
        columns["peer_recent_votes"] = product_at(votes, discovered, items).sums
        offsets = np.append(0, (items >= 0).sum(axis=1).cumsum())
        yield pa.table(
            {name: histories.table[name].take(rows) for name in ("view", "user_id", "user_key")}
            | {name: pa.ListArray.from_arrays(offsets, values[items >= 0]) for name, values in columns.items()}
        )
