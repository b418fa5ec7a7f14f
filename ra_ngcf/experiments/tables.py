"""Trials → the tables that an experiment writes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ra_ngcf.evaluation.significance import wilcoxon


@dataclass(frozen=True)
class Trial:
    """One variant under one seed."""

    figures: dict[str, float]  # on test
    validation: float  # higher is better
    per_user: dict[str, float]  # the first figure, or RMSE, by user key
    by_region: dict[str, float]  # recall in the busiest locations


def summary(trials: dict[str, list[Trial]]) -> pd.DataFrame:
    """Mean ± standard deviation over the seeds."""

    def spread(values: pd.Series) -> str:
        return f"{values.mean():.4f}" + (f" ± {values.std():.4f}" if len(values) > 1 else "")

    rows = {name: pd.DataFrame([trial.figures for trial in seeds]).apply(spread) for name, seeds in trials.items()}
    return pd.DataFrame(rows).T.rename_axis("variant").reset_index()


def every_seed(trials: dict[str, list[Trial]], seeds: list[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {"variant": name, "seed": seed, **trial.figures, "validation": abs(trial.validation)}
        for name, own in trials.items()
        for seed, trial in zip(seeds, own, strict=True)
    )


def best(trials: dict[str, list[Trial]]) -> str:
    """By validation alone."""
    return max(trials, key=lambda name: np.mean([trial.validation for trial in trials[name]]))


def tests(trials: dict[str, list[Trial]], pairs: list[tuple[str, str]]) -> pd.DataFrame:
    """On the users that both variants have, each averaged over the seeds."""
    rows = []
    for names in pairs:
        both = pd.concat([pd.DataFrame([t.per_user for t in trials[name]]).mean() for name in names], axis=1).dropna()
        first, second = both.to_numpy().T
        rows.append([*names, f"{(first - second).mean():+.4f}", f"{wilcoxon(first, second):.2g}"])
    return pd.DataFrame(rows, columns=["variant", "against", "mean difference for a user", "Wilcoxon p"])


def by_region(trials: dict[str, list[Trial]], names: list[str]) -> pd.DataFrame:
    return pd.DataFrame({name: pd.DataFrame([trial.by_region for trial in trials[name]]).mean() for name in names})


def markdown(frame: pd.DataFrame) -> str:
    """Cells are escaped, since names and ids are users' text."""
    rows = [[escaped(cell) for cell in row] for row in [frame.columns, *frame.to_numpy()]]
    return "\n".join("| " + " | ".join(row) + " |" for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]])


def escaped(text: object) -> str:
    return "".join(f"&#{ord(letter)};" if letter in "<>&|[]*`\\\n" else letter for letter in str(text))
