"""The item side of a model: everything that ranking needs, apart from the users."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf import earth
from ra_ngcf.arrays import Array, unit
from ra_ngcf.histories import Histories, coordinates, ones
from ra_ngcf.ranking.retrieval import Limits, best_of_product

FAVOURITES = 200  # kept for each location
MATRIX_PARTS = ("data", "indices", "indptr", "shape")
TRAITS = ("popularity", "trend", "rating", "repeats", "user_activity")


@dataclass(frozen=True)
class Stock:
    """The items as they are today: the model's own, in their order, and then any new ones."""

    COLUMNS: ClassVar = pa.schema(
        {
            "item_id": pa.string(),
            "name": pa.string(),
            "latitude": pa.float64(),
            "longitude": pa.float64(),
            "allowed": pa.bool_(),
            "private": pa.bool_(),
        }
    )
    items: pa.Table
    regions: sparse.csr_array  # [items, regions]


@dataclass(frozen=True)
class Shelf:
    item_ids: pa.Array
    item_names: pa.Array
    allowed: Array  # [items] may be recommended
    private: Array  # [items] only to the one user who goes there
    coordinates: Array  # [items, 2]
    traits: Array  # [items, TRAITS]
    liked_from: float | None
    # The graph model
    graph_kind: str
    vectors: Array  # [items, size]
    bias: Array  # [items]
    tower: list[Array]
    # The item-item models
    normalised: sparse.csr_array  # [items, items]
    llr: sparse.csr_array  # [items, items]
    regression: sparse.csr_array  # [items, items]
    partition_llr: sparse.csr_array  # [partition_rows, items]
    partition_rows: Array  # sorted: partition << 32 | item
    partitioning: str
    seed: int
    # The locations
    location_ids: pa.Array
    location_names: pa.Array
    location_coordinates: Array  # [locations, 2]
    clusters: Array  # [locations, cluster and users]
    favourites: sparse.csr_array  # [locations, items]
    similar_locations: sparse.csr_array  # [locations, locations]

    def __len__(self) -> int:
        return len(self.item_ids)

    @property
    def public(self) -> Array:
        """May be recommended to someone who has not been there."""
        return self.allowed & ~self.private

    @cached_property
    def positions(self) -> Array:
        return earth.positions(self.coordinates)

    @cached_property
    def located(self) -> Array:
        return ~np.isnan(self.coordinates[:, 0])

    @cached_property
    def finite_positions(self) -> Array:
        """An item with no coordinates is at the Earth's centre, far from everything."""
        return np.nan_to_num(self.positions).astype(np.float32)

    @property
    def popularity(self) -> Array:
        """log(1 + users)."""
        return self.traits[:, 0]

    def filled_from(self, regions: sparse.csr_array) -> "Shelf":
        """An item that the graph model has not seen takes the direction of those that it has in the same regions."""
        trained, vectors = self.vectors.any(axis=1), self.vectors.copy()
        if trained.any() and not trained.all() and regions.nnz:
            length = np.linalg.norm(vectors[trained], axis=1).mean()
            vectors[~trained] = length * unit(regions[~trained] @ unit(regions.T @ vectors))
        return replace(self, vectors=vectors)

    def restocked(self, stock: Stock) -> "Shelf":
        items, size, extra = stock.items, len(stock.items), len(stock.items) - len(self)

        def grown(matrix: sparse.csr_array, rows: int = 0) -> sparse.csr_array:
            offsets = np.pad(matrix.indptr, (0, rows), mode="edge")
            return sparse.csr_array((matrix.data, matrix.indices, offsets), (matrix.shape[0] + rows, size))

        return replace(
            self,
            item_ids=items["item_id"].combine_chunks(),
            item_names=items["name"].combine_chunks(),
            allowed=items["allowed"].to_numpy(),
            private=items["private"].to_numpy(),
            coordinates=coordinates(items),
            traits=np.pad(self.traits, ((0, extra), (0, 0))),
            vectors=np.pad(self.vectors, ((0, extra), (0, 0))),
            bias=np.pad(self.bias, (0, extra)),
            normalised=grown(self.normalised, extra),
            llr=grown(self.llr, extra),
            regression=grown(self.regression, extra),
            partition_llr=grown(self.partition_llr),
            favourites=grown(self.favourites),
        ).filled_from(stock.regions)

    def flattened(self) -> tuple[dict[str, Array], dict[str, Any]]:
        """As plain arrays, and what JSON holds."""
        arrays: dict[str, Array] = {}
        rest: dict[str, Any] = {}
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if isinstance(value, sparse.csr_array):
                arrays |= flat_matrix(name, value)
            elif isinstance(value, np.ndarray):
                arrays[name] = value
            elif isinstance(value, pa.Array):
                rest[name] = value.to_pylist()
            else:
                rest[name] = [weight.tolist() for weight in value] if name == "tower" else value
        return arrays, rest

    @classmethod
    def restored(cls, arrays: dict[str, Array], rest: dict[str, Any]) -> "Shelf":
        values: dict[str, Any] = {}
        arrays = {"private": np.zeros_like(arrays["allowed"])} | arrays
        for field in fields(cls):
            name = field.name
            if f"{name}.data" in arrays:
                values[name] = restored_matrix(name, arrays)
            elif field.type is pa.Array:
                values[name] = pa.array(rest[name], pa.string())
            else:
                values[name] = arrays[name] if name in arrays else rest[name]
        values["tower"] = [np.array(weight, np.float32) for weight in rest["tower"]]
        return cls(**values)


