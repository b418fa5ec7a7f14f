"""User kNN: what each user's most like-minded users like.

Item-item sums treat every common visit alike. Two people with many in common, such as friends who go out together, say
more than that. They are sought at training, among those who share an item of the block where most of the user's are,
and what they like is stored beside the user's vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array, offsets_of
from ra_ngcf.core.kernels import product_at
from ra_ngcf.core.sparse import from_lists, of_parts, ones, rows_of, thinned
from ra_ngcf.core.top_k import ItemFilter, best_of_product
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.user_batch import UserBatch, once_per_batch
from ra_ngcf.lake.builds import ALL_KEYS
from ra_ngcf.lake.schemas import HOLDOUT
from ra_ngcf.models.base import Model, Totals, TrainingData
from ra_ngcf.models.blocks import Block, Users

NEIGHBOURS, ITEMS_KEPT = 30, 100
LONGEST = 500  # of a user's items, and of an item's users, which bounds the work for one user
USERS_AT_ONCE = 2**13


@dataclass(frozen=True)
class UserKnn(Model):
    """All its state is in the table."""

    name, version, user_table = "user_knn", 3, "peer_items"

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        return {"frequencies": frequencies(users.likes).sum(axis=0)}

    @classmethod
    def user_rows(cls, data: TrainingData, block: Block) -> Iterator[pa.Table]:
        """In `holdout`, only for the users who can be evaluated."""
        wanted = block.likes.column("at_home")
        if data.view.name == HOLDOUT:
            share = data.config.evaluation.prepared_users / data.view.build.facts.users[HOLDOUT]
            wanted = wanted & (block.likes.column("user_key") / ALL_KEYS <= share)
        users = np.flatnonzero(wanted)[block.shard.strided]
        for rows in neighbours_items(block.likes, users, data.totals["frequencies"]):
            yield rows.append_column("view", pa.repeat(data.view.name, len(rows)))

    @once_per_batch
    def votes(self, users: UserBatch) -> list[sparse.csr_array]:
        """[users, items] of the sum of the neighbours' votes, and of the largest one."""
        table = users.histories.table
        lists = table["peer_items"].combine_chunks()
        items, offsets = np.array(lists.flatten()), offsets_of(lists)
        columns = [table[name].combine_chunks().flatten() for name in ("peer_votes", "peer_largest_votes")]
        return [of_parts(offsets, items, np.array(votes), len(users.catalog)) for votes in columns]


def frequencies(likes: Histories) -> sparse.csr_array:
    return thinned(likes.matrix(likes.frequency), LONGEST)


def neighbours_items(likes: Histories, users: Array, item_frequencies: Array) -> Iterator[pa.Table]:
    """Rows of `peer_items`. A vote is the square of a cosine, in which rare and repeated visits count more."""
    visits, liked = frequencies(likes), thinned(likes.seen, LONGEST)
    rarity = (np.maximum(item_frequencies, 1) ** -0.5).astype(np.float32)
    visits.data *= (np.maximum(visits @ rarity, 1e-9) ** -0.5)[rows_of(visits.indptr)]
    by_item = thinned(visits.T.tocsr(), LONGEST)
    by_item.data *= rarity[rows_of(by_item.indptr)]
    for start in range(0, len(users), USERS_AT_ONCE):
        rows = users[start : start + USERS_AT_ONCE]
        oneself = ones(np.arange(len(rows)), rows, (len(rows), len(likes)))
        neighbours, cosines = best_of_product(visits[rows], by_item, ItemFilter.of(oneself), NEIGHBOURS)
        votes = from_lists(neighbours, cosines**2, len(likes))
        items, sums = best_of_product(votes, liked, ItemFilter.of(likes.seen[rows]), ITEMS_KEPT)
        columns = {
            "peer_items": items,
            "peer_votes": sums,
            "peer_largest_votes": product_at(votes, liked, items).largest,
        }
        offsets = np.append(0, (items >= 0).sum(axis=1).cumsum())
        yield pa.table(
            {name: likes.table[name].take(rows) for name in ("user_id", "user_key")}
            | {name: pa.ListArray.from_arrays(offsets, values[items >= 0]) for name, values in columns.items()}
        )
