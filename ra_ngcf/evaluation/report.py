"""One self-contained HTML page on a model: the verdict first, then the evidence."""

from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import pyarrow as pa

from ra_ngcf.core import earth
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.evaluation import figures
from ra_ngcf.evaluation.findings import Findings, place_label
from ra_ngcf.evaluation.gate import Verdict
from ra_ngcf.evaluation.measure import BLEND, scorers
from ra_ngcf.lake.records import Build, Training
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.ranker.lists import Bundle

SHOWN = 8


@dataclass(frozen=True)
class About:
    model_id: str
    verdict: Verdict
    build: Build
    training: Training | None
    correlogram: pa.Table | None


def render(findings: Findings, bundle: Bundle, about: About) -> str:
    """`bundle` is the one that is published; the findings are of `holdout`."""
    rows = pd.DataFrame(findings.rows(), columns=["scorer", "split", "metric", "value"])
    rows = rows[rows.split == findings.split]
    of_lists = rows.metric.str.contains("@")
    with figures.styled():
        drawn = _accuracy_figures(findings) | _data_figures(bundle, about)
    page = jinja2.Environment(loader=jinja2.PackageLoader("ra_ngcf.evaluation", "."), autoescape=True, trim_blocks=True)
    return page.get_template("report.html").render(
        about=about,
        findings=findings,
        names=_labels(findings.bundle),
        figures=drawn,
        recall=findings.comparisons(f"recall@{findings.k}"),
        metrics=rows[of_lists].pivot_table("value", "metric", "scorer", sort=False),
        ratings=dict(zip(rows[~of_lists].metric, rows[~of_lists].value, strict=True)),
        slopes=sorted(
            zip(findings.bundle.new_items.recipe.features, findings.bundle.new_items.ranker.slopes, strict=True),
            key=lambda pair: -abs(pair[1]),
        ),
        locations=findings.recall_by_location().head(SHOWN) if findings.split else pd.DataFrame(),
        similar_places=_similar_places(bundle.models[LocationClusters]),
        clusters=int(bundle.models[LocationClusters].clusters[:, 0].max(initial=-1)) + 1,
    )


def _labels(bundle: Bundle) -> dict[str, str]:
    return {BLEND: "Blend"} | dict(
        source.scorer(bundle.models) for source in (scorers(bundle) | scorers(bundle, returns=True)).values()
    )


def _shown(catalog: ItemCatalog) -> np.ndarray:
    """The items' coordinates, without the private places."""
    return catalog.coordinates[~catalog.private]


def _accuracy_figures(findings: Findings) -> dict[str, str]:
    if not findings.split:
        return {}
    users, places = findings.recall_by_user(), findings.recall_by_location().dropna(subset="latitude")
    compared = [
        name for name in (BLEND, findings.bundle.models[RaNgcf].kind, "item_item", "popularity") if name in users
    ]
    by_history = users.groupby("history", observed=True)[compared].mean().rename(columns=_labels(findings.bundle))
    drawn = {
        "history": figures.grouped_bars(
            by_history.rename_axis("visits known"), f"Recall@{findings.k} by length of history"
        )
    }
    if len(places):
        drawn["recall_map"] = figures.location_map(
            _shown(findings.bundle.catalog), places, places[BLEND], f"Recall@{findings.k}"
        )
    if examples := _examples(findings, findings.split):
        drawn["users"] = figures.user_maps(_shown(findings.bundle.catalog), examples)
    return drawn


def _examples(findings: Findings, split: str) -> dict[str, dict[str, np.ndarray]]:
    """The sample's first three users with a few visits: chance picks them, not their results."""
    held_out, catalog, examples = findings.held_out[split], findings.bundle.catalog, {}
    shown = catalog.located & ~catalog.private
    for user in np.flatnonzero(held_out.users.seen @ shown >= 3)[:3]:
        listed = findings.measured[split][BLEND].lists[user, : findings.k]
        sets = {
            "visited before": held_out.users.seen[[user]].indices,
            "recommended": listed[listed >= 0],
            "recommended, and then visited": np.intersect1d(listed, held_out.truth.relevant[[user]].indices),
        }
        name = held_out.users.table["user_id"][user].as_py()
        examples[name] = {label: catalog.coordinates[items[shown[items]]] for label, items in sets.items()}
    return examples


def _data_figures(bundle: Bundle, about: About) -> dict[str, str]:
    catalog, locations, drawn = bundle.catalog, bundle.models[LocationClusters], {}
    if about.training:
        fit = about.training.fits["holdout"]
        drawn["training"] = figures.training(pd.DataFrame(fit.curve), fit.best_epoch)
    if catalog.regions.nnz:
        drawn["regions"] = figures.items_per_region(catalog.regions.sum(axis=0))
    places = pd.DataFrame(
        np.hstack([locations.coordinates, locations.clusters]), columns=["latitude", "longitude", "cluster", "users"]
    )
    if len(places := places.dropna()):
        drawn["clusters"] = figures.location_map(_shown(catalog), places, places.cluster.astype(int), None)
    if about.correlogram:
        drawn["correlogram"] = figures.correlogram(about.correlogram.to_pandas())
    return drawn


def _similar_places(locations: LocationClusters) -> list[dict[str, Any]]:
    """For the most populous locations, the three most like them."""
    positions = earth.positions(locations.coordinates)

    def label(location: int) -> str:
        return place_label(locations.ids[location].as_py(), locations.names[location].as_py())

    rows = []
    for own in np.argsort(-locations.clusters[:, 1], kind="stable")[:SHOWN]:
        alike = locations.similar[[own]]
        others = [
            {"name": label(other), "similarity": value, "km": earth.distance_km(positions[own], positions[other])}
            for value, other in sorted(zip(alike.data, alike.indices, strict=True), reverse=True)[:3]
        ]
        rows += [{"name": label(own), "users": locations.clusters[own, 1], "others": others}] if others else []
    return rows