def flat_matrix(name: str, matrix: sparse.csr_array) -> dict[str, Array]:
    return {f"{name}.{part}": np.asarray(getattr(matrix, part)) for part in MATRIX_PARTS}


def restored_matrix(name: str, arrays: dict[str, Array]) -> sparse.csr_array:
    *parts, shape = (arrays[f"{name}.{part}"] for part in MATRIX_PARTS)
    return sparse.csr_array(tuple(parts), tuple(shape))


def item_traits(histories: Histories) -> Array:
    """[items, TRAITS]: log users; the same with old visits faded; the damped lead of its ratings; log visits a user;
    and the damped lead of its users' log lengths of history.
    """
    items, liked = histories.field("item_index"), histories.positive
    ratings, days = histories.field("rating"), histories.field("day")

    def total(values: Array) -> Array:
        return np.bincount(items, np.nan_to_num(values), histories.item_count)

    trend = rating = np.zeros(histories.item_count)
    if len(dated := days[~np.isnan(days)]):
        recent, now = np.quantile(dated, [0.9, 0.999], method="lower")  # not the last visit, which may be a stray
        horizon = max(now - recent, 1)  # the age of the newest tenth of the visits
        trend = np.log1p(total(liked * np.exp(np.minimum(days - now, 0) / horizon)))
    if len(given := ratings[~np.isnan(ratings)]):
        rating = total((ratings - given.mean()) / max(given.std(), 1e-6)) / (total(~np.isnan(ratings)) + 5)
    repeats = total(np.log(np.maximum(histories.field("count"), 1))) / (total(np.ones(len(items))) + 5)
    sizes = np.diff(histories.seen.indptr)
    lengths = np.log(np.maximum(sizes, 1))
    regulars = total((lengths - lengths[sizes > 0].mean()).repeat(sizes)) / (total(np.ones(len(items))) + 2)
    return np.stack([np.log1p(total(liked)), trend, rating, repeats, regulars], axis=1).astype(np.float32)


def location_favourites(histories: Histories, locations: Array, count: int) -> sparse.csr_array:
    """[locations, items]: for the items that a location's users most like, the damped share of them who do."""
    residents = ones(locations, np.arange(len(histories)), (count, len(histories)))
    limits = Limits.of(sparse.csr_array((count, histories.item_count)))
    items, users = best_of_product(residents, histories.liked, limits, FAVOURITES)
    return from_lists(items, users / (residents.sum(axis=1)[:, None] + 5), histories.item_count)


def from_lists(columns: Array, values: Array, width: int) -> sparse.csr_array:
    """Rows of columns, padded with −1, and their values, as a matrix."""
    present = columns >= 0
    offsets = np.concatenate([[0], present.sum(axis=1).cumsum()]).astype(np.int32)
    return sparse.csr_array((values[present].astype(np.float32), columns[present], offsets), (len(columns), width))
