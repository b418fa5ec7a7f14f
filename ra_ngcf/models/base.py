"""What every model is given, and what it must do."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.config.settings import Config
from ra_ngcf.core.arrays import Array
from ra_ngcf.data.histories import Histories, is_private
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.lake import builds, state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.blocks import Block, Rows, Users
from ra_ngcf.models.locations import Locations
from ra_ngcf.models.partitions import Partitioning

PAIRS_A_RANGE = 1_000_000
Totals = dict[str, Any]  # arrays, sparse matrices and numbers, which add up over ranges of users


@dataclass(frozen=True)
class Largest:
    """A total that is the largest of its parts."""

    values: Array

    def __add__(self, other: Largest) -> Largest:
        return Largest(np.fmax(self.values, other.values))


@dataclass(frozen=True)
class TrainingData:
    """One view of a build, and the `folder` of what has been made from it so far. No task holds all its users."""

    view: View
    config: Config
    folder: Folder

    @property
    def item_count(self) -> int:
        return self.view.build.facts.items

    @property
    def now(self) -> float | None:
        return self.view.now

    @property
    def mean_rating(self) -> float | None:
        """That `location_items` are damped toward, where they are of ratings."""
        return self.view.build.facts.mean_rating[self.view.name]

    @property
    def ranges(self) -> int:
        """How many tasks share out the users."""
        return math.ceil(self.view.pairs / PAIRS_A_RANGE)

    def histories(self, number: int) -> Histories:
        """One range's users who have a visit."""
        return self.view.histories(builds.key_range(number, self.ranges) & builds.ACTIVE)

    def sample(self, pairs: int) -> tuple[Histories, float]:
        """Users with about so many pairs, and their share of all. They come without their events."""
        share = min(1, pairs / self.view.pairs)
        return self.view.histories(builds.first_share(share) & builds.ACTIVE, with_events=False), share

    def users(self, number: int, private: Array | None = None) -> Users:
        histories = self.histories(number)
        locations = self.locations.of(histories)
        return Users(histories, locations, self.partitioning.of(histories.column("user_key"), locations), private)

    def homes(self) -> Iterator[pa.Table]:
        return self.view.homes()

    def location_items(self, places: pa.Table) -> sparse.csr_array:
        """[places, items] of Bayesian averages."""
        return self.view.location_items(places["location_id"], "bayesian_average")

    def write(self, table: str, name: str, pieces: Iterable[pa.Table], coded: Sequence[str] = ()) -> None:
        """A file of a table that is only for people to read."""
        self.folder.write_part(table, name, pieces, coded)

    @property
    def work(self) -> Folder:
        """Of what the steps hand to each other, which is deleted at the end."""
        return self.folder / "work" / self.view.name

    @cached_property
    def locations(self) -> Locations:
        return Locations.read(self.folder, self.view.name)

    @cached_property
    def partitioning(self) -> Partitioning:
        return self.locations.partitioning(self.config.neighbors.partitioning, self.config.seed)

    @cached_property
    def totals(self) -> Totals:
        """Those of every model, by name."""
        return state.load_values(self.work, "totals", mapped=True)

    @property
    def private(self) -> Array:
        return is_private(self.totals["visitors"], self.totals["visits"])

    def rows(self, name: str, height: int | None = None) -> Rows:
        """What every block's `fit_block` returned under this name."""
        folder = self.work / name
        files = [child.base_name.removesuffix(".safetensors") for child in folder.children() if child.size]
        parts = [partial(state.load, folder, file, Rows, mapped=True) for file in files if not file.startswith(".")]
        return Rows.joined([*parts], self.item_count, height)


@dataclass(frozen=True)
class Model:
    """A frozen dataclass whose fields are its state: see `lake/state.py` for what they may be.

    `models/fitting.py` calls the steps of its fit, in the order that they have here. Most models need only some.
    """

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raised when the state's meaning changes, so that saved ones are fitted again
    user_table: ClassVar[str | None] = None  # with a row for each user, which is joined to their history

    @classmethod
    def totals(cls, data: TrainingData, users: Users) -> Totals:
        """Of one range of users. The later steps find the sums in `data.totals`."""
        return {}

    @classmethod
    def fit_block(cls, data: TrainingData, block: Block) -> dict[str, Rows]:
        """Of one block of items. `fit` finds all the blocks' in `data.rows`."""
        return {}

    @classmethod
    def user_rows(cls, data: TrainingData, block: Block) -> Iterator[pa.Table]:
        """Rows of `user_table`, for the task's share of the users who are at home in the block."""
        yield from ()

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        return cls()

    def for_catalog(self, catalog: ItemCatalog) -> Self:
        """With room for the items that are newer than the model."""
        return self

    def save(self, folder: Folder) -> None:
        state.save(folder, self.name, self)

    @classmethod
    def load(cls, folder: Folder, mapped: bool = False) -> Self:
        return state.load(folder, cls.name, cls, mapped)


class Models:
    """Fitted models, found by their class: `models[ItemKnn]`."""

    def __init__(self, fitted: Iterable[Model]) -> None:
        self._by_class = {type(model): model for model in fitted}

    def __getitem__[Wanted: Model](self, kind: type[Wanted]) -> Wanted:
        return cast(Wanted, self._by_class[kind])

    def __contains__(self, kind: type[Model]) -> bool:
        return kind in self._by_class

    def __iter__(self) -> Iterator[Model]:
        return iter(self._by_class.values())
