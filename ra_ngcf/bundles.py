"""A bundle of the pipeline's parts: assembled from what the stages fitted, saved with its manifest, and loaded."""

import functools
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field

from ra_ngcf import pipeline
from ra_ngcf.core.arrays import index_in, take_or_null
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import HistoryWeighting
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import ACTIVE, View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import ItemModels, Record, Training
from ra_ngcf.lake.schemas import SCHEMAS
from ra_ngcf.models.base import Model, Models, TrainingData
from ra_ngcf.models.blocks import Users
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle, Head
from ra_ngcf.ranker.network import RETURN_PRIOR, Ranker
from ra_ngcf.ranker.recipe import Recipe


class Part(Record):
    version: int = 1
    settings: dict[str, Any] = {}


class SavedHead(Record):
    sources: dict[str, Part]
    families: dict[str, Part]
    ranker: Part

    @classmethod
    def of(cls, recipe: Recipe) -> SavedHead:
        def parts(ours: tuple[Any, ...]) -> dict[str, Part]:
            return {each.name: Part(version=each.version, settings=asdict(each)) for each in ours}

        return cls(sources=parts(recipe.sources), families=parts(recipe.families), ranker=Part(version=Ranker.version))

    def fits(self, recipe: Recipe) -> bool:
        return (
            self.ranker.version == Ranker.version
            and _has(self.sources, recipe.sources)
            and _has(self.families, recipe.families)
        )

    def recipe(self, ours: Recipe) -> Recipe:
        def as_saved(parts: tuple[Any, ...], saved: dict[str, Part]) -> tuple[Any, ...]:
            return tuple(type(each)(**saved[each.name].settings) for each in parts if each.name in saved)

        return Recipe(as_saved(ours.sources, self.sources), as_saved(ours.families, self.families))


class Manifest(Record):
    """What a saved model's lists depend on, each by name. Its settings win over those of today's code."""

    liked_from: float | None
    weighting: dict[str, Any]
    models: dict[str, Part]
    new_items: SavedHead
    returns: SavedHead


@dataclass(frozen=True)
class ModelEntries:
    """What `train` and `build-item-models` made of one build. An experiment may have only the first."""

    training: Entry[Training] | None
    item_models: Entry[ItemModels] | None

    @property
    def paths(self) -> dict[str, str]:
        """An evaluation's `parents`."""
        return {entry.kind: entry.path for entry in (self.training, self.item_models) if entry}

    def bundle(self, view: View) -> Bundle:
        """With the rankers' prior weights."""
        models: list[Model] = [RaNgcf.trained(self.training, view)]
        if self.item_models:
            folder = self.item_models.folder / view.name
            catalog = state.load(folder, "catalog", ItemCatalog)
            models += [kind.load(folder, mapped=True) for kind in pipeline.ITEM_MODELS]
        else:
            histories, nobody = view.histories(ACTIVE), np.zeros(0)
            totals = ItemStatistics.totals(
                TrainingData(view, view.build.config, view.build.folder), Users(histories, nobody, nobody)
            )
            catalog = view.catalog(totals["visitors"], totals["visits"])
            models.append(ItemStatistics.of(totals))
        new_items = Head(pipeline.NEW_ITEMS, Ranker.prior(pipeline.NEW_ITEMS.feature_names))
        returns = Head(pipeline.RETURNS, Ranker.prior(pipeline.RETURNS.feature_names, RETURN_PRIOR))
        bundle = Bundle(catalog, Models(models), pipeline.WEIGHTING, new_items, returns, view.liked_from)
        return bundle.for_catalog(catalog)

    def user_rows(self, view: str, where: Expression) -> Callable[[str], pa.Table]:
        """Reads some users' rows of a model's table, by its name."""

        def read(table: str) -> pa.Table:
            entry = self.training if table == RaNgcf.user_table else self.item_models
            own = (field("view") == view) & where
            return entry.folder.read(table, where=own) if entry else SCHEMAS[table].empty_table()

        return functools.cache(read)


def with_user_rows(users: Histories, bundle: Bundle, read: Callable[[str], pa.Table]) -> Histories:
    """The users, with the columns that models store for each beside them; null where a model lacks the user."""
    table = users.table
    for stored in (read(model.user_table) for model in bundle.models if model.user_table):
        rows = index_in(table["user_id"], stored["user_id"])
        own = take_or_null(stored.drop_columns(["view", "user_id", "user_key"]), rows)
        for column in own.column_names:
            table = table.append_column(column, own[column])
    return replace(users, table=table)


def model_versions() -> dict[str, int]:
    """Of those that `build-item-models` fits."""
    return {kind.name: kind.version for kind in pipeline.ITEM_MODELS}


def save(folder: Folder, bundle: Bundle) -> None:
    state.save(folder, "catalog", bundle.catalog)
    state.save(folder, "new_items_ranker", bundle.new_items.ranker)
    state.save(folder, "returns_ranker", bundle.returns.ranker)
    for model in bundle.models:
        model.save(folder)
    manifest = Manifest(
        liked_from=bundle.liked_from,
        weighting=asdict(bundle.weighting),
        models={model.name: Part(version=model.version) for model in bundle.models},
        new_items=SavedHead.of(bundle.new_items.recipe),
        returns=SavedHead.of(bundle.returns.recipe),
    )
    folder.write_json("manifest", manifest.model_dump())


def save_today(today: Folder, folder: Folder, catalog: ItemCatalog) -> None:
    """Later items than a saved model's own, and with them its item vectors, where those are then not the same."""
    state.save(today, "catalog", catalog)
    graph = RaNgcf.load(folder, mapped=True)
    if (grown := graph.for_catalog(catalog)) is not graph:
        grown.save(today)


def is_current(folder: Folder) -> bool:
    """Whether today's code has every part that a saved model needs, at the same version."""
    if not folder.has_file("manifest.json"):
        return False
    saved = Manifest(**folder.read_json("manifest"))
    return (
        _has(saved.models, pipeline.MODELS)
        and saved.new_items.fits(pipeline.NEW_ITEMS)
        and saved.returns.fits(pipeline.RETURNS)
    )


def load(folder: Folder, today: Folder | None = None, mapped: bool = False) -> Bundle:
    """Of a model that `is_current`, with its own items, or with those that `save_today` left."""
    saved = Manifest(**folder.read_json("manifest"))
    bundle = Bundle(
        catalog=state.load(today or folder, "catalog", ItemCatalog, mapped),
        models=Models(
            kind.load(today if today and state.exists(today, kind.name) else folder, mapped)
            for kind in pipeline.MODELS
            if kind.name in saved.models
        ),
        weighting=HistoryWeighting(**saved.weighting),
        new_items=Head(saved.new_items.recipe(pipeline.NEW_ITEMS), state.load(folder, "new_items_ranker", Ranker)),
        returns=Head(saved.returns.recipe(pipeline.RETURNS), state.load(folder, "returns_ranker", Ranker)),
        liked_from=saved.liked_from,
    )
    return bundle.for_catalog(bundle.catalog) if today else bundle


def _has(saved: dict[str, Part], ours: tuple[Any, ...]) -> bool:
    return {(name, part.version) for name, part in saved.items()} <= {(each.name, each.version) for each in ours}
