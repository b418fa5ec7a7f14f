"""One self-contained HTML page on a model: the verdict first, then the evidence."""

from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ra_ngcf import earth
from ra_ngcf.evaluation import figures
from ra_ngcf.evaluation.findings import Findings, place_label
from ra_ngcf.evaluation.gate import Verdict
from ra_ngcf.evaluation.measure import BLEND
from ra_ngcf.ranking.shelf import Shelf
from ra_ngcf.ranking.signals import SIGNALS

SHOWN = 8
SCORERS = {
    BLEND: "Blend",
    "ra_ngcf": "RA-NGCF",
    "ngcf": "NGCF",
    "lightgcn": "LightGCN",
    "mf": "MF",
    "neumf": "NeuMF",
    "item_item": "Item-item",
    "partition_item_item": "Item-item within the cluster",
    "location": "Liked in similar locations",
    "nearby": "Popular nearby",
    "popularity": "Popularity",
}


@dataclass(frozen=True)
class About:
    model_id: str
    verdict: Verdict
    build: dict[str, Any]  # the catalog's details
    training: dict[str, Any] | None
    regions: sparse.csr_array  # [items, regions]
    correlogram: pa.Table | None


def render(findings: Findings, shelf: Shelf, about: About) -> str:
    """`shelf` is the one that is published; the findings are of `holdout`."""
    rows = pd.DataFrame(findings.rows(), columns=["scorer", "split", "metric", "value"])
    rows = rows[rows.split == findings.split]
    of_lists = rows.metric.str.contains("@")
    with figures.styled():
        drawn = _accuracy_figures(findings) | _data_figures(shelf, about)
    page = jinja2.Environment(loader=jinja2.PackageLoader("ra_ngcf.evaluation", "."), autoescape=True, trim_blocks=True)
    return page.get_template("report.html").render(
        about=about,
        findings=findings,
        names=SCORERS,
        figures=drawn,
        recall=findings.comparisons(f"recall@{findings.k}"),
        metrics=rows[of_lists].pivot_table("value", "metric", "scorer", sort=False),
        ratings=dict(zip(rows[~of_lists].metric, rows[~of_lists].value, strict=True)),
        slopes=sorted(zip(SIGNALS, findings.blend.slopes, strict=True), key=lambda pair: -abs(pair[1])),
        locations=findings.recall_by_location().head(SHOWN) if findings.split else pd.DataFrame(),
        similar_places=_similar_places(shelf),
        clusters=int(shelf.clusters[:, 0].max(initial=-1)) + 1,
    )


def _shown(shelf: Shelf) -> np.ndarray:
    """The items' coordinates, without the private places."""
    return shelf.coordinates[~shelf.private]


def _accuracy_figures(findings: Findings) -> dict[str, str]:
    if not findings.split:
        return {}
    users, places = findings.recall_by_user(), findings.recall_by_location().dropna(subset="latitude")
    scorers = [name for name in (BLEND, findings.shelf.graph_kind, "item_item", "popularity") if name in users]
    by_history = users.groupby("history", observed=True)[scorers].mean().rename(columns=SCORERS | {BLEND: "Blend"})
    drawn = {
        "history": figures.grouped_bars(
            by_history.rename_axis("visits known"), f"Recall@{findings.k} by length of history"
        )
    }
    if len(places):
        drawn["recall_map"] = figures.location_map(
            _shown(findings.shelf), places, places[BLEND], f"Recall@{findings.k}"
        )
    if examples := _examples(findings, findings.split):
        drawn["users"] = figures.user_maps(_shown(findings.shelf), examples)
    return drawn


def _examples(findings: Findings, split: str) -> dict[str, dict[str, np.ndarray]]:
    """The sample's first three users with a few visits: chance picks them, not their results."""
    held_out, shelf, examples = findings.held_out[split], findings.shelf, {}
    shown = shelf.located & ~shelf.private
    for user in np.flatnonzero(held_out.users.seen @ shown >= 3)[:3]:
        listed = findings.measured[split][BLEND].lists[user, : findings.k]
        sets = {
            "visited before": held_out.users.seen[[user]].indices,
            "recommended": listed[listed >= 0],
            "recommended, and then visited": np.intersect1d(listed, held_out.truth.relevant[[user]].indices),
        }
        name = held_out.users.table["user_id"][user].as_py()
        examples[name] = {label: shelf.coordinates[items[shown[items]]] for label, items in sets.items()}
    return examples


def _data_figures(shelf: Shelf, about: About) -> dict[str, str]:
    drawn = {}
    if about.training:
        fit = about.training["fits"]["holdout"]
        drawn["training"] = figures.training(pd.DataFrame(fit["curve"]), fit["best_epoch"])
    if about.regions.nnz:
        drawn["regions"] = figures.items_per_region(about.regions.sum(axis=0))
    places = pd.DataFrame(
        np.hstack([shelf.location_coordinates, shelf.clusters]), columns=["latitude", "longitude", "cluster", "users"]
    )
    if len(places := places.dropna()):
        drawn["clusters"] = figures.location_map(_shown(shelf), places, places.cluster.astype(int), None)
    if about.correlogram:
        drawn["correlogram"] = figures.correlogram(about.correlogram.to_pandas())
    return drawn


def _similar_places(shelf: Shelf) -> list[dict[str, Any]]:
    """For the most populous locations, the three most like them."""
    positions = earth.positions(shelf.location_coordinates)

    def label(location: int) -> str:
        return place_label(shelf.location_ids[location].as_py(), shelf.location_names[location].as_py())

    rows = []
    for own in np.argsort(-shelf.clusters[:, 1], kind="stable")[:SHOWN]:
        alike = shelf.similar_locations[[own]]
        others = [
            {"name": label(other), "similarity": value, "km": earth.distance_km(positions[own], positions[other])}
            for value, other in sorted(zip(alike.data, alike.indices, strict=True), reverse=True)[:3]
        ]
        rows += [{"name": label(own), "users": shelf.clusters[own, 1], "others": others}] if others else []
    return rows
