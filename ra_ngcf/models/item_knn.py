"""Item-item models: each item's nearest items by co-occurrence, for everyone and within each partition of users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import from_lists, long_form, only, padded, rows_of
from ra_ngcf.core.top_k import Found
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Model, Totals, TrainingData
from ra_ngcf.models.blocks import Block, Rows, Users
from ra_ngcf.models.cooccurrence import LLR, NORMALISED, Cooccurrence
from ra_ngcf.models.partitions import EVERYONE

ITEMS_AT_ONCE = 2048
RELATED_KEPT, PARTITION_KEPT = 50, 50  # of each item's neighbours, for ranking; the table has `neighbors.top`
CODED = ("view", "measure", "item_id", "similar_item_id")


@dataclass(frozen=True)
class ItemKnn(Model):
    name, version = "item_knn", 2

    normalised: sparse.csr_array  # [items, items]
    related: sparse.csr_array  # [items, items] that have more in common than their popularity
    partition_llr: sparse.csr_array  # [partition_rows, items]
    partition_rows: Array  # sorted: partition << 32 | item

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        grouping, liked = data.partitioning.grouping(users.partitions), users.likes.seen
        sizes = np.diff(liked.indptr).astype(float)
        return {
            "partition_item_users": grouping @ liked,
            "partition_users": grouping @ (sizes > 0).astype(float),
            "likes": float(sizes.sum()),
            "pairs_of_likes": float(sizes @ (sizes - 1)),
        }

    @classmethod
    def fit_block(cls, data: TrainingData, block: Block) -> dict[str, Rows]:
        kept: dict[str, list[Rows]] = {NORMALISED: [], "related": [], "partition_llr": []}

        def keep(name: str, keys: Array, found: Found, size: int | None = None) -> None:
            kept[name].append(Rows(keys, from_lists(found[0][:, :size], found[1][:, :size], data.item_count)))

        def similar_items() -> Iterator[tuple[Array, Found, str, int]]:
            for partition, items, (llr, normalised, related) in _neighbours(data, block):
                yield items, llr, LLR, partition
                if partition == EVERYONE:
                    yield items, normalised, NORMALISED, partition
                    keep(NORMALISED, items, normalised)
                    keep("related", items, related)
                else:
                    keep("partition_llr", partition << 32 | items, llr, PARTITION_KEPT)

        found = similar_items()
        data.write("similar_items", block.name, (_table(data, *each) for each in found), CODED)
        for _ in found:  # where the table is not wanted
            pass
        return {name: Rows.stacked(parts, data.item_count) for name, parts in kept.items()}

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        normalised, related = (data.rows(name, data.item_count).matrix for name in (NORMALISED, "related"))
        in_partitions = data.rows("partition_llr")
        return cls(normalised, related, in_partitions.matrix, in_partitions.keys)

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        size = len(catalog)
        return replace(
            self,
            normalised=padded(self.normalised, size, size),
            related=padded(self.related, size, size),
            partition_llr=padded(self.partition_llr, len(self.partition_rows), size),
        )

    def liked_in_partition(self, users: UserBatch, partitions: Array) -> sparse.csr_array:
        """The users' liked items, as rows of `partition_llr`."""
        liked = users.liked
        wanted = partitions.astype(np.int64)[rows_of(liked.indptr)] << 32 | liked.indices
        at = np.searchsorted(self.partition_rows, wanted).astype(np.int32)
        found = at < len(self.partition_rows)
        found[found] = self.partition_rows[at[found]] == wanted[found]
        return only(liked, found, at, len(self.partition_rows))


def _neighbours(data: TrainingData, block: Block) -> Iterator[tuple[int, Array, list[Found]]]:
    """In each partition, of the block's items that the users whom it serves like."""
    totals, top = data.totals, data.config.neighbors.top
    liked, partitions = block.likes.seen, block.likes.column("partition")
    chance = totals["pairs_of_likes"] / max(totals["likes"], 1) ** 2
    for partition in np.union1d(partitions, [EVERYONE]).tolist():
        is_global, members = partition == EVERYONE, data.partitioning.members(partition)
        served = liked if is_global else liked[partitions == partition]
        items = block.items[np.bincount(served.indices, minlength=data.item_count)[block.items] > 0]
        if len(items):
            visits = served if is_global or members.sum() == 1 else liked[members[partitions]]
            item_users = totals["partition_item_users"][members].sum(axis=0)
            counts = Cooccurrence(visits, item_users, int(totals["partition_users"][members].sum()))
            sizes = (top, top, RELATED_KEPT) if is_global else (top, 0, 0)
            for some in np.split(items, range(ITEMS_AT_ONCE, len(items), ITEMS_AT_ONCE)):
                yield partition, some, counts.all_neighbors(some, sizes, chance)


def _table(data: TrainingData, items: Array, found: Found, measure: str, partition: int) -> pa.Table:
    own, rank, other, similarity = long_form(items, *found)

    def coded(codes: Array, texts: pa.Array) -> pa.Array:
        """With only the texts that it uses, as the file repeats them in each group of rows."""
        used = np.bincount(codes, minlength=len(texts)) > 0
        return pa.DictionaryArray.from_arrays((used.cumsum(dtype=np.int32) - 1)[codes], texts.filter(used))

    ids, labels = data.view.items["item_id"].chunk(0), {"view": data.view.name, "measure": measure}
    return pa.table(
        {name: pa.DictionaryArray.from_arrays(np.zeros(len(own), np.int32), [text]) for name, text in labels.items()}
        | {"partition": np.full(len(own), partition, np.int32), "rank": rank, "similarity": similarity}
        | {"item_id": coded(own, ids), "item_index": own}
        | {"similar_item_id": coded(other, ids), "similar_item_index": other}
    )
