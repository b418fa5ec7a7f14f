"""`evaluate`: fit the ranker on validation, measure it on test, write the report, and publish the model.

It works on a sample of users, which fits on the driver, so it needs no Spark session.
"""

from dataclasses import replace
from datetime import date, timedelta

import pyarrow as pa
from deltalake.exceptions import CommitFailedError

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import assess, gate, tracking
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.judged import judge
from ra_ngcf.evaluation.measure import ALL_VISITS
from ra_ngcf.evaluation.report.page import Evidence
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build, Evaluation, ItemModels, Outcome, Training
from ra_ngcf.lake.schemas import FULL, SCHEMAS, TEST
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.stages import migrate

NAMED_LIST_USERS = 5000


def evaluate(
    config: Config, model_id: str | None = None, build_id: str | None = None, publish: bool = True
) -> Entry[Evaluation]:
    tracking.check(config)
    catalog = Catalog(config)
    training, item_models = _parts(catalog, model_id, build_id)
    build, model_id = catalog.build_of(item_models), (training or item_models).model_id
    item_models = migrate.current_item_models(catalog, item_models)
    fitted, full = ModelEntries(training, item_models), View(build, FULL)
    model = catalog.lake / "models" / model_id
    folder = model / f"{Evaluation.kind}-{new_id()}"
    with console.step("evaluate", 2) as advance, folder.attempt():
        bundle = fitted.bundle(full)
        assessment = assess.assess(_comparable(config, catalog), build, fitted)
        findings, bundle = assessment.findings, assessment.published(bundle, config.seed)
        advance("fitted and measured the ranker")
        bundles.save(folder, bundle)
        catalog = Catalog(config)  # another model may have been published meanwhile
        verdict = gate.decide(catalog, build, findings)
        if verdict.publishes and not publish:
            hint = f"{verdict.reason} `ra-ngcf publish {model_id}` publishes it."
            verdict = replace(verdict, outcome=Outcome.WITHHELD, reason=hint)
        evidence = _evidence(config, full, fitted, bundle, findings)
        page, serving = evidence.report(model_id, verdict), catalog.published()
        if serving and serving.model_id == model_id and not verdict.publishes:
            page_in = folder  # the model's own metrics and report stay those of what is in service
        else:
            page_in = model
            _write_metrics(catalog.lake, model_id, findings)
        page_in.write_bytes("report.html", page.html.encode())
        advance("wrote the report")
    entry = catalog.add(Evaluation(parents=fitted.paths, outcome=verdict.outcome), folder, build.build_id, model_id)
    if verdict.publishes:
        catalog.publish(model_id)
        page = evidence.report(model_id, verdict, is_published=True)
        page_in.write_bytes("report.html", page.html.encode())
    tracking.record(config, entry, training, findings.rows, page.html)
    _summarise(findings)
    if verdict.outcome == Outcome.REFUSED:
        raise UserError(
            f"Model {model_id} is not published. {verdict.reason} See {page_in}/report.html. "
            f"To use it all the same: ra-ngcf publish {model_id}"
        )
    title = f"Published {model_id}" if verdict.publishes else f"Evaluated {model_id}, and did not publish it"
    console.facts(title, {"verdict": verdict.reason, "report": f"{page_in}/report.html"})
    return entry


def _evidence(config: Config, full: View, fitted: ModelEntries, bundle: Bundle, findings: Findings) -> Evidence:
    """A named list is judged too, if the build was asked what it needs of the item file."""
    facts, measured, judged = full.build.facts, findings.bundle, dict(findings.judged)
    for name, settings in config.lists.items():
        can_be_judged = findings.split == TEST and settings.facets.keys() <= measured.catalog.facets.keys()
        if can_be_judged and (own := judge(measured, findings.test[:NAMED_LIST_USERS], settings)):
            judged[f"the list {name}"] = own
    period = None
    if facts.cuts and facts.last_day:
        start = facts.cuts[1 if findings.split == TEST else 0]
        period = date(1970, 1, 1) + timedelta(microseconds=start), facts.last_day
    rows = [row for row in findings.rows if row["split"] == findings.split]
    return Evidence(config, full, fitted, bundle, measured, judged, period, findings.sampled, rows)


def _comparable(config: Config, catalog: Catalog) -> Config:
    """Where the model in service was measured at other lengths of list, the gate needs one of those too."""
    serving, ks = catalog.published(), config.evaluation.k
    if not serving or set(ks) & set(serving.config.evaluation.k):
        return config
    evaluation = config.evaluation.model_copy(update={"k": [*ks, serving.config.evaluation.k[0]]})
    return config.model_copy(update={"evaluation": evaluation})


def _parts(
    catalog: Catalog, model_id: str | None, build_id: str | None
) -> tuple[Entry[Training] | None, Entry[ItemModels]]:
    """The model's vectors, if it has any, and its item models, or else the newest of the same build."""
    fitted = [*catalog.all(Training, build_id, model_id), *catalog.all(ItemModels, build_id, model_id)]
    if not fitted:  # one of these names the stage that is missing
        catalog.latest(Build, build_id)
        catalog.latest(Training, build_id, model_id)
    build_id = max(entry.build_id for entry in fitted)
    training = next(reversed(catalog.all(Training, build_id, model_id)), None)
    own = catalog.all(ItemModels, build_id, training.model_id if training else model_id)
    return training, own[-1] if own else catalog.latest(ItemModels, build_id)


def _write_metrics(lake: Folder, model_id: str, findings: Findings) -> None:
    rows = pa.Table.from_pylist([row | {"model_id": model_id} for row in findings.rows], SCHEMAS["metrics"])
    try:
        lake.append("metrics", rows, replacing=f"model_id = '{model_id}'")
    except CommitFailedError:
        raise UserError(f"Another job evaluated {model_id} at the same moment, and its result stands.") from None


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
    if findings.all_visits:
        rows = [
            [scorer, *(found.per_user[ALL_VISITS + name].mean() for name in names)]
            for scorer, found in findings.all_visits.items()
        ]
        console.table(f"With return visits, of {len(findings.test):,} users", ["scorer", *names], rows)
    for row in findings.rows:
        if row["split"] == findings.split and row["metric"] in ("rmse", "coverage"):
            console.out.print(f"  rating {row['metric']} {row['value']:.4f}")
