"""Item-item models: each item's nearest items by co-occurrence, for everyone and within each partition of users."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import long_form, ones, padded, rows_of
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Model, Shard, TrainingData
from ra_ngcf.models.cooccurrence import LLR, MEASURES, NORMALISED, Cooccurrence
from ra_ngcf.models.partitions import Partition

EVERYONE = -1  # the partition of the global model
ITEMS_AT_ONCE = 4096


@dataclass(frozen=True)
class ItemKnn(Model):
    name, table = "item_knn", "similar_items"

    normalised: sparse.csr_array  # [items, items]
    llr: sparse.csr_array  # [items, items]
    partition_llr: sparse.csr_array  # [partition_rows, items]
    partition_rows: Array  # sorted: partition << 32 | item

    @classmethod
    def fit_shard(cls, data: TrainingData, shard: Shard) -> Iterator[pa.Table]:
        """Every n-th item of every partition, which keeps the tasks even when one holds nearly all the users."""
        histories, everyone = data.histories, np.arange(len(data.histories))
        liked = histories.matrix(where=histories.positive & ~histories.private[histories.field("item_index")])
        for number, partition in enumerate([Partition(everyone, everyone), *data.partitions], EVERYONE):
            counts = Cooccurrence(liked if number == EVERYONE else liked[partition.members])
            serves_members = partition.served is partition.members
            needed = np.flatnonzero(counts.item_users if serves_members else liked[partition.served].sum(axis=0))
            for measure in MEASURES if number == EVERYONE else [LLR]:
                yield from _similar_items(data, counts, needed[shard.strided], measure, number)

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        size = data.histories.item_count

        def read(where: Expression) -> list[Array]:
            columns = ["partition", "item_index", "similar_item_index", "similarity"]
            return [column.to_numpy() for column in data.table("similar_items", columns, where).columns]

        def global_model(measure: str) -> sparse.csr_array:
            _, items, others, values = read((field("partition") == EVERYONE) & (field("measure") == measure))
            return sparse.csr_array((values, (items, others)), (size, size))

        partition, items, others, values = read(field("partition") != EVERYONE)
        keys, rows = np.unique(partition.astype(np.int64) << 32 | items, return_inverse=True)
        partition_llr = sparse.csr_array((values, (rows.astype(np.int32), others)), (len(keys), size))
        return cls(global_model(NORMALISED), global_model(LLR), partition_llr, keys)

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        size = len(catalog)
        return replace(
            self,
            normalised=padded(self.normalised, size, size),
            llr=padded(self.llr, size, size),
            partition_llr=padded(self.partition_llr, len(self.partition_rows), size),
        )

    def liked_in_partition(self, users: UserBatch, partitions: Array) -> sparse.csr_array:
        """The users' liked items, as rows of `partition_llr`."""
        rows = rows_of(users.liked.indptr)
        wanted = partitions.astype(np.int64)[rows] << 32 | users.liked.indices
        at = np.searchsorted(self.partition_rows, wanted)
        found = at < len(self.partition_rows)
        found[found] = self.partition_rows[at[found]] == wanted[found]
        return ones(rows, np.where(found, at, -1), (len(users), len(self.partition_rows)))


def _similar_items(
    data: TrainingData, counts: Cooccurrence, items: Array, measure: str, partition: int
) -> Iterator[pa.Table]:
    ids, labels = data.view.items["item_id"], {"view": data.view.name, "measure": measure, "partition": partition}
    for start in range(0, len(items), ITEMS_AT_ONCE):
        some = items[start : start + ITEMS_AT_ONCE]
        own, rank, other, similarity = long_form(some, *counts.neighbors(some, measure, data.config.neighbors.top))
        yield pa.table(
            {column: pa.repeat(label, len(own)) for column, label in labels.items()}
            | {"item_id": ids.take(own), "item_index": own, "rank": rank, "similarity": similarity}
            | {"similar_item_id": ids.take(other), "similar_item_index": other}
        )
