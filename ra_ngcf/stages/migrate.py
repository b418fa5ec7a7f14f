"""Brings a model that an earlier release saved up to today's code, the first time that a command needs it.

What has changed is fitted again from the model's own build, under its own settings, into new folders. The graph
model, the tables, the metrics and the model's id stay as they are.
"""

import numpy as np
import pyarrow as pa

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.facets import condition_facet
from ra_ngcf.core import console
from ra_ngcf.core.executors import Executors
from ra_ngcf.core.sparse import ones, padded
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.lake import formats
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Evaluation, ItemModels
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.snapshots import MIGRATED
from ra_ngcf.stages.build_item_models import fit_item_models, spark_executors


def current_model(catalog: Catalog, model: Entry[Evaluation], with_spark: bool = False) -> Entry[Evaluation]:
    """The model itself where it fits today's code, or else the entry that stands in for it."""
    evaluations = catalog.all(Evaluation, model_id=model.model_id)
    stand_ins = [entry for entry in evaluations if entry.facts.migrated_from == model.path]
    if current := next((each for each in (model, *stand_ins) if bundles.is_current(each.folder)), None):
        return current
    from ra_ngcf.evaluation import assess  # imports torch, which a model that is current does not need

    console.err.print(f"Model {model.model_id} is of an earlier release. Refitting its ranker from its build, once.")
    training, item_models = catalog.parents(model)
    fitted = ModelEntries(training, current_item_models(catalog, item_models, with_spark))
    build = catalog.build_of(model)
    folder, full = catalog.lake / model.owner / f"{Evaluation.kind}-{new_id()}", View(build, FULL)
    with folder.attempt():
        bundle = fitted.bundle(full)
        assessment = assess.assess(model.config, build, fitted)
        bundles.save(folder, assessment.published(bundle, model.config.seed))
        _carry_live_items(model.folder, folder, bundle.catalog)
    facts = Evaluation(parents=fitted.paths, outcome=model.facts.outcome, migrated_from=model.path)
    return catalog.add(facts, folder, build.build_id, model.model_id, model.config)


def current_item_models(
    catalog: Catalog, item_models: Entry[ItemModels], with_spark: bool = False
) -> Entry[ItemModels]:
    if item_models.facts.versions == bundles.model_versions():
        return item_models
    console.err.print(f"The item models of {item_models.model_id} are of an earlier release. Refitting them, once.")
    executors = spark_executors(catalog.config) if with_spark else Executors()
    return fit_item_models(catalog, catalog.build_of(item_models), item_models.model_id, item_models.config, executors)


def _carry_live_items(old: Folder, new: Folder, own: ItemCatalog) -> None:
    """Those of the model's last scoring, which may be newer than its build."""
    if not (saved := formats.live_items(old)):
        return
    items = pa.table(saved["items"])
    shape, rows, columns = saved["regions"]
    catalog = ItemCatalog(
        ids=pa.array(saved["items"]["item_id"], pa.string()),
        names=pa.array(saved["items"]["name"], pa.string()),
        coordinates=np.array([saved["items"]["latitude"], saved["items"]["longitude"]], float).T,
        regions=ones(np.array(rows, int), np.array(columns, int), tuple(shape)),
        attributes={group: padded(each, len(items), each.shape[1]) for group, each in own.attributes.items()},
        facets={},
        allowed=np.ones(len(items), bool) if saved["eligible"] else items["allowed"].to_numpy(),
        private=np.pad(own.private, (0, len(items) - len(own))),
    )
    facets = {condition_facet(saved["eligible"]): items["allowed"].cast(pa.string())} if saved["eligible"] else {}
    bundles.save_today(new / MIGRATED, new, catalog.with_facets(catalog.ids, facets).with_facets_of(own))
