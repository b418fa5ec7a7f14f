"""Fits the ranker on held-out rows, measures it, and chooses the one to publish."""

from dataclasses import replace
from functools import partial

import numpy as np

from ra_ngcf.bundles import Fitted
from ra_ngcf.config.settings import Config
from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.evaluation import held_out, measure
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.held_out import BOTH, HeldOut
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import HOLDOUT, SCHEMAS, TEST, VALIDATION
from ra_ngcf.ranker import fitting
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.ranker.network import Ranker

MEASURED_RANKER_USERS, PUBLISHED_RANKER_USERS = 10_000, 25_000
RESERVED_ONE_IN, FEWEST_RESERVED = 10, 20
FITTING_K = 20  # the length of list whose candidates the ranker is fitted on


def assess(config: Config, build: Entry[Build], fitted: Fitted) -> Findings:
    """Everything that is fitted and measured in `holdout`. With no item models, only the graph model is."""
    view, item_models = View(build, HOLDOUT), fitted.item_models
    bundle, sample = fitted.bundle(view), view.sample(config.evaluation.max_users)
    splits = held_out.by_split(view, sample, partial(fitted.with_user_rows, bundle=bundle, view=HOLDOUT, where=sample))
    predictions = SCHEMAS["rating_predictions"].empty_table()
    if item_models:
        bundle = replace(bundle, ranker=fit_ranker(bundle, splits[VALIDATION][:MEASURED_RANKER_USERS], config.seed))
        predictions = item_models.folder.read("rating_predictions")
    ks = config.evaluation.k
    measured = {split: measure.measure(bundle, splits[split], ks, bool(item_models)) for split in (VALIDATION, TEST)}
    return Findings(
        bundle=bundle,
        held_out=splits,
        measured={split: found for split, found in measured.items() if found},
        predictions=predictions,
        k=ks[0],
        sampled=build.facts.users[HOLDOUT] > config.evaluation.max_users,
    )


def ranker_to_publish(findings: Findings, seed: int) -> Ranker:
    """The ranker refitted on the validation and test rows, unless it is behind the measured one.

    They are compared on the test rows of some users who are left out of the refit, which neither has therefore seen.
    """
    bundle, test, both = findings.bundle, findings.held_out[TEST], findings.held_out[BOTH]
    reserved = np.flatnonzero(test.users.column("user_key") % RESERVED_ONE_IN == 0)
    if len(reserved) < FEWEST_RESERVED:
        return bundle.ranker
    others = np.flatnonzero(~np.isin(both.users.column("user_key"), test.users.column("user_key")[reserved]))
    refitted = fit_ranker(bundle, both[others[:PUBLISHED_RANKER_USERS]], seed)
    measured = findings.measured[TEST][measure.BLEND].per_user[f"ndcg@{findings.k}"][reserved]
    gains = measure.ndcg(replace(bundle, ranker=refitted), test[reserved], findings.k) - measured
    standard_error = gains.std() / np.sqrt(len(gains))
    return refitted if gains.mean() >= -standard_error else bundle.ranker


def fit_ranker(bundle: Bundle, rows: HeldOut, seed: int) -> Ranker:
    def examples(users: UserBatch, item_filter: ItemFilter, truth: Truth) -> list[Array]:
        found = bundle.recipe.candidates(users, bundle.models, item_filter, FITTING_K)
        hits = truth.hits(found.items)
        useful = hits.any(axis=1) & users.warm
        return [np.moveaxis(found.features, 0, -1)[useful].astype(np.float16), found.items[useful] >= 0, hits[useful]]

    prior, batches = Ranker.prior(bundle.ranker.features), rows.each_batch(bundle, examples)
    if not batches:
        return prior
    features, valid, relevant = map(held_out.stacked, zip(*batches, strict=True))
    return fitting.fit(prior, features, valid, relevant, seed)
