"""A bundle of the pipeline's parts: assembled from what the stages fitted, saved with its manifest, and loaded."""

import hashlib
import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from pyarrow.dataset import Expression, field

from ra_ngcf import pipeline
from ra_ngcf.config.settings import Config
from ra_ngcf.core.arrays import index_in, take_or_null
from ra_ngcf.data.histories import Histories
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import HistoryWeighting
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import ItemModels, Record, Training
from ra_ngcf.lake.schemas import SCHEMAS
from ra_ngcf.models.base import Model, Models, TrainingData
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.ranker.network import Ranker
from ra_ngcf.ranker.recipe import Recipe


class Part(Record):
    version: int = 1
    settings: dict[str, Any] = {}


class Manifest(Record):
    """What a saved model's lists depend on, each by name. Its settings win over those of today's code."""

    liked_from: float | None
    weighting: dict[str, Any]
    models: dict[str, Part]
    sources: dict[str, Part]
    families: dict[str, Part]
    ranker: Part


@dataclass(frozen=True)
class Fitted:
    """What `train` and `build-item-models` made of one build. An experiment may have only the first."""

    training: Entry[Training] | None
    item_models: Entry[ItemModels] | None

    @property
    def paths(self) -> dict[str, str]:
        """An evaluation's `parents`."""
        return {entry.kind: entry.path for entry in (self.training, self.item_models) if entry}

    def bundle(self, view: View) -> Bundle:
        """With the ranker's prior weights."""
        models: list[Model] = [RaNgcf.trained(self.training, view)]
        if self.item_models:
            folder = self.item_models.folder / view.name
            catalog = state.load(folder, "catalog", ItemCatalog)
            models += [kind.load(folder) for kind in pipeline.ITEM_MODELS]
        else:
            data = TrainingData(view, view.build.config, view.build.folder)
            catalog = view.catalog(data.histories)
            models.append(ItemStatistics.fit(data))
        ranker = Ranker.prior([feature.name for feature in pipeline.RECIPE.features])
        return Bundle(catalog, Models(models), pipeline.RECIPE, ranker, view.liked_from).for_catalog(catalog)

    def with_user_rows(self, users: Histories, bundle: Bundle, view: str, where: Expression) -> Histories:
        """The users, with the columns that models store for each beside them; null where a model lacks the user."""
        table = users.table
        for model in bundle.models:
            if not (model.per_user and model.table):
                continue
            entry = self.training if isinstance(model, RaNgcf) else self.item_models
            own = (field("view") == view) & where
            stored = entry.folder.read(model.table, where=own) if entry else SCHEMAS[model.table].empty_table()
            rows = index_in(table["user_id"], stored["user_id"])
            stored = take_or_null(stored.drop_columns(["view", "user_id", "user_key"]), rows)
            for column in stored.column_names:
                table = table.append_column(column, stored[column])
        return replace(users, table=table)


def model_versions() -> dict[str, int]:
    """Of those that `build-item-models` fits."""
    return {kind.name: kind.version for kind in pipeline.ITEM_MODELS}


def save(folder: Folder, bundle: Bundle) -> None:
    state.save(folder, "catalog", bundle.catalog)
    state.save(folder, "ranker", bundle.ranker)
    for model in bundle.models:
        model.save(folder)
    recipe = bundle.recipe
    manifest = Manifest(
        liked_from=bundle.liked_from,
        weighting=asdict(recipe.weighting),
        models={model.name: Part(version=model.version) for model in bundle.models},
        sources={each.name: Part(version=each.version, settings=asdict(each)) for each in recipe.sources},
        families={each.name: Part(version=each.version, settings=asdict(each)) for each in recipe.families},
        ranker=Part(version=Ranker.version),
    )
    folder.write_json("manifest", manifest.model_dump())


def save_for_build(folder: Folder, bundle: Bundle, ranker: Ranker, view: View) -> None:
    """With the build's own eligible items, which serve live lists until the first scoring."""
    save(folder, replace(bundle, ranker=ranker))
    eligible = replace(bundle.catalog, allowed=view.items["eligible"].to_numpy())
    save_live_catalog(folder, eligible, view.build.config)


def is_current(folder: Folder) -> bool:
    """Whether today's code has every part that a saved model needs, at the same version."""
    if not folder.has_file("manifest.json"):
        return False
    manifest, recipe = Manifest(**folder.read_json("manifest")), pipeline.RECIPE
    saved = [manifest.models, manifest.sources, manifest.families]
    known: list[Any] = [pipeline.MODELS, recipe.sources, recipe.families]
    return manifest.ranker.version == Ranker.version and all(
        {(name, part.version) for name, part in parts.items()} <= {(each.name, each.version) for each in ours}
        for parts, ours in zip(saved, known, strict=True)
    )


def load(folder: Folder, catalog: ItemCatalog | None = None) -> Bundle:
    """Of a model that `is_current`, with its own items or with a later `catalog`."""
    manifest = Manifest(**folder.read_json("manifest"))

    def as_saved(ours: tuple[Any, ...], saved: dict[str, Part]) -> tuple[Any, ...]:
        return tuple(type(each)(**saved[each.name].settings) for each in ours if each.name in saved)

    recipe = Recipe(
        HistoryWeighting(**manifest.weighting),
        as_saved(pipeline.RECIPE.sources, manifest.sources),
        as_saved(pipeline.RECIPE.families, manifest.families),
    )
    models = Models(kind.load(folder) for kind in pipeline.MODELS if kind.name in manifest.models)
    ranker = state.load(folder, "ranker", Ranker)
    bundle = Bundle(catalog or state.load(folder, "catalog", ItemCatalog), models, recipe, ranker, manifest.liked_from)
    return bundle.for_catalog(catalog) if catalog else bundle


def save_live_catalog(folder: Folder, catalog: ItemCatalog, config: Config) -> None:
    """Leaves the items, as the config's conditions filter them, for live lists, which have no Spark to do that."""
    state.save(folder, _live_name(config), catalog)


def live_catalog(folder: Folder, config: Config) -> ItemCatalog | None:
    """Of the last scoring under the same conditions, or else of the build."""
    return state.load(folder, _live_name(config), ItemCatalog) if state.exists(folder, _live_name(config)) else None


def _live_name(config: Config) -> str:
    conditions = [config.scoring.eligible, config.items and config.items.where]
    return f"catalog-{hashlib.sha256(json.dumps(conditions).encode()).hexdigest()[:12]}"
