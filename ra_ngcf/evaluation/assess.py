"""Fits the rankers on held-out rows, measures them, and chooses the ones to publish."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ra_ngcf import bundles
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config.settings import Config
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


def assess(config: Config, build: Entry[Build], fitted: ModelEntries) -> Assessment:
    """Everything that is fitted and measured in `holdout`. With no item models, only the graph model is."""
    view, item_models, ks = View(build, HOLDOUT), fitted.item_models, config.evaluation.k
    most_users = min(config.evaluation.max_users, (item_models or build).config.evaluation.prepared_users)
    unfitted, sample = fitted.bundle(view), view.sample(most_users)
    joined = partial(bundles.with_user_rows, bundle=unfitted, read=fitted.user_rows(HOLDOUT, sample))
    splits = held_out.by_split(view, sample, joined)
    bundle, earlier, predictions = unfitted, Labelled([], []), SCHEMAS["rating_predictions"].empty_table()
    if item_models:
        for then, rows in cut_offs.earlier(view, unfitted, item_models.config, fitted.training):
            earlier += Labelled.of(then, rows[:MEASURED_RANKER_USERS])
        examples = earlier + Labelled.of(unfitted, splits[VALIDATION][:MEASURED_RANKER_USERS])
        bundle = examples.fitted(unfitted, config.seed)
        predictions = item_models.folder.read("rating_predictions")
    explorers = {split: rows.explorers for split, rows in splits.items()}
    measured = {split: measure.measure(bundle, explorers[split], ks, bool(item_models)) for split in (VALIDATION, TEST)}
    has_returns = item_models and splits[TEST].revisited.nnz
    findings = Findings(
        bundle=bundle,
        held_out=explorers | {BOTH: splits[BOTH]},
        test=splits[TEST],
        measured={split: found for split, found in measured.items() if found},
        all_visits=measure.measure_all_visits(bundle, splits[TEST], ks) if has_returns else {},
        predictions=predictions,
        k=ks[0],
        sampled=build.facts.users[HOLDOUT] > most_users,
    )
    return Assessment(findings, unfitted, earlier)
