"""`experiment`: variants × seeds → `results.md`, with a CSV for each table and an SVG for each figure."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from ra_ngcf.core import console, earth
from ra_ngcf.core.export import as_csv
from ra_ngcf.data.histories import coordinates
from ra_ngcf.evaluation import correlogram
from ra_ngcf.evaluation.findings import place_label
from ra_ngcf.experiments import figures, tables
from ra_ngcf.experiments.plan import Plan, Table
from ra_ngcf.experiments.trials import Trials
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.models import spectral
from ra_ngcf.models.locations import Locations


def experiment(plan: Plan) -> None:
    """Results are saved trial by trial, so the same command resumes after a stop."""
    output, seeds = Folder(plan.experiment.output), plan.experiment.seeds
    trials, parts, verdicts = Trials(output / "trials"), [], []
    with figures.styled():
        for extra in plan.experiment.extras:
            found = EXTRAS[extra](View(trials.build(plan.base), FULL))
            parts += [f"## {extra.replace('_', ' ').capitalize()}", _written(output, extra, found)]
        for table, variants in zip(plan.experiment.tables, plan.variants, strict=True):
            done: dict[str, list[tables.Trial]] = {name: [] for name in variants}
            for name, config in variants.items():
                for seed in seeds:
                    console.err.print(f"{table.title}: {name}, seed {seed}", style="bold")
                    done[name].append(trials.trial(config, table.measure, seed))
            parts += _described(output, table, done, seeds)
            verdicts.append((table.title, done))
            output.write_bytes("results.md", "\n\n".join(parts).encode() + b"\n")
    for title, done in verdicts:
        summary = tables.summary(done)
        console.table(f"{title} (best by validation: {tables.best(done)})", summary.columns, summary.to_numpy())
    console.out.print(f"\nWritten to {output}/results.md")


def _described(output: Folder, table: Table, done: dict[str, list[tables.Trial]], seeds: list[int]) -> list[str]:
    name, (first, *others) = re.sub(r"\W+", "-", table.title.lower()).strip("-"), done
    _written(output, name, tables.every_seed(done, seeds))
    parts = [
        f"## {tables.escaped(table.title)}",
        f"On test rows, over {len(seeds)} seed(s). Best by validation: {tables.escaped(tables.best(done))}.",
        tables.markdown(tables.summary(done)),
    ]
    if pairs := table.compare or [(other, first) for other in others]:
        parts.append(tables.markdown(tables.tests(done, pairs)))
    if table.by_region:
        chart = figures.grouped_bars(tables.by_region(done, table.by_region), "Recall in the busiest locations", 9.6)
        parts.append(_written(output, f"{name}-by-region", chart))
    return parts


def _written(output: Folder, name: str, found: pd.DataFrame | str | None) -> str:
    """Writes a table or a figure, and returns its Markdown."""
    if found is None:
        return "The data has no places for this."
    if isinstance(found, str):
        output.write_bytes(f"{name}.svg", found.encode())
        return f"![{name}]({name}.svg)"
    output.write_bytes(f"{name}.csv", as_csv(pa.Table.from_pandas(found, preserve_index=False)).encode())
    return tables.markdown(found)


def _statistics(view: View) -> pd.DataFrame:
    facts = view.build.facts
    users, pairs = facts.users[FULL], facts.rows.used
    sizes = {"users": users, "items": facts.items, "regions": facts.regions, "pairs": pairs}
    return pd.DataFrame([sizes | {"density": f"{pairs / users / facts.items:.4%}"}])


def _user_maps(view: View) -> str | None:
    users, points = view.histories(view.sample(200)), coordinates(view.items)
    places = (users.seen * ~np.isnan(points[:, 0])).tocsr()
    chosen = np.flatnonzero(places.sum(axis=1) >= 3)[:3]
    shown = {users.table["user_id"][user].as_py(): {"visited": points[places[[user]].nonzero()[1]]} for user in chosen}
    return figures.user_maps(points, shown) if shown else None


def _items_per_region(view: View) -> str | None:
    return figures.items_per_region(regions.sum(axis=0), 9.6) if (regions := view.regions()).nnz else None


def _similar_locations(view: View) -> pd.DataFrame:
    """For the eight most populous."""
    places = Locations.gathered(view)
    frame, positions = places.to_pandas(), earth.positions(coordinates(places))
    names = list(map(place_label, frame.location_id, frame["name"], strict=True))
    rows = frame.users.nlargest(8).index.to_numpy()
    others, _ = spectral.most_similar(view.location_items(places["location_id"], "bayesian_average"), rows, 3)
    described = [
        [
            names[own],
            *(
                f"{names[o]} ({earth.distance_km(positions[own], positions[o]):,.0f} km)" if o >= 0 else ""
                for o in alike
            ),
        ]
        for own, alike in zip(rows, others, strict=True)
    ]
    return pd.DataFrame(described, columns=["place", "most similar", "second", "third"])


def _correlogram(view: View) -> str | None:
    found = correlogram.of_locations(view, Locations.gathered(view))
    return figures.correlogram(found.to_pandas()) if found else None


EXTRAS = {
    "statistics": _statistics,
    "user_maps": _user_maps,
    "items_per_region": _items_per_region,
    "similar_locations": _similar_locations,
    "correlogram": _correlogram,
}
