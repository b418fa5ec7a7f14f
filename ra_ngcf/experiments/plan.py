"""An experiment's file."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ra_ngcf.config import loading
from ra_ngcf.config.settings import Config, Location, Section

Settings = dict[str, Any]
Measure = Literal["blend", "graph", "partitions"]
Extra = Literal["statistics", "user_maps", "items_per_region", "similar_locations", "correlogram"]


class Table(Section):
    """Variants that are compared with each other."""

    title: str
    """Also names the table's files."""
    variants: dict[str, Settings | None] = Field(min_length=1)
    """Name → the dotted settings that make it."""
    set: Settings = {}
    """Settings for all of its variants."""
    measure: Measure = "blend"
    """The whole recommender, the graph model alone, or the distant-neighbors paper's protocol."""
    compare: list[tuple[str, str]] = []
    """Pairs of variants for Wilcoxon tests. Default: each against the first."""
    by_region: list[str] = []
    """Variants whose recall is drawn region by region."""

    @model_validator(mode="after")
    def _names_are_variants(self) -> Self:
        named = [*self.by_region, *(name for pair in self.compare for name in pair)]
        if unknown := [name for name in named if name not in self.variants]:
            raise ValueError(f"'{unknown[0]}' is not one of the variants")
        return self


class Experiment(Section):
    """What `ra-ngcf experiment FILE` reads. Relative paths are relative to it."""

    config: Location
    """The config that variants change. Its lake is not touched: the experiment has one of its own."""
    output: Location
    """A local folder for the results."""
    seeds: list[int] = Field(default=[0, 1, 2], min_length=1)
    """For training and clustering. The split keeps the config's own seed."""
    set: Settings = {}
    """Settings for every variant."""
    tables: list[Table] = Field(min_length=1)
    extras: list[Extra] = []
    """Tables and figures that describe the data."""


@dataclass(frozen=True)
class Plan:
    experiment: Experiment
    base: Config
    variants: list[dict[str, Config]]  # for each table


def load(path: Path, overrides: Iterable[str]) -> Plan:
    """Every variant is checked here, before the first one runs."""
    experiment = loading.validated(Experiment, loading.overridden(path, overrides), path)
    file = Path(experiment.config)
    own = {"lake": f"{experiment.output}/lake", "train.refit": False}
    settings = loading.changed(loading.read_yaml(file), experiment.set)

    def config(*changes: Settings | None) -> Config:
        merged = settings
        for change in (*changes, own):
            merged = loading.changed(merged, change or {})
        return loading.build(merged, file)

    variants = [{name: config(table.set, own) for name, own in table.variants.items()} for table in experiment.tables]
    return Plan(experiment, config(), variants)
