"""`train` and `build-item-models` for one build, side by side where there is room."""

import gc

from ra_ngcf.config.settings import Config
from ra_ngcf.core import allocator
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import new_id
from ra_ngcf.lake.records import Build, ItemModels
from ra_ngcf.spark.session import session
from ra_ngcf.spark.starting import release_heap
from ra_ngcf.stages import summaries
from ra_ngcf.stages.build_item_models import fit_item_models, spark_executors
from ra_ngcf.stages.launch import launch

LARGE_ROWS = 5_000_000  # from here, a stage has the machine's memory to itself


def fit_both(config: Config, build: Entry[Build]) -> Entry[ItemModels]:
    """Returns the item models, which share their id with the training."""
    model_id = new_id()

    def train() -> None:
        make_room(config, build)
        launch(config, build.build_id, model_id)
        make_room(config, build)

    in_turn = _is_large(build) or config.train.launcher == "spark"  # whose workers need Spark's cores
    if in_turn:
        train()
    executors = spark_executors(config)
    entry = fit_item_models(Catalog(config), build, model_id, config, executors, None if in_turn else train)
    summaries.item_models(entry)
    make_room(config, build)
    return entry


def make_room(config: Config, build: Entry[Build]) -> None:
    """Gives back the memory that the last stage has finished with."""
    if _is_large(build):
        gc.collect()
        allocator.release()
        release_heap(session(config))


def _is_large(build: Entry[Build]) -> bool:
    return build.facts.rows.used >= LARGE_ROWS
