"""`evaluate`: fit the blend on validation, measure it on test, write the report, and publish the model.

It works on a sample of users, which fits on the driver, so it needs no Spark session.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from deltalake.exceptions import CommitFailedError
from pyarrow.dataset import Expression

from ra_ngcf import console
from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import gate, measure, report
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.gate import Outcome, Verdict
from ra_ngcf.histories import coordinates, index_in
from ra_ngcf.lake import builds, models
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import BUILD, EVALUATION, ITEM_MODELS, VECTORS, Catalog, Entry
from ra_ngcf.lake.folder import new_id
from ra_ngcf.lake.locations import Locations
from ra_ngcf.lake.schemas import FULL, HOLDOUT, SCHEMAS, TEST, VALIDATION
from ra_ngcf.neighbors import correlogram
from ra_ngcf.ranking.blend import Blend

MEASURED_BLEND_USERS, PUBLISHED_BLEND_USERS = 10_000, 25_000
RESERVED_ONE_IN, FEWEST_RESERVED = 10, 20


def evaluate(config: Config, model_id: str | None = None, build_id: str | None = None, publish: bool = True) -> Entry:
    catalog = Catalog(config)
    vectors, item_models = _parts(catalog, model_id, build_id)
    build, model_id = catalog.build_of(item_models), (vectors or item_models).model_id
    model = catalog.lake / "models" / model_id
    folder = model / f"{EVALUATION}-{new_id()}"
    with console.step("evaluate", 2) as advance, folder.attempt():
        full = View(build, FULL)
        shelf = models.assemble(full, vectors, item_models)
        findings = assess(config, build, vectors, item_models)
        advance("fitted and measured the blend")
        blend = _to_publish(findings, config.seed)
        models.save_ranker(folder, replace(shelf, allowed=shelf.allowed & full.items["eligible"].to_numpy()), blend)
        catalog = Catalog(config)  # another model may have been published meanwhile
        verdict = gate.decide(catalog, build, model_id, findings)
        if verdict.publishes and not publish:
            verdict = Verdict(Outcome.WITHHELD, f"{verdict.reason} `ra-ngcf publish {model_id}` publishes it.")
        about = report.About(
            model_id,
            verdict,
            build.details,
            vectors.details if vectors else None,
            full.regions(),
            correlogram_of(full, Locations.read(item_models.folder, FULL).table),
        )
        page = report.render(findings, shelf, about).encode()
        rows = pa.Table.from_pylist([row | {"model_id": model_id} for row in findings.rows()], SCHEMAS["metrics"])
        try:
            catalog.lake.append("metrics", rows, replacing=f"model_id = '{model_id}'")
        except CommitFailedError:
            raise UserError(f"Another job evaluated {model_id} at the same moment, and its result stands.") from None
        model.write_bytes("report.html", page)
        advance("wrote the report")
    parents = {entry.kind: entry.path for entry in (vectors, item_models) if entry}
    refused = verdict.outcome == Outcome.REFUSED
    details = {"refused": refused, "outcome": verdict.outcome, "refitted": blend is not findings.blend}
    entry = catalog.add(EVALUATION, folder, build.build_id, model_id, parents=parents, **details)
    _summarise(findings)
    if refused:
        raise UserError(
            f"Model {model_id} is not published. {verdict.reason} See {model}/report.html. "
            f"To use it all the same: ra-ngcf publish {model_id}"
        )
    if verdict.publishes:
        catalog.publish(model_id)
    title = f"Published {model_id}" if verdict.publishes else f"Evaluated {model_id}, and did not publish it"
    console.facts(title, {"verdict": verdict.reason, "report": f"{model}/report.html"})
    return entry


def _to_publish(findings: Findings, seed: int) -> Blend:
    """The blend refitted on the validation and test rows, unless it is behind the measured one.

    They are compared on the test rows of some users who are left out of the refit, which neither has therefore seen.
    """
    test, everyone = findings.held_out[TEST], findings.held_out[FULL]
    reserved = np.flatnonzero(test.users.column("user_key") % RESERVED_ONE_IN == 0)
    if len(reserved) < FEWEST_RESERVED:
        return findings.blend
    others = np.flatnonzero(~np.isin(everyone.users.column("user_key"), test.users.column("user_key")[reserved]))
    refitted = measure.fit_blend(findings.shelf, everyone[others[:PUBLISHED_BLEND_USERS]], seed)
    measured = findings.measured[TEST][measure.BLEND].per_user[f"ndcg@{findings.k}"][reserved]
    gains = measure.ndcg(findings.shelf, refitted, test[reserved], findings.k) - measured
    standard_error = gains.std() / np.sqrt(len(gains))
    return refitted if gains.mean() >= -standard_error else findings.blend


def assess(config: Config, build: Entry, vectors: Entry | None, item_models: Entry | None) -> Findings:
    """Everything that is fitted and measured in `holdout`. With no item models, only the graph model is."""
    view = View(build, HOLDOUT)
    shelf = models.assemble(view, vectors, item_models)
    splits = held_out(view, vectors, item_models, view.sample(config.evaluation.max_users))
    blend = (
        measure.fit_blend(shelf, splits[VALIDATION][:MEASURED_BLEND_USERS], config.seed)
        if item_models
        else Blend.prior()
    )
    ks = config.evaluation.k
    measured = {
        split: found
        for split in (VALIDATION, TEST)
        if (found := measure.measure(shelf, blend if item_models else None, splits[split], ks))
    }
    predictions = (
        item_models.folder.read("rating_predictions") if item_models else SCHEMAS["rating_predictions"].empty_table()
    )
    return Findings(
        shelf,
        blend,
        splits,
        measured,
        predictions,
        ks[0],
        build.details["users"][HOLDOUT] > config.evaluation.max_users,
    )


def _parts(catalog: Catalog, model_id: str | None, build_id: str | None) -> tuple[Entry | None, Entry]:
    """The model's vectors, if it has any, and its item models, or else the newest of the same build."""
    trained = catalog.all(VECTORS, build_id, model_id) + catalog.all(ITEM_MODELS, build_id, model_id)
    if not trained:
        catalog.latest(BUILD, build_id)
        catalog.latest(VECTORS, build_id, model_id)
    build_id = max(entry.build_id for entry in trained)
    vectors = next(reversed(catalog.all(VECTORS, build_id, model_id)), None)
    own = catalog.all(ITEM_MODELS, build_id, vectors.model_id if vectors else model_id)
    return vectors, own[-1] if own else catalog.latest(ITEM_MODELS, build_id)


