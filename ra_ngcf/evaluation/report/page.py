"""Puts the page together: the verdict first, in plain words, and then the evidence."""

from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from functools import cached_property
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from ra_ngcf.bundles import ModelEntries, with_user_rows
from ra_ngcf.config.settings import Config
from ra_ngcf.evaluation import correlogram
from ra_ngcf.evaluation.gate import Verdict
from ra_ngcf.evaluation.judged import OURS, Judged
from ra_ngcf.evaluation.measure import BLEND, scorers
from ra_ngcf.evaluation.report import drawing, sections
from ra_ngcf.evaluation.report.document import Report
from ra_ngcf.evaluation.report.drawing import Chart
from ra_ngcf.lake.builds import ACTIVE, View
from ra_ngcf.lake.schemas import FULL, HOLDOUT
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.locations import Locations
from ra_ngcf.ranker.lists import Bundle

SAMPLED_USERS, AREAS_SHOWN = 200, 6
CORRELOGRAM_LOCATIONS, CORRELOGRAM_KM = 300, 400
TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("ra_ngcf.evaluation.report", "."),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
TEMPLATES.filters |= {
    "count": lambda number: f"{round(number):,}",
    "found_in": lambda name, judged: judged.found(name),
    "signed": lambda number: f"{round(number):+,}".replace("-", "−"),
    "percent": lambda share: f"{share:.0%}" if share >= 0.095 or not share else f"{share:.1%}",
    "day": lambda day: f"{day.day} {day:%B %Y}",
    "figure": lambda value: "–" if value != value else f"{value:,.1f}" if value > 1 else f"{value:.3f}",
}


@dataclass(frozen=True)
class Evidence:
    config: Config
    view: View  # `full`, of the model's build
    fitted: ModelEntries
    bundle: Bundle  # that is published, or would be
    measured: Bundle  # that made the judged lists
    judged: dict[str, Judged]  # by title; the first leads
    period: tuple[date, date] | None  # of the visits that were judged, where time split them off
    is_sampled: bool
    rows: list[dict[str, Any]] = field(default_factory=list)  # of `metrics`, for the split that was judged

    def report(self, model_id: str | None = None, verdict: Verdict | None = None, is_published: bool = False) -> Report:
        """With no model, it is of a backtest."""
        about = {"model_id": model_id, "verdict": verdict, "is_published": is_published, "today": datetime.now(UTC)}
        return Report(TEMPLATES.get_template("page.html").render(about | self._sections))

    @cached_property
    def _sections(self) -> dict[str, Any]:
        main, training, locations = (
            next(iter(self.judged.values()), None),
            self.fitted.training,
            self.bundle.models[LocationClusters],
        )
        areas = sections.by_area(main, self.measured) if main else pd.DataFrame({"lead": []})
        curve = pd.DataFrame(training.facts.fits[HOLDOUT].curve if training else []).dropna()
        sample = self.view.sample(SAMPLED_USERS)
        users = with_user_rows(self.view.histories(sample & ACTIVE), self.bundle, self.fitted.user_rows(FULL, sample))
        return {
            "evidence": self,
            "ours": OURS,
            "drawing": drawing,
            "build": self.view.build.facts,
            "main": main,
            "histories": main and sections.by_history(main),
            "busiest": areas[:AREAS_SHOWN],
            "worst": areas.sort_values("lead", kind="stable")[:AREAS_SHOWN] if len(areas) > AREAS_SHOWN else areas[:0],
            "examples": sections.examples(main, self.measured, self.config.scoring.verb) if main else [],
            "influences": sections.influences(self.bundle, self.bundle.batch(users), self.config.scoring)
            if len(users)
            else [],
            "training": training and training.facts,
            "curve": Chart.of(curve.epoch.to_numpy(), curve.recall.to_numpy())
            if "recall" in curve and len(curve) > 1
            else None,
            "similar_places": sections.similar_places(locations),
            "clusters": int(locations.clusters[:, 0].max(initial=-1)) + 1,
            "correlogram": self._correlogram(),
        } | self._tables()

    def _correlogram(self) -> Chart | None:
        assert self.fitted.item_models
        places = Locations.read(self.fitted.item_models.folder, FULL).table
        if not (lags := correlogram.of_locations(self.view, places, CORRELOGRAM_LOCATIONS, CORRELOGRAM_KM)):
            return None
        own = lags.to_pandas().query("items == 'all' and measure == 'cosine'")
        return Chart.of(own.lag_km.to_numpy(), own.similarity.to_numpy()) if len(own) > 2 else None

    def _tables(self) -> dict[str, Any]:
        rows = pd.DataFrame(self.rows, columns=["scorer", "metric", "value"])
        sources = scorers(self.measured) | scorers(self.measured, returns=True)
        labels = {BLEND: OURS} | dict(source.scorer(self.measured.models) for source in sources.values())
        k, wanted = self.config.evaluation.k[0], ["recall", "ndcg", "catalog_coverage", "distance_km"]
        own = rows[rows.metric.isin([f"{name}@{k}" for name in wanted])]
        table = own.pivot_table("value", "scorer", "metric", sort=False).rename(index=labels)
        ratings = rows[np.isin(rows.metric, ["rmse", "coverage"])]
        return {
            "metrics": table.rename(columns=lambda name: name.partition("@")[0]),
            "ratings": dict(zip(ratings.metric, ratings.value, strict=True)),
        }
