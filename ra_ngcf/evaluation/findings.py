"""What an evaluation found, and the verdicts and breakdowns drawn from it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from ra_ngcf.data import ids
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.evaluation.judged import ALL, NEW, Judged
from ra_ngcf.evaluation.measure import BLEND, Measured
from ra_ngcf.evaluation.significance import Estimate, estimate
from ra_ngcf.lake.schemas import TEST
from ra_ngcf.ranker.lists import Bundle


def place_label(location_id: str, name: str | None) -> str:
    """A postal code follows its name. A cell has its name alone."""
    return name if name and ids.is_cell(location_id) else " ".join(filter(None, (name, location_id)))


@dataclass(frozen=True)
class Findings:
    bundle: Bundle  # of `holdout`, with the ranker that was measured
    held_out: dict[str, HeldOut]  # by split
    test: HeldOut  # with the users who only returned
    measured: dict[str, dict[str, Measured]]  # by split and scorer; a split with no positives is left out
    all_visits: dict[str, Measured]  # on test, by scorer; empty where nobody returns
    predictions: pa.Table  # of `rating_predictions`
    ks: list[int]
    sampled: bool  # whether there are more users than these

    @property
    def k(self) -> int:
        return self.ks[0]

    @property
    def split(self) -> str | None:
        """The one that verdicts go by: test, where there is one."""
        return next(reversed(self.measured), None)

    @cached_property
    def judged(self) -> dict[str, Judged]:
        """First visits, and where people return all visits, as the report counts them."""
        if not self.split or BLEND not in self.measured[self.split]:
            return {}
        found = {
            NEW: Judged.of_measured(NEW, self.bundle, self.held_out[self.split], self.measured[self.split], self.k)
        }
        if self.all_visits:
            found[ALL] = Judged.of_measured(ALL, self.bundle, self.test, self.all_visits, self.k)
        return found

    @cached_property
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

    def recall_by_location(self, scorer: str) -> pd.Series:
        """By id, the most populous first."""
        assert self.split
        users, recall = self.held_out[self.split].users, self.measured[self.split][scorer].per_user[f"recall@{self.k}"]
        groups = pd.Series(recall).groupby(users.table["location_id"].to_pandas())
        return groups.mean()[groups.size().sort_values(ascending=False, kind="stable").index]