def held_out(
    view: View, vectors: Entry | None, item_models: Entry | None, sample: Expression
) -> dict[str, measure.HeldOut]:
    """By split, and with both together as `FULL`."""
    pairs = {split: view.held_out(split, sample) for split in (VALIDATION, TEST)}
    known = view.histories(sample)
    # Users whose first visit is held out get a list too, as they would at night.
    later = pa.concat_tables(pairs.values()).group_by(["user_id", "user_key"]).aggregate([]).sort_by("user_key")
    later = later.filter(index_in(later["user_id"], known.table["user_id"]) < 0)
    users = known.joined_by(later)
    users = models.with_learnt(users, vectors, item_models, HOLDOUT, sample)
    found, seen = {}, users.seen
    for split, rows in pairs.items():
        truth, visited = builds.truth(rows, users)
        found[split], seen = measure.HeldOut(users, truth, seen)[np.flatnonzero(truth.totals)], seen + visited
    truth, _ = builds.truth(pa.concat_tables(pairs.values()), users)
    return found | {FULL: measure.HeldOut(users, truth, users.seen)[np.flatnonzero(truth.totals)]}


def correlogram_of(view: View, places: pa.Table) -> pa.Table | None:
    """Of the most populous locations that have coordinates."""
    placed = places.filter(places["latitude"].is_valid()).sort_by([("users", "descending")])
    if len(placed := placed[: correlogram.MOST_LOCATIONS]) < 2:
        return None
    averages, counts = (view.location_items(placed["location_id"], c) for c in ("bayesian_average", "rating_count"))
    return correlogram.correlogram(averages, counts, coordinates(placed))


def _summarise(findings: Findings) -> None:
    if not findings.split:
        return
    names = [f"{metric}@{findings.k}" for metric in ("recall", "ndcg", "hit_rate")]
    rows = [
        [scorer, *(found.per_user[name].mean() for name in names)]
        for scorer, found in findings.measured[findings.split].items()
    ]
    users = len(findings.held_out[findings.split].users)
    console.table(f"On the {findings.split} rows of {users:,} users", ["scorer", *names], rows)
    for row in findings.rows():
        if row["split"] == findings.split and row["metric"] in ("rmse", "coverage"):
            console.out.print(f"  rating {row['metric']} {row['value']:.4f}")
