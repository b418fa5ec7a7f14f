"""The papers' figures, as SVG text."""

import contextlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from ra_ngcf.core import earth
from ra_ngcf.core.arrays import Array

INK, ACCENT, WARM, MUTED = "#1d2733", "#0f7b6c", "#d9662b", "#aab4be"
COLORS = [ACCENT, WARM, "#3b6fb6", "#9a5fb4", "#c9a227", "#c2455e", "#5ba8c9", "#7a8b3a", "#8a6a52", "#66727e"]
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "ra-ngcf",
    "text.parse_math": False,  # users' text is not TeX
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.prop_cycle": cycler(color=COLORS),
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), MUTED),
}
CITY_KM = 45


@contextlib.contextmanager
def styled() -> Iterator[None]:
    """Figures are drawn within this. A glyph that matplotlib's font lacks is no matter: the browser draws the text."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore", category=UserWarning):
        yield


def panels(count: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure((width, height), layout="constrained")
    return figure, list(figure.subplots(1, count, squeeze=False)[0])


def svg(figure: Figure) -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", dpi=130, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return "<svg" + text.getvalue().partition("<svg")[2]


def grouped_bars(frame: pd.DataFrame, title: str, width: float = 4.7) -> str:
    """A group for each row, and a bar for each column."""
    figure, (axes,) = panels(1, width, 2.9)
    for at, (name, values) in enumerate(frame.items()):
        offset = (at + 0.5) * 0.8 / frame.shape[1] - 0.4
        axes.bar(np.arange(len(frame)) + offset, values, 0.8 / frame.shape[1], label=str(name))
    slant = 45 if len(frame) > 8 else 0
    axes.set_xticks(range(len(frame)), map(str, frame.index), rotation=slant, ha="right" if slant else "center")
    axes.set(title=title, xlabel=frame.index.name)
    figure.legend(loc="outside lower center", ncols=frame.shape[1])
    return svg(figure)


def items_per_region(sizes: Array, width: float = 4.7) -> str:
    figure, (axes,) = panels(1, width, 2.9)
    axes.fill_between(
        np.arange(len(sizes) + 1), np.append(np.sort(sizes)[::-1], 0), step="post", linewidth=0, rasterized=True
    )
    axes.set(title="Items in each region", xlabel="regions, fullest first", xlim=0, ylim=0)
    return svg(figure)


def correlogram(frame: pd.DataFrame) -> str:
    figure, every = panels(frame.measure.nunique(), 9.6, 2.7)
    labels = {"all": "all items", "unpopular": "without the most popular 20%"}
    for axes, (measure, rows) in zip(every, frame.groupby("measure", sort=False), strict=True):
        for items, lags in rows.groupby("items"):
            axes.plot(lags.lag_km + 50, lags.similarity, marker="o", markersize=2.5, linewidth=0.8, label=labels[items])
        axes.set(title=str(measure).capitalize(), xlabel="km apart")
    figure.legend(*every[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return svg(figure)


def user_maps(items: Array, users: dict[str, dict[str, Array]]) -> str:
    """For each user, labelled sets of coordinates over all the items, in the city that holds most of the first set."""
    figure, every = panels(len(users), 9.6, 3.5)
    marks = [{"c": INK, "s": 16}, {"c": WARM, "s": 26, "marker": "^"}, {"c": ACCENT, "s": 90, "marker": "*"}]
    for axes, (user, sets) in zip(every, users.items(), strict=True):
        first = next(iter(sets.values()))
        middle = earth.positions(first[np.linalg.norm(first - np.median(first, axis=0), axis=1).argmin()])
        near = [points[earth.distance_km(earth.positions(points), middle) < CITY_KM] for points in sets.values()]
        for label, points, mark in zip(sets, near, marks, strict=False):
            _scatter(axes, points, label=label, **mark)
        _frame(axes, np.concatenate(near), user[:40], items)
    figure.legend(*every[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return svg(figure)


def _scatter(axes: Axes, points: Array, **marks: Any) -> Any:
    return axes.scatter(points[:, 1], points[:, 0], linewidths=0, rasterized=len(points) > 500, **marks)


def _frame(axes: Axes, points: Array, title: str, items: Array) -> None:
    """A square of ground around the points, with a scale in place of ticks. The items draw its streets and towns."""
    (south, west), (north, east) = points.min(axis=0), points.max(axis=0)
    latitude, longitude = (south + north) / 2, (west + east) / 2
    squeeze = max(np.cos(np.radians(latitude)), 0.1)
    half = max(north - south, (east - west) * squeeze, 0.01) * 0.58
    ground = items[(abs(items - (latitude, longitude)) < (half, half / squeeze)).all(axis=1)][:20_000]
    axes.scatter(ground[:, 1], ground[:, 0], s=2, c=MUTED, linewidths=0, alpha=0.6, rasterized=True, zorder=0)
    axes.set(xlim=(longitude - half / squeeze, longitude + half / squeeze), ylim=(latitude - half, latitude + half))
    axes.set(
        title=title, xticks=[], yticks=[], facecolor="#f3f5f7", box_aspect=1, xlabel=f"{half * 222.4:,.0f} km across"
    )
    axes.spines[:].set_visible(False)
