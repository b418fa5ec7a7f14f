"""`build-item-models`: cluster the locations, then fit every model of the pipeline but the graph model.

The executors read the build and write their own files, so nothing passes through the driver.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ra_ngcf import bundles, pipeline
from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build, ItemModels, Training
from ra_ngcf.lake.schemas import FULL, HOLDOUT, VIEWS
from ra_ngcf.models import ratings
from ra_ngcf.models.base import Shard, TrainingData
from ra_ngcf.models.location_clusters import cluster_locations

PAIRS_A_TASK = 5_000_000


@dataclass(frozen=True)
class Executors:
    map: Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]
    cores: int

    @classmethod
    def of_spark(cls, config: Config) -> "Executors":
        from ra_ngcf.spark.frames import on_executors
        from ra_ngcf.spark.session import session

        spark = session(config)
        return cls(partial(on_executors, spark), spark.sparkContext.defaultParallelism)

    @classmethod
    def in_process(cls) -> "Executors":
        return cls(lambda work, tasks: list(map(work, tasks)), 1)


def build_item_models(config: Config, build_id: str | None = None, model_id: str | None = None) -> Entry[ItemModels]:
    """They join the named model, else the build's newest, else start a model that has no graph vectors."""
    catalog = Catalog(config)
    if model_id:
        build = catalog.build_of(catalog.latest(Training, build_id, model_id))
    else:
        build = catalog.latest(Build, build_id)
        trainings = catalog.all(Training, build.build_id)
        model_id = trainings[-1].model_id if trainings else new_id()
    entry = fit_item_models(catalog, build, model_id, config, Executors.of_spark(config))
    users = sorted(entry.facts.cluster_users, reverse=True)
    described = f"{len(users)}, the largest with {users[0] / sum(users):.0%} of the located users" if users else "none"
    lines = {"location clusters": described, "written to": entry.folder}
    console.facts(f"ModelEntries item-item models for {model_id}", lines)
    return entry


def fit_item_models(
    catalog: Catalog, build: Entry[Build], model_id: str, config: Config, executors: Executors
) -> Entry[ItemModels]:
    folder = catalog.lake / "models" / model_id / f"{ItemModels.kind}-{new_id()}"
    data_of = partial(_training_data, build, config, folder)
    with console.step("build-item-models", 3) as advance, folder.attempt():
        sizes = executors.map(partial(_cluster, data_of), VIEWS)
        folder.commit_parts("location_clusters", len(VIEWS))
        advance("clustered the locations")

        tasks = max(executors.cores, build.facts.rows.used // PAIRS_A_TASK)  # a cluster may have few executors so far
        executors.map(partial(_fit_shard, data_of), [Shard(number, tasks) for number in range(tasks)])
        for table in filter(None, (kind.table for kind in pipeline.ITEM_MODELS)):
            folder.commit_parts(table, tasks * len(VIEWS))
        folder.commit_parts("rating_predictions", 0 if build.facts.mean_rating[HOLDOUT] is None else tasks)
        advance("fitted the partitions")

        executors.map(partial(_fit_and_save, data_of), VIEWS)
        saved = [state.exists(folder / view, "catalog") for view in VIEWS]
        folder.check_whole(sum(saved), len(saved))
        advance("saved the models")
    facts = ItemModels(cluster_users=sizes[VIEWS.index(FULL)], versions=bundles.model_versions())
    return catalog.add(facts, folder, build.build_id, model_id, config)


def _training_data(build: Entry[Build], config: Config, folder: Folder, view: str) -> TrainingData:
    return TrainingData(View(build, view), config, folder)


def _cluster(data_of: Callable[[str], TrainingData], view: str) -> list[int]:
    """Returns each cluster's users."""
    data = data_of(view)
    places = cluster_locations(data.view, data.histories, data.config)
    data.folder.write_part("location_clusters", view, [places.table])
    return np.bincount(*places.clusters.T).astype(int).tolist()


def _fit_shard(data_of: Callable[[str], TrainingData], shard: Shard) -> None:
    for view in VIEWS:
        data, part = data_of(view), f"{view}-{shard.number}"
        for kind in pipeline.ITEM_MODELS:
            if kind.table:
                data.folder.write_part(kind.table, part, kind.fit_shard(data, shard))
        if view == HOLDOUT and data.view.build.facts.mean_rating[view] is not None:
            data.folder.write_part("rating_predictions", part, [ratings.held_out_predictions(data, shard)])


def _fit_and_save(data_of: Callable[[str], TrainingData], view: str) -> None:
    data = data_of(view)
    for kind in pipeline.ITEM_MODELS:
        kind.fit(data).save(data.folder / view)
    state.save(data.folder / view, "catalog", data.view.catalog(data.histories))
