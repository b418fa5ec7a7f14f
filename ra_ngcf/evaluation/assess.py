"""Fits the rankers on held-out rows, measures them, and chooses the ones to publish."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.executors import together
from ra_ngcf.data.histories import Histories
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import cut_offs, held_out, measure
from ra_ngcf.evaluation.findings import Findings
from ra_ngcf.evaluation.held_out import BOTH, HeldOut
from ra_ngcf.evaluation.labels import Labelled
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import HOLDOUT, SCHEMAS, TEST, VALIDATION
from ra_ngcf.ranker.lists import Bundle

MEASURED_RANKER_USERS, PUBLISHED_RANKER_USERS = 10_000, 25_000
RESERVED_ONE_IN, FEWEST_RESERVED = 10, 20


@dataclass(frozen=True)
class Assessment:
    findings: Findings
    unfitted: Bundle  # of `holdout`, with the rankers' priors
    earlier: Labelled  # the examples from before validation

    def published(self, bundle: Bundle, seed: int) -> Bundle:
        """A bundle with the rankers refitted on the validation and test rows, but for one that is then behind.

        They are compared on the test rows of some users who are left out of the refit, so neither has seen them.
        """
        measured, test, k = self.findings.bundle, self.findings.test, self.findings.k
        reserved = test[np.flatnonzero(test.users.column("user_key") % RESERVED_ONE_IN == 0)]
        new_items, returns = measured.new_items.ranker, measured.returns.ranker
        if len(reserved.explorers) < FEWEST_RESERVED:
            return bundle.with_rankers(new_items, returns)
        both = self.findings.held_out[BOTH]
        others = np.flatnonzero(~np.isin(both.users.column("user_key"), reserved.users.column("user_key")))
        examples = self.earlier + Labelled.of(self.unfitted, both[others[:PUBLISHED_RANKER_USERS]])
        refitted = examples.fitted(self.unfitted, seed)

        def keeps_up(rows: HeldOut, with_returns: bool) -> bool:
            gains = measure.ndcg(refitted, rows, k, with_returns) - measure.ndcg(measured, rows, k, with_returns)
            standard_error = gains.std() / np.sqrt(len(gains))
            return gains.mean() >= -standard_error

        if keeps_up(reserved.explorers, with_returns=False):
            new_items = refitted.new_items.ranker
        if examples.returns and keeps_up(reserved, with_returns=True):
            returns = refitted.returns.ranker
        return bundle.with_rankers(new_items, returns)


def cross_validated(config: Config, build: Entry[Build], fitted: ModelEntries) -> Array:
    """Each validation user's NDCG, by a ranker that was fitted on the other half of them. No test row is used."""
    unfitted, splits, earlier, _ = _prepared(config, build, fitted)
    validation = splits[VALIDATION].explorers
    halves = [validation[np.flatnonzero(validation.users.column("user_key") % 2 == half)] for half in range(2)]
    if not all(map(len, halves)):
        raise UserError("There are too few validation rows to judge settings by.")
    figures = []
    for own, other in (halves, halves[::-1]):
        examples = earlier + Labelled.of(unfitted, other[:MEASURED_RANKER_USERS])
        bundle = Labelled(examples.new_items, []).fitted(unfitted, config.seed)
        figures.append(measure.ndcg(bundle, own, config.evaluation.k[0]))
    return np.concatenate(figures)


def _prepared(
    config: Config, build: Entry[Build], fitted: ModelEntries
) -> tuple[Bundle, dict[str, HeldOut], Labelled, bool]:
    """`holdout`'s bundle with no ranker fitted, its held-out rows, earlier examples, and whether users are sampled."""
    view, item_models = View(build, HOLDOUT), fitted.item_models
    most_users = min(config.evaluation.max_users, (item_models or build).config.evaluation.prepared_users)
    unfitted, sample = fitted.bundle(view), view.sample(most_users)
    joined = partial(bundles.with_user_rows, bundle=unfitted, read=fitted.user_rows(HOLDOUT, sample))

    def labelled(before: Histories, later: Histories) -> Labelled:
        assert item_models
        then, users = cut_offs.as_of(before, view, unfitted, item_models.config, fitted.training)
        return Labelled.of(then, HeldOut.after(users, later)[:MEASURED_RANKER_USERS])

    jobs = [partial(labelled, *window) for window in cut_offs.windows(view)] if item_models else []
    with threadpool_limits(1, "blas"):  # as each job does for a while, and would undo for the others
        splits, *earlier = together(partial(held_out.by_split, view, sample, joined), *jobs)
    return unfitted, splits, sum(earlier, Labelled([], [])), build.facts.users[HOLDOUT] > most_users


def assess(config: Config, build: Entry[Build], fitted: ModelEntries) -> Assessment:
    """Everything that is fitted and measured in `holdout`. With no item models, only the graph model is."""
    item_models, ks = fitted.item_models, config.evaluation.k
    unfitted, splits, earlier, sampled = _prepared(config, build, fitted)
    bundle, predictions = unfitted, SCHEMAS["rating_predictions"].empty_table()
    if item_models:
        examples = earlier + Labelled.of(unfitted, splits[VALIDATION][:MEASURED_RANKER_USERS])
        bundle = examples.fitted(unfitted, config.seed)
        predictions = item_models.folder.read("rating_predictions")
    explorers = {split: rows.explorers for split, rows in splits.items()}
    explorers[VALIDATION] = explorers[VALIDATION][: MEASURED_RANKER_USERS if item_models else None]
    measured = {split: measure.measure(bundle, explorers[split], ks, bool(item_models)) for split in (VALIDATION, TEST)}
    has_returns = item_models and splits[TEST].revisited.nnz
    findings = Findings(
        bundle=bundle,
        held_out=explorers | {BOTH: splits[BOTH]},
        test=splits[TEST],
        measured={split: found for split, found in measured.items() if found},
        all_visits=measure.measure_all_visits(bundle, splits[TEST], ks) if has_returns else {},
        predictions=predictions,
        ks=ks,
        sampled=sampled,
    )
    return Assessment(findings, unfitted, earlier)
