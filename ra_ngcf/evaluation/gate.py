"""Decides whether a newly evaluated model takes the place of the one in service."""

import math
from dataclasses import dataclass

from pyarrow.dataset import field

from ra_ngcf.config.settings import Config
from ra_ngcf.evaluation import drift
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.measure import BLEND
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.records import Build, Evaluation, Outcome
from ra_ngcf.lake.schemas import TEST

BASELINE = "popularity"
MOST_LEAD_LOST = 1 / 3  # a lead moves from week to week, with the season and with the rows that are held out


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str

    @property
    def publishes(self) -> bool:
        return self.outcome in (Outcome.PASSED, Outcome.UNMEASURED)


@dataclass(frozen=True)
class Lead:
    """A model's figure beside the baseline's, on the model's own test rows."""

    model: float
    baseline: float
    margin: float  # of the model's figure, at 95%

    @classmethod
    def of(cls, rows: list[dict], metric: str) -> "Lead | None":
        """From a model's rows of `metrics`."""
        found = {row["scorer"]: row for row in rows if (row["split"], row["metric"]) == (TEST, metric)}
        if BLEND not in found or found[BLEND]["high"] is None:
            return None
        return cls(found[BLEND]["value"], found[BASELINE]["value"], found[BLEND]["high"] - found[BLEND]["value"])

    def clearly_below(self, other: "Lead") -> bool:
        """By more than chance, and by much, both as a difference from the baseline and as a multiple of it."""
        lead, others = self.model - self.baseline, other.model - other.baseline
        kept = 1 - MOST_LEAD_LOST
        return (
            others - lead > math.hypot(self.margin, other.margin)
            and lead < kept * others
            and lead * other.baseline <= kept * others * self.baseline
        )


def decide(catalog: Catalog, build: Entry[Build], findings: Findings) -> Verdict:
    incumbent, metric = catalog.published(), f"ndcg@{findings.k}"
    versus = findings.comparisons(metric).get(BASELINE)
    reasons = ["It is clearly worse than popularity."] if versus and versus.clearly_behind else []
    newer = incumbent and is_past(catalog, build)
    if incumbent and not newer:
        before, config = catalog.build_of(incumbent), catalog.config
        checks = [
            shrinkage(catalog, build, config),
            drift.staleness(before, build, config),
            drift.rewriting(before, build, config),
            _worse(catalog, incumbent, findings) if before.facts.split == build.facts.split else None,
        ]
        reasons += filter(None, checks)
    if reasons:
        return Verdict(Outcome.REFUSED, " ".join(reasons))
    if newer:
        return Verdict(Outcome.PAST, f"The model in service has visits from after {build.facts.as_of}, so it stays.")
    if findings.split != TEST:
        return Verdict(Outcome.UNMEASURED, "The model is unmeasured: the data has no test rows to judge it by.")
    return Verdict(
        Outcome.PASSED, f"It is not clearly behind popularity{' or the model in service' * bool(incumbent)}."
    )


def is_past(catalog: Catalog, build: Entry[Build]) -> bool:
    """Whether the model in service has visits from after the day that the build is as of."""
    incumbent = catalog.published()
    last_day = incumbent and catalog.build_of(incumbent).facts.last_day
    return bool(last_day and build.facts.as_of < last_day)


def shrinkage(catalog: Catalog, build: Entry[Build], config: Config) -> str | None:
    """The check that needs only the build, so that `run` can make it before training."""
    incumbent = catalog.published()
    return drift.shrinkage(catalog, incumbent, build.facts.sources, build.facts.as_of, config) if incumbent else None


def _worse(catalog: Catalog, incumbent: Entry[Evaluation], findings: Findings) -> str | None:
    """The model in service has seen most of the candidate's test rows, so each is judged on its own."""
    theirs = catalog.lake.read("metrics", where=field("model_id") == incumbent.model_id).to_pylist()
    ours = findings.rows()
    for k in catalog.config.evaluation.k:
        new, old = Lead.of(ours, f"ndcg@{k}"), Lead.of(theirs, f"ndcg@{k}")
        if new and old and new.clearly_below(old):
            return (
                f"It is clearly worse than the model in service: its NDCG@{k} is {new.model:.3f} where popularity's is "
                f"{new.baseline:.3f}, and that model's was {old.model:.3f} against {old.baseline:.3f}."
            )
        if new and old:
            break
    return None
