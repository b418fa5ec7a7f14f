"""Decides whether a newly evaluated model takes the place of the one in service."""

import math
from dataclasses import dataclass

from pyarrow.dataset import field

from ra_ngcf.config.settings import Config
from ra_ngcf.evaluation import drift
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.judged import NEW
from ra_ngcf.evaluation.measure import BLEND
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.records import Build, Evaluation, Outcome
from ra_ngcf.lake.schemas import TEST
from ra_ngcf.retrieval.popular import Popular

BASELINE = "popularity"
NOT_COMPARED = "It could not be held against the model in service, which has no test figure of the same split and k."
MOST_LEAD_LOST = 1 / 3  # a lead moves from week to week, with the season and with the rows that are held out


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    reason: str
    leads: Leads | None = None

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
    def of(cls, rows: list[dict], metric: str) -> Lead | None:
        """From a model's rows of `metrics`."""
        found = {row["scorer"]: row for row in rows if (row["split"], row["metric"]) == (TEST, metric)}
        if BLEND not in found or found[BLEND]["high"] is None:
            return None
        return cls(found[BLEND]["value"], found[BASELINE]["value"], found[BLEND]["high"] - found[BLEND]["value"])

    def clearly_below(self, other: Lead) -> bool:
        """By more than chance, and by much, both as a difference from the baseline and as a multiple of it."""
        lead, others = self.model - self.baseline, other.model - other.baseline
        kept = 1 - MOST_LEAD_LOST
        return (
            others - lead > math.hypot(self.margin, other.margin)
            and lead < kept * others
            and lead * other.baseline <= kept * others * self.baseline
        )


@dataclass(frozen=True)
class Leads:
    """The model in service has seen most of the candidate's test rows, so each is judged on its own."""

    k: int
    new: Lead
    old: Lead

    def per_100(self, precision: float) -> int:
        """The visits found for every 100 users."""
        return round(100 * self.k * precision)

    def worse(self) -> str | None:
        if not self.new.clearly_below(self.old):
            return None
        return (
            f"It is clearly worse than the model in service: for every 100 users, its lists of {self.k} found "
            f"{self.per_100(self.new.model)} visits where popularity's found {self.per_100(self.new.baseline)}, and "
            f"that model's found {self.per_100(self.old.model)} against {self.per_100(self.old.baseline)}."
        )


def decide(catalog: Catalog, build: Entry[Build], findings: Findings) -> Verdict:
    """It goes by the visits found, as the report does."""
    incumbent, judged = catalog.published(), findings.judged.get(NEW)
    reasons = ["It is clearly worse than popularity."] if judged and judged.lead(Popular.label).sign < 0 else []
    newer, leads = incumbent and is_past(catalog, build), None
    if incumbent and not newer:
        before, config = catalog.build_of(incumbent), catalog.config
        leads = _leads(catalog, incumbent, findings) if before.facts.split == build.facts.split else None
        checks = [
            shrinkage(catalog, build, config),
            drift.staleness(before, build, config),
            drift.rewriting(before, build, config),
            leads.worse() if leads else None,
        ]
        reasons += filter(None, checks)
    if reasons:
        return Verdict(Outcome.REFUSED, " ".join(reasons), leads)
    if newer:
        return Verdict(Outcome.PAST, f"The model in service has visits from after {build.facts.as_of}, so it stays.")
    if findings.split != TEST:
        return Verdict(Outcome.UNMEASURED, "The model is unmeasured: the data has no test rows to judge it by.")
    if incumbent and not leads:
        return Verdict(Outcome.PASSED, f"It is not clearly behind popularity. {NOT_COMPARED}")
    return Verdict(
        Outcome.PASSED, f"It is not clearly behind popularity{' or the model in service' * bool(leads)}.", leads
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


def _leads(catalog: Catalog, incumbent: Entry[Evaluation], findings: Findings) -> Leads | None:
    """At the first k that both were measured at."""
    theirs = catalog.lake.read("metrics", where=field("model_id") == incumbent.model_id).to_pylist()
    ours = findings.rows
    for k in findings.ks:
        if (new := Lead.of(ours, f"precision@{k}")) and (old := Lead.of(theirs, f"precision@{k}")):
            return Leads(k, new, old)
    return None
