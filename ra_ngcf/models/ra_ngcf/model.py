"""A trained graph model as ranking uses it: the items' vectors, and the users' with later visits folded in."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ra_ngcf.core.arrays import Array, offsets_of, unit
from ra_ngcf.core.sparse import ones, rows_of
from ra_ngcf.core.vector_index import VectorIndex, cells_of
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch, once_per_batch
from ra_ngcf.errors import UserError
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.records import Training
from ra_ngcf.models.base import Model

MOST_UNINDEXED = 25_000  # items
NO_CELLS = np.zeros(0, np.int32)
ATTRIBUTE_WEIGHT = 0.5  # against the regions, as a chain's branches are all over the map


@dataclass(frozen=True)
class RaNgcf(Model):
    """Its fit needs torch and may take many workers, so it is a stage of its own: see `fit.py`."""

    name, user_table = "ra_ngcf", "user_vectors"

    kind: str  # `model.kind`; empty, with vectors of no width, for a model that was never trained
    vectors: Array  # [items, size]
    bias: Array  # [items]
    tower: list[Array]  # NeuMF's
    cells: Array  # [items] in the index; empty where there are too few to need one

    @classmethod
    def trained(cls, training: Entry[Training] | None, view: View) -> Self:
        """From what `fit.py` wrote, which has only the items that someone liked."""
        size = view.build.facts.items
        if not training:
            return cls("", np.zeros((size, 0), np.float32), np.zeros(size, np.float32), [], NO_CELLS)
        if view.name not in training.facts.fits:
            raise UserError(
                f"Model {training.model_id} was trained with train.refit: false, so it cannot be published."
            )
        return cls.of(training.config.model.kind, training.folder.read_arrays(view.name), size)

    @classmethod
    def of(cls, kind: str, saved: dict[str, Array], size: int) -> Self:
        vectors, bias = np.zeros((size, saved["vectors"].shape[1]), np.float32), np.zeros(size, np.float32)
        vectors[saved["items"]] = saved["vectors"]
        bias[saved["items"]] = saved["bias"]
        tower = [saved[name] for name in sorted(saved) if name.startswith("tower")]
        return cls(kind, vectors, bias, tower, NO_CELLS)

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        """An item with no vector takes the direction of those that have one in the same regions and categories."""
        new = (0, len(catalog) - len(self.bias))
        known = np.pad(self.vectors.any(axis=1), new)
        kinds = [
            (catalog.regions, 1),
            *((catalog.attributes[each], ATTRIBUTE_WEIGHT) for each in ("category", "chain")),
        ]
        is_indexed = len(self.cells) or not self._needs_index(len(catalog))
        if is_indexed and not new[1] and not any((kind[~known] @ (known @ kind)).any() for kind, _ in kinds):
            return self  # and mapped vectors stay shared
        vectors = np.pad(self.vectors, (new, (0, 0)))
        if known.any():
            length = np.linalg.norm(vectors, axis=1)[known].mean()
            directions = [weight * unit(kind[~known] @ unit(kind.T @ vectors)) for kind, weight in kinds]
            vectors[~known] = length * unit(np.sum(directions, axis=0))
        cells = cells_of(vectors) if self._needs_index(len(catalog)) else NO_CELLS
        return replace(self, vectors=vectors, bias=np.pad(self.bias, new), cells=cells)

    def _needs_index(self, items: int) -> bool:
        return items > MOST_UNINDEXED and bool(self.kind) and not self.tower

    @cached_property
    def index(self) -> VectorIndex | None:
        return VectorIndex.of(self.vectors, self.bias, self.cells) if len(self.cells) else None

    def knows(self, users: UserBatch) -> Array:
        """Whether it was trained on each user."""
        return users.histories.table["vector"].is_valid().to_numpy()

    @once_per_batch
    def user_vectors(self, users: UserBatch) -> Array:
        """The trained vector, turned toward the items liked since by their share of the history."""
        known, liked = self.knows(users), users.histories.liked
        vectors = np.zeros((len(users), self.vectors.shape[1]), np.float32)
        stored = users.histories.table["vector"].combine_chunks().flatten().to_numpy()
        vectors[known] = stored.reshape(known.sum(), vectors.shape[1])
        before = users.histories.table["trained_on"].combine_chunks()
        offsets, items = offsets_of(before), before.flatten().to_numpy()
        if np.array_equal(offsets, liked.indptr) and np.array_equal(items, liked.indices):
            return vectors
        fresh = (liked > ones(rows_of(offsets), items, liked.shape)).astype(np.float32)
        changed = np.flatnonzero(np.diff(fresh.indptr))
        share = (fresh.sum(axis=1) / np.maximum(liked.sum(axis=1), 1))[changed, None]
        length = np.where(known, np.linalg.norm(vectors, axis=1), 1)[changed, None]
        turned = (1 - share) * unit(vectors[changed]) + share * unit(fresh[changed] @ self.vectors)
        vectors[changed] = length * unit(turned)
        return vectors
