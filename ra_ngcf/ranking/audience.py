"""The user side of ranking: a block of users as the shelf sees them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ra_ngcf import earth
from ra_ngcf.arrays import Array, rows_of, unit
from ra_ngcf.histories import Histories, index_in, offsets_of, ones, thinned
from ra_ngcf.neighbors.partitions import partition_of
from ra_ngcf.ranking.shelf import Shelf

LONGEST_HISTORY = 1000  # of the visits that shape a list; all of them are still left out of it
LOCATION_REACH_KM = 30  # a home with no known location of its own takes the nearest within this


@dataclass(frozen=True)
class Audience:
    """The histories' table also has each user's columns of `user_vectors` and `peer_items`, or nulls."""

    shelf: Shelf
    histories: Histories

    def __len__(self) -> int:
        return len(self.histories)

    @cached_property
    def seen(self) -> sparse.csr_array:
        return thinned(self.histories.seen, LONGEST_HISTORY)

    @cached_property
    def liked(self) -> sparse.csr_array:
        return thinned(self.histories.liked, LONGEST_HISTORY)

    @cached_property
    def disliked(self) -> sparse.csr_array:
        return thinned(self.histories.matrix(where=~self.histories.positive), LONGEST_HISTORY)

    @cached_property
    def recency(self) -> Array:
        """A weight for each visit, which falls from 1 with the time from it to the user's last."""
        days, rows = self.histories.field("day"), rows_of(self.histories.seen.indptr)
        last = np.full(len(self), np.nan, np.float32)
        np.fmax.at(last, rows, days)
        return np.nan_to_num(np.sqrt(1 + (last[rows] - days) / 7) ** -1, nan=1)

    @cached_property
    def emphasis(self) -> sparse.csr_array:
        """Liked items, weighted up where they were visited again and down where it was long ago."""
        repeats = 1 + np.log(np.maximum(self.histories.field("count"), 1))
        return thinned(self.histories.matrix(self.recency * repeats, self.histories.positive), LONGEST_HISTORY)

    @cached_property
    def places(self) -> sparse.csr_array:
        """The liked items that have coordinates, weighted to sum to 1 for each user."""
        located = self.emphasis.multiply(self.shelf.located).tocsr()
        located.eliminate_zeros()
        return sparse.diags_array(1 / np.maximum(located.sum(axis=1), 1e-9)) @ located

    @cached_property
    def trained(self) -> Array:
        return self.histories.table["vector"].is_valid().to_numpy()

    @cached_property
    def vectors(self) -> Array:
        """The trained vector, turned toward the items liked since by their share of the history."""
        table, shelf = self.histories.table, self.shelf
        vectors = np.zeros((len(self), shelf.vectors.shape[1]), np.float32)
        stored = table["vector"].combine_chunks().flatten().to_numpy()
        vectors[self.trained] = stored.reshape(self.trained.sum(), vectors.shape[1])
        before = table["trained_on"].combine_chunks()
        known = ones(rows_of(offsets_of(before)), before.flatten().to_numpy(), self.histories.liked.shape)
        fresh = (self.histories.liked > known).astype(np.float32)
        changed = np.flatnonzero(np.diff(fresh.indptr))
        share = (fresh.sum(axis=1) / np.maximum(self.histories.liked.sum(axis=1), 1))[changed, None]
        length = np.where(self.trained, np.linalg.norm(vectors, axis=1), 1)[changed, None]
        turned = (1 - share) * unit(vectors[changed]) + share * unit(fresh[changed] @ shelf.vectors)
        vectors[changed] = length * unit(turned)
        return vectors

    def peer_votes(self, column: str) -> sparse.csr_array:
        """[users, items] of one of the columns of `peer_items`."""
        items, votes = (self.histories.table[name].combine_chunks() for name in ("peer_items", column))
        arrays = (np.array(values.flatten()) for values in (votes, items))
        return sparse.csr_array((*arrays, offsets_of(items)), (len(self), len(self.shelf)))

    @cached_property
    def homes(self) -> Array:
        return earth.positions(self.histories.coordinates)

    @cached_property
    def locations(self) -> Array:
        """Each user's position among the shelf's locations, or −1."""
        locations = index_in(self.histories.table["location_id"], self.shelf.location_ids).copy()
        lost = np.flatnonzero((locations < 0) & ~np.isnan(self.homes[:, 0]))
        if len(lost) and len(self.shelf.location_ids):
            centres = np.nan_to_num(earth.positions(self.shelf.location_coordinates))
            nearest = (self.homes[lost] @ centres.T).argmax(axis=1)
            near = earth.distance_km(self.homes[lost], centres[nearest]) <= LOCATION_REACH_KM
            locations[lost[near]] = nearest[near]
        return locations

    @cached_property
    def own_location(self) -> sparse.csr_array:
        return ones(np.arange(len(self)), self.locations, (len(self), len(self.shelf.location_ids)))

    @cached_property
    def similar_locations(self) -> sparse.csr_array:
        return self.own_location @ self.shelf.similar_locations

    @cached_property
    def liked_in_partition(self) -> sparse.csr_array:
        """`liked`, with the rows of `shelf.partition_llr` in place of items."""
        shelf, rows = self.shelf, rows_of(self.liked.indptr)
        keys = self.histories.column("user_key")
        own = partition_of(shelf.partitioning, keys, self.locations, shelf.clusters, shelf.seed).astype(np.int64)
        wanted = own[rows] << 32 | self.liked.indices
        at = np.searchsorted(shelf.partition_rows, wanted)
        found = at < len(shelf.partition_rows)
        found[found] = shelf.partition_rows[at[found]] == wanted[found]
        return ones(rows, np.where(found, at, -1), (len(self), len(shelf.partition_rows)))

    @cached_property
    def warm(self) -> Array:
        """Has a visit to go by."""
        return np.diff(self.histories.seen.indptr) > 0

    @cached_property
    def placed(self) -> Array:
        return (self.locations >= 0) | (~np.isnan(self.homes[:, 0]) & self.shelf.located.any())
