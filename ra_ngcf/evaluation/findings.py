"""What an evaluation found, and the verdicts and breakdowns drawn from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ra_ngcf.data import ids
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.evaluation.measure import BLEND, Measured
from ra_ngcf.evaluation.significance import Estimate, estimate, wilcoxon
from ra_ngcf.lake.schemas import TEST
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.ranker.lists import Bundle

HISTORY_BANDS = {0: "0", 1: "1–4", 5: "5–9", 10: "10–19", 20: "20–49", 50: "50–99", 100: "100+"}


def place_label(location_id: str, name: str | None) -> str:
    """A postal code follows its name. A cell has its name alone."""
    return name if name and ids.is_cell(location_id) else " ".join(filter(None, (name, location_id)))


@dataclass(frozen=True)
class Comparison:
    """The ranker's lead over another scorer, on the same users."""

    scorer: str
    theirs: Estimate
    lead: Estimate
    p: float

    @property
    def clearly_behind(self) -> bool:
        return self.lead.high is not None and self.lead.high < 0

    @property
    def clearly_ahead(self) -> bool:
        return self.lead.low is not None and self.lead.low > 0


@dataclass(frozen=True)
class Findings:
    bundle: Bundle  # of `holdout`, with the ranker that was measured
    held_out: dict[str, HeldOut]  # by split
    test: HeldOut  # with the users who only returned
    measured: dict[str, dict[str, Measured]]  # by split and scorer; a split with no positives is left out
    all_visits: dict[str, Measured]  # on test, by scorer; empty where nobody returns
    predictions: pa.Table  # of `rating_predictions`
    k: int
    sampled: bool  # whether there are more users than these

    @property
    def split(self) -> str | None:
        """The one that verdicts go by: test, where there is one."""
        return next(reversed(self.measured), None)

    def comparisons(self, metric: str) -> dict[str, Comparison]:
        values = (
            {name: found.per_user[metric] for name, found in self.measured[self.split].items()} if self.split else {}
        )
        return {
            name: Comparison(name, estimate(theirs), estimate(values[BLEND] - theirs), wilcoxon(values[BLEND], theirs))
            for name, theirs in values.items()
        }

    def rows(self) -> list[dict[str, Any]]:
        """Of the `metrics` table, but for the model's id."""
        found: dict[tuple[str, str, str], Estimate] = {}
        for split, by_scorer in [*self.measured.items(), (TEST, self.all_visits)]:
            for scorer, measured in by_scorer.items():
                found |= {(scorer, split, name): estimate(values) for name, values in measured.per_user.items()}
                found |= {(scorer, split, name): Estimate(value) for name, value in measured.overall.items()}
        for split, pairs in self.predictions.to_pandas().groupby("split"):
            errors = pairs.prediction - pairs.rating
            found["item_item", split, "rmse"] = Estimate(metrics.rmse(errors))
            found["item_item", split, "coverage"] = Estimate(float(pairs.covered.mean()))
            if 0 < pairs.covered.mean() < 1:
                found["item_item", split, "rmse_where_covered"] = Estimate(metrics.rmse(errors[pairs.covered]))
        return [
            dict(zip(("scorer", "split", "metric"), key, strict=True)) | vars(value) for key, value in found.items()
        ]

    def recall_by_user(self) -> pd.DataFrame:
        """A column for each scorer, beside each user's location, home and length of history."""
        assert self.split
        users = self.held_out[self.split].users
        frame = users.table.select(["location_id", "latitude", "longitude"]).to_pandas()
        bands = pd.cut(users.column("size"), [*HISTORY_BANDS, np.inf], right=False, labels=list(HISTORY_BANDS.values()))
        recalls = {name: found.per_user[f"recall@{self.k}"] for name, found in self.measured[self.split].items()}
        return frame.assign(history=bands, **recalls)

    def recall_by_location(self) -> pd.DataFrame:
        """The most populous first."""
        groups = self.recall_by_user().groupby("location_id")
        found = groups.mean(numeric_only=True).assign(users=groups.size())
        names = {}
        if LocationClusters in self.bundle.models:
            locations = self.bundle.models[LocationClusters]
            names = dict(zip(locations.ids.to_pylist(), locations.names.to_pylist(), strict=True))
        found["name"] = [place_label(id, names.get(id)) for id in found.index]
        return found.sort_values("users", ascending=False, kind="stable")
