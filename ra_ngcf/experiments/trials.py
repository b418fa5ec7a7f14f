"""Runs one variant under one seed, unless the experiment's folder has its result already."""

import functools
import hashlib
import json
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

from pyarrow.dataset import field

import ra_ngcf
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config
from ra_ngcf.data import dates
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import held_out
from ra_ngcf.evaluation.assess import assess
from ra_ngcf.evaluation.measure import BLEND
from ra_ngcf.experiments import protocol
from ra_ngcf.experiments.tables import Trial
from ra_ngcf.ingest import files
from ra_ngcf.lake import builds
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, Training
from ra_ngcf.lake.schemas import HOLDOUT, TEST, VALIDATION
from ra_ngcf.models import ratings
from ra_ngcf.models.base import TrainingData
from ra_ngcf.models.location_clusters import clustered
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.build_item_models import build_item_models
from ra_ngcf.stages.launch import launch

OF_BUILD = {"seed", "interactions", "items", "users", "postal_codes", "regions", "filter", "split", "ratings"}
OF_MEASURE = {
    "graph": {"model", "train", "evaluation"},
    "blend": {"model", "train", "evaluation", "neighbors"},
    "partitions": {"neighbors"},
}
REGIONS_SHOWN = 20
LIBRARIES = ("torch", "numpy", "scipy", "numba", "scikit-learn", "pyspark")


@dataclass(frozen=True)
class Trials:
    folder: Folder

    def build(self, config: Config) -> Entry[Build]:
        """Reused while its settings, its files and the code are the same."""
        key = fingerprint(config, OF_BUILD)
        if not (path := self._saved(key)):
            self.folder.write_json(key, path := build_graph(config).path)
        return Catalog(config).at(Build, path)

    def trial(self, config: Config, measure: str, seed: int) -> Trial:
        build = self.build(config)
        key = fingerprint(config, OF_MEASURE[measure], [build.path, measure, seed])
        config = config.model_copy(update={"seed": seed})
        if saved := self._saved(key):
            return Trial(**saved)
        trial = _partitions(config, build) if measure == "partitions" else _lists(config, build, measure == "blend")
        self.folder.write_json(key, asdict(trial))
        return trial

    def _saved(self, key: str) -> Any:
        return self.folder.read_json(key) if self.folder.has_file(f"{key}.json") else None


def fingerprint(config: Config, sections: set[str], more: Any = None) -> str:
    """Of some settings, the files and the code. A Spark table has no files to go by, so it counts as new each day."""
    inputs = [asdict(file) for path in config.input_paths() for file in files.find(path)]
    day = any(source and source.table for source in (config.interactions, config.items, config.users)) and dates.today()
    made_of = [config.model_dump(include=sections), inputs, str(day), more, _code()]
    return hashlib.sha256(json.dumps(made_of).encode()).hexdigest()[:20]


@functools.cache
def _code() -> list[str]:
    """The package's own source, and the versions of the libraries that compute."""
    sources = sorted(Path(ra_ngcf.__file__).parent.rglob("*.py"))
    return [hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest(), *map(metadata.version, LIBRARIES)]


def _lists(config: Config, build: Entry[Build], whole: bool) -> Trial:
    model_id = launch(config, build.build_id)
    catalog = Catalog(config)
    vectors = catalog.latest(Training, model_id=model_id)
    item_models = build_item_models(config, model_id=vectors.model_id) if whole else None
    findings, scorer = (
        assess(config, build, ModelEntries(vectors, item_models)).findings,
        BLEND if whole else config.model.kind,
    )
    (catalog.lake / vectors.owner).delete()
    if len(findings.measured) < 2:
        raise UserError("An experiment needs both validation and test rows.")
    validation, test = (findings.measured[split][scorer].per_user for split in (VALIDATION, TEST))
    names = [f"{metric}@{k}" for k in config.evaluation.k for metric in ("recall", "hit_rate", "ndcg")]
    keys = findings.held_out[TEST].users.column("user_key")
    return Trial(
        {name: float(test[name].mean()) for name in names},
        float(validation[f"ndcg@{findings.k}"].mean()),
        dict(zip(map(str, keys), test[names[0]].tolist(), strict=True)),
        findings.recall_by_location(scorer).head(REGIONS_SHOWN).to_dict(),
    )


def _partitions(config: Config, build: Entry[Build]) -> Trial:
    view, settings, cold = builds.View(build, HOLDOUT), config.neighbors, config.split.cold_user_share
    if build.facts.mean_rating[HOLDOUT] is None:
        raise UserError("measure: partitions needs ratings.")
    histories, locations = view.histories(builds.ACTIVE), clustered(TrainingData(view, config, build.folder))
    partitioning = locations.partitioning(settings.partitioning, config.seed)
    partitions = partitioning.of(histories.column("user_key"), locations.of(histories))
    predict = functools.partial(ratings.predict, settings.predictor, histories.rated, partitioning, partitions)
    rated = builds.first_share(cold or 1) & field("holdout_rating").is_valid()
    (validation, _, _), (figures, keys, errors) = (
        protocol.rating_errors(predict, histories, view.held_out(split, rated)) for split in (VALIDATION, TEST)
    )
    listed = held_out.by_split(view, builds.first_share(cold or protocol.LISTED_SHARE), lambda users: users)[
        TEST
    ].explorers
    figures |= protocol.list_precision(predict, histories, listed, config.seed)
    return Trial(figures, -validation["rmse"], dict(zip(map(str, keys), errors.tolist(), strict=True)), {})
