"""What every model is given, and what it must do."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self, TypeVar, cast

import pyarrow as pa
from pyarrow.dataset import Expression, field
from scipy import sparse

from ra_ngcf.config.settings import Config
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.models.locations import Locations
from ra_ngcf.models.partitions import Partition


@dataclass(frozen=True)
class Shard:
    """One of `count` tasks that share out the rows of a table."""

    number: int
    count: int

    @property
    def strided(self) -> slice:
        """Every n-th row, which evens out the work where it is skewed."""
        return slice(self.number, None, self.count)

    def contiguous(self, rows: int) -> slice:
        return slice(rows * self.number // self.count, rows * (self.number + 1) // self.count)


@dataclass(frozen=True)
class TrainingData:
    """One view of a build, and the `folder` of the tables that have been made from it so far."""

    view: View
    config: Config
    folder: Folder

    @cached_property
    def histories(self) -> Histories:
        return self.view.histories(field("size") > 0)

    @cached_property
    def locations(self) -> Locations:
        return Locations.read(self.folder, self.view.name)

    @cached_property
    def partitions(self) -> list[Partition]:
        return self.locations.partitions(self.histories, self.config.neighbors.partitioning, self.config.seed)

    @property
    def mean_rating(self) -> float | None:
        """That `location_items` are damped toward, where they are of ratings."""
        return self.view.build.facts.mean_rating[self.view.name]

    def location_items(self) -> sparse.csr_array:
        """[locations, items] of Bayesian averages."""
        return self.view.location_items(self.locations.table["location_id"], "bayesian_average")

    def table(self, name: str, columns: list[str] | None = None, where: Expression | None = None) -> pa.Table:
        """This view's rows."""
        own = field("view") == self.view.name
        return self.folder.read(name, columns, own if where is None else own & where)


@dataclass(frozen=True)
class Model:
    """A frozen dataclass whose fields are its state: see `lake/state.py` for what they may be."""

    name: ClassVar[str]
    version: ClassVar[int] = 1  # raised when the state's meaning changes, so that saved ones are fitted again
    table: ClassVar[str | None] = None  # that `fit_shard` fills, where the fit is too large for one task
    per_user: ClassVar[bool] = False  # whether that table has a row for each user, to be joined to their history

    @classmethod
    def fit_shard(cls, data: TrainingData, shard: Shard) -> Iterator[pa.Table]:
        """One task's rows of `table`. Every shard has run before `fit` does."""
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
    def load(cls, folder: Folder) -> Self:
        return state.load(folder, cls.name, cls)


Wanted = TypeVar("Wanted", bound=Model)


class Models:
    """Fitted models, found by their class: `models[ItemKnn]`."""

    def __init__(self, fitted: Iterable[Model]) -> None:
        self._by_class = {type(model): model for model in fitted}

    def __getitem__(self, kind: type[Wanted]) -> Wanted:
        return cast(Wanted, self._by_class[kind])

    def __contains__(self, kind: type[Model]) -> bool:
        return kind in self._by_class

    def __iter__(self) -> Iterator[Model]:
        return iter(self._by_class.values())
