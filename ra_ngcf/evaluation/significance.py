"""How sure a figure is, with users as the sample."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ra_ngcf.core.arrays import Array


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% confidence interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def sign(self) -> int:
        """1 where it is clearly above 0, −1 where clearly below, and else 0."""
        return ((self.low or 0) > 0) - ((self.high or 0) < 0)


def estimate(values: Array) -> Estimate:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else float("nan"))
    mean = float(values.mean())
    margin = float(special.stdtrit(len(values) - 1, 0.975) * values.std(ddof=1) / np.sqrt(len(values)))
    return Estimate(mean, mean - margin, mean + margin)


def wilcoxon(ours: Array, theirs: Array) -> float:
    """The two-sided p of the signed-rank test on the same users."""
    from scipy import stats  # half a second to import

    differences = (ours - theirs)[~np.isnan(ours - theirs)]
    return float(stats.wilcoxon(differences, method="asymptotic").pvalue) if differences.any() else 1.0
