"""`tune`: an Optuna search over settings, judged on validation rows. It has its own lake, and publishes nothing."""

import contextlib
import io
import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import optuna
import yaml
from optuna.storages.journal import JournalFileBackend
from optuna.trial import TrialState

from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config import loading
from ra_ngcf.config.settings import Config, Section
from ra_ngcf.core import console
from ra_ngcf.errors import UserError, printable
from ra_ngcf.evaluation.assess import cross_validated
from ra_ngcf.evaluation.significance import estimate
from ra_ngcf.experiments.trials import OF_BUILD, Trials, fingerprint
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import ItemModels, Training
from ra_ngcf.stages.build_item_models import build_item_models
from ra_ngcf.stages.launch import launch

DEFAULT_TRIALS = 20
TUNABLE = ("model", "train", "neighbors", "regions")  # the others would change what is judged, or change nothing
SPACE: dict[str, Any] = {
    "model.dimensions": [32, 64, 128],
    "model.layers": [1, 2, 3],
    "model.dropout": {"low": 0.0, "high": 0.4},
    "model.fusion_weight": {"low": 0.3, "high": 2.0, "log": True},
    "train.temperature": {"low": 0.07, "high": 0.25, "log": True},
    "train.popularity": {"low": 0.2, "high": 1.0},
    "train.learning_rate": {"low": 0.005, "high": 0.05, "log": True},
    "neighbors.top": [100, 200, 400],
}


class Range(Section):
    low: float
    high: float
    log: bool = False


@dataclass
class _Search:
    settings: dict[str, Any]  # of the config file
    file: Path
    space: dict[str, Any]
    lake: Folder
    item_models: dict[str, Entry[ItemModels]] = field(default_factory=dict)  # by the settings that make them

    def config(self, changes: dict[str, Any]) -> Config:
        own = {"lake": self.lake.location, "train.refit": False}
        return loading.build(loading.changed(self.settings, changes | own), self.file)

    def __call__(self, trial: optuna.Trial) -> float:
        """The first trial to finish is of the config as it is."""
        is_first = not trial.study.get_trials(False, [TrialState.COMPLETE])
        changes = {} if is_first else {key: self._suggested(trial, key) for key in self.space}
        config = self.config(changes)
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            build = Trials(self.lake / "trials").build(config)
            model_id = launch(config, build.build_id)
            training = Catalog(config).latest(Training, model_id=model_id)
            if (key := build.path + config.neighbors.model_dump_json()) not in self.item_models:
                self.item_models[key] = build_item_models(config, model_id=training.model_id)
            found = estimate(cross_validated(config, build, ModelEntries(training, self.item_models[key])))
        training.folder.delete()
        trial.set_user_attr("changes", changes)
        trial.set_user_attr("margin", (found.high or found.value) - found.value)
        return found.value

    def _suggested(self, trial: optuna.Trial, key: str) -> Any:
        if isinstance(values := self.space[key], list):
            return json.loads(trial.suggest_categorical(key, list(map(json.dumps, values))))
        if isinstance(_setting(self.config({key: _spelt(values.low)}), key), int):
            return trial.suggest_int(key, int(values.low), int(values.high), log=values.log)
        return float(f"{trial.suggest_float(key, values.low, values.high, log=values.log):.3g}")


def tune(
    file: Path, overrides: list[str], space_file: Path | None, trials: int | None, minutes: float | None, output: Path
) -> None:
    """`trials` counts those of earlier calls on the same data, settings and space, which are kept beside `output`."""
    config, given = loading.load(file, overrides), loading.read_yaml(space_file) if space_file else SPACE
    if output.resolve() == file.resolve():
        raise UserError(f"--output would replace {file}. Name another file.")
    name = fingerprint(config, {*OF_BUILD, *TUNABLE, "evaluation"}, given)
    search = _Search(
        loading.overridden(file, overrides),
        file,
        _space(given, space_file or file),
        Folder(config.lake) / "tuning" / name,
    )
    for key, values in search.space.items():  # a mistake is found now, and not in some later trial
        for value in values if isinstance(values, list) else map(_spelt, (values.low, values.high)):
            search.config({key: value})

    optuna.logging.set_verbosity(optuna.logging.CRITICAL)
    output.parent.mkdir(parents=True, exist_ok=True)
    journal = JournalFileBackend(str(output.with_suffix(".journal")))
    study = optuna.create_study(
        storage=optuna.storages.JournalStorage(journal), study_name=name, direction="maximize", load_if_exists=True
    )
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=6, seed=config.seed + len(study.trials))
    done = len(study.get_trials(False, [TrialState.COMPLETE]))
    if done:
        console.err.print(f"Resumed after {done} trial(s).")
    left = None if minutes and not trials else max(0, (trials or DEFAULT_TRIALS) - done)
    try:
        after_each = [lambda study, _: _write(study, search, output), _announce]
        study.optimize(search, left, minutes and minutes * 60, callbacks=after_each)
    finally:
        (search.lake / "models").delete()
    _write(study, search, output)
    _summarise(study, config, output)


def _space(given: dict[str, Any], file: Path) -> dict[str, Any]:
    for key, values in given.items():
        if not re.match(rf"({'|'.join(TUNABLE)})\.", key) or not (values and isinstance(values, list | dict)):
            raise UserError(
                f"{file}: {key} must be a dotted setting of {', '.join(TUNABLE)}, with a list or {{low, high}}."
            )
    space = {key: own if isinstance(own, list) else loading.validated(Range, own, file) for key, own in given.items()}
    if unfit := [
        key
        for key, own in space.items()
        if isinstance(own, Range) and (own.low > own.high or (own.log and own.low <= 0))
    ]:
        raise UserError(f"{file}: {unfit[0]} needs low below high, and above 0 with log.")
    return space


def _spelt(value: float) -> str:
    return f"{value:.10g}"


def _setting(config: Config, key: str) -> Any:
    section, _, name = key.partition(".")
    return config.model_dump(mode="json")[section][name]


def _announce(_: optuna.Study, trial: optuna.trial.FrozenTrial) -> None:
    """Once it is in the journal, so that a trial that was shown is never lost."""
    changes = trial.user_attrs["changes"] or "with the config as it is"
    console.err.print(printable(f"trial {trial.number}: {trial.value:.4f}, {changes}"))


def _write(study: optuna.Study, search: _Search, output: Path) -> None:
    """A whole config, whose paths hold wherever it is."""
    best = loading.build(loading.changed(search.settings, study.best_trial.user_attrs["changes"]), search.file)
    text = yaml.safe_dump(best.model_dump(mode="json", exclude_unset=True), sort_keys=False, allow_unicode=True)
    output.write_text(text, encoding="utf-8")


def _summarise(study: optuna.Study, config: Config, output: Path) -> None:
    finished, best = study.get_trials(False, [TrialState.COMPLETE]), study.best_trial
    lines = {
        "the config as it is": f"{finished[0].value:.4f} ± {finished[0].user_attrs['margin']:.4f}",
        "the best trial": f"{best.value:.4f}, a little high as the best of many; a backtest can confirm it",
        **best.user_attrs["changes"],
        "written to": output,
    }
    console.facts(f"NDCG@{config.evaluation.k[0]} on validation rows, after {len(finished)} trial(s)", lines)
