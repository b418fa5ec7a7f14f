"""`build-item-models`: cluster the locations, then fit every model of the pipeline but the graph model."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf import bundles, pipeline
from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.core.executors import Executors
from ra_ngcf.lake import state
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build, ItemModels, Training
from ra_ngcf.lake.schemas import FULL, HOLDOUT, TEST, VALIDATION, VIEWS
from ra_ngcf.models import rating_jobs
from ra_ngcf.models.base import TrainingData
from ra_ngcf.models.fitting import fit_models
from ra_ngcf.models.locations import Locations
from ra_ngcf.stages import summaries


def spark_executors(config: Config) -> Executors:
    from ra_ngcf.spark.executors import SparkExecutors
    from ra_ngcf.spark.session import session

    return SparkExecutors(session(config))


def build_item_models(config: Config, build_id: str | None = None, model_id: str | None = None) -> Entry[ItemModels]:
    """They join the named model, else the build's newest, else start a model that has no graph vectors."""
    catalog = Catalog(config)
    if model_id:
        build = catalog.build_of(catalog.latest(Training, build_id, model_id))
    else:
        build = catalog.latest(Build, build_id)
        trainings = catalog.all(Training, build.build_id)
        model_id = trainings[-1].model_id if trainings else new_id()
    entry = fit_item_models(catalog, build, model_id, config, spark_executors(config))
    summaries.item_models(entry)
    return entry


def fit_item_models(
    catalog: Catalog,
    build: Entry[Build],
    model_id: str,
    config: Config,
    executors: Executors,
    meanwhile: Callable[[], None] | None = None,
) -> Entry[ItemModels]:
    """They count only once what is done `meanwhile` has succeeded too."""
    folder = catalog.lake / "models" / model_id / f"{ItemModels.kind}-{new_id()}"
    with console.step("build-item-models"), folder.attempt():
        fit = partial(_fit, build, config, folder, executors)
        if meanwhile:
            _beside(fit, meanwhile)
        else:
            fit()
    users = np.bincount(*Locations.read(folder, FULL).clusters.T).astype(int).tolist()
    facts = ItemModels(cluster_users=users, versions=bundles.model_versions())
    return catalog.add(facts, folder, build.build_id, model_id, config)


def _beside(fit: Callable[[], None], meanwhile: Callable[[], None]) -> None:
    thread = ThreadPoolExecutor(1)
    fitting = thread.submit(fit)
    thread.shutdown(wait=False)  # so that Ctrl-C need not wait for it
    try:
        meanwhile()
    except Exception:
        wait([fitting])  # or it would write on, after its folder is deleted
        raise
    fitting.result()


def _fit(build: Entry[Build], config: Config, folder: Folder, executors: Executors) -> None:
    views = {name: TrainingData(View(build, name), config, folder) for name in VIEWS}
    tasks = fit_models(pipeline.ITEM_MODELS, list(views.values()), executors)
    folder.commit_parts("similar_items", tasks)
    folder.create("rating_predictions")
    if views[HOLDOUT].mean_rating is not None and len(pairs := _held_out_ratings(views[HOLDOUT])):
        folder.append("rating_predictions", rating_jobs.predicted(views[HOLDOUT], executors, pairs))
    for name, data in views.items():
        state.save(folder / name, "catalog", data.view.catalog(data.totals["visitors"], data.totals["visits"]))
    (folder / "work").delete()


def _held_out_ratings(data: TrainingData) -> pa.Table:
    """Of the users that evaluation samples."""
    sample = data.view.sample(data.config.evaluation.max_users) & field("holdout_rating").is_valid()
    by_split = {split: data.view.held_out(split, sample) for split in (VALIDATION, TEST)}
    pairs = pa.concat_tables(rows.append_column("split", pa.repeat(name, len(rows))) for name, rows in by_split.items())
    return pairs.rename_columns({"holdout_rating": "rating"})
