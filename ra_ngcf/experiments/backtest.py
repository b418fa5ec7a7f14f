"""`backtest`: train on the rows up to a day, and judge the lists on the days after it, beside the simple baselines.

It works in a lake of its own within the real one, so it publishes nothing and changes no list.
"""

import contextlib
import io
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd

from ra_ngcf import bundles
from ra_ngcf.config.settings import Config, Scoring
from ra_ngcf.core import console
from ra_ngcf.core.accuracy import Truth
from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.sparse import ones
from ra_ngcf.data import dates
from ra_ngcf.data.histories import MICROSECONDS_A_DAY
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import assess
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.evaluation.judged import ALL, NEW, OURS, Judged, judge
from ra_ngcf.evaluation.report.document import Report
from ra_ngcf.evaluation.report.page import Evidence
from ra_ngcf.evaluation.significance import Estimate
from ra_ngcf.geography import past
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Training
from ra_ngcf.lake.schemas import FULL
from ra_ngcf.ranker.lists import Bundle
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.models import fit_both


@dataclass(frozen=True, repr=False)
class Backtest:
    """A notebook shows its report."""

    judged: dict[str, Judged]  # NEW and ALL under `scoring`, and then each named list, where there were such visits
    report: Report

    def __getitem__(self, title: str) -> Judged:
        return self.judged[title]

    def table(self) -> pd.DataFrame:
        """A row for each list, and each of those who made one."""
        return pd.DataFrame(
            {"list": title, "made_by": name, "users": own.users, "visits": own.visits, "found": own.found(name)}
            | {"low": own.interval(name).low, "high": own.interval(name).high}
            | {metric: own.mean(name, metric) for metric in ("recall", "ndcg")}
            for title, own in self.judged.items()
            for name in own.lists
        )

    def _repr_html_(self) -> str:
        return self.report._repr_html_()


def backtest(config: Config, day: date, days: int) -> Backtest:
    if day >= dates.today():
        raise UserError(f"A backtest needs the days after --date, and {day} is not in the past.")
    if days < 1:
        raise UserError(f"A backtest needs at least one day, not {days}.")
    scratch, last = Folder(config.lake) / "backtests" / new_id(), day + timedelta(min(days, (dates.today() - day).days))
    own = config.model_copy(update={"lake": scratch.location, "train": config.train.model_copy(update={"refit": True})})
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            later = View(build_graph(own, last), FULL)
        if not (end := later.build.facts.last_day) or end <= day:
            cause = f"has none from {day + timedelta(1)} to {last}" if end else "has no times"
            raise UserError(f"A backtest needs visits after {day}, and {config.interactions.origin} {cause}.")
        view, period = View(build_graph(own, day), FULL), (day + timedelta(1), min(last, end))
        fitted, bundle = _trained(own, view)
        if not (judged := _judged(config, view, later, fitted, bundle, day)):
            raise UserError(f"No user who was known by {day} came back by {last}. Try more --days.")
        is_sampled = view.build.facts.users[FULL] > config.evaluation.max_users
        report = Evidence(config, view, fitted, bundle, bundle, judged, period, is_sampled).report()
    finally:
        scratch.delete()
    for title, found in judged.items():
        _show(f"{title[0].upper()}{title[1:]} from {period[0]} to {period[1]}", found)
    return Backtest(judged, report)


def _trained(config: Config, view: View) -> tuple[bundles.ModelEntries, Bundle]:
    """What `run` would publish."""
    with contextlib.redirect_stdout(io.StringIO()):  # the stages would name folders that are about to go
        item_models = fit_both(config, view.build)
    fitted = bundles.ModelEntries(Catalog(config).latest(Training, model_id=item_models.model_id), item_models)
    with console.step("fit the rankers"):
        return fitted, assess.assess(config, view.build, fitted).published(fitted.bundle(view), config.seed)


def _judged(
    config: Config, view: View, later: View, fitted: bundles.ModelEntries, bundle: Bundle, day: date
) -> dict[str, Judged]:
    """Of a sample of the users who were known by the day. An item that the model could not know is a miss."""
    sample, start = view.sample(config.evaluation.max_users), int((dates.end_of(day) or 0) * MICROSECONDS_A_DAY)
    users = bundles.with_user_rows(view.histories(sample), bundle, fitted.user_rows(FULL, sample))
    window = past.between(later.histories(sample), later, start, None)
    rows, items = window.liked.nonzero()
    rows = index_in(window.table["user_id"], users.table["user_id"])[rows]
    known = index_in(later.items["item_id"], view.items["item_id"])[items]
    liked = ones(rows, known, users.seen.shape)
    revisited = liked.multiply(users.seen).tocsr()
    held_out = HeldOut(users, Truth.of(liked - revisited), users.seen, revisited)
    later_items = later.catalog(*np.zeros((2, len(later.items))))

    def of_list(settings: Scoring) -> Judged | None:
        is_unknown = (rows >= 0) & (known < 0) & later_items.meeting(settings.eligible)[items]
        return judge(bundle, held_out, settings, np.bincount(rows[is_unknown], minlength=len(users)))

    lists = {
        kind: config.scoring.model_copy(update={"exclude_seen": kind == NEW, "only_seen": False}) for kind in (NEW, ALL)
    }
    lists |= {"the main list": config.scoring} if config.scoring.only_seen else {}
    lists |= {f"the list {name}": settings for name, settings in config.lists.items()}
    return {title: found for title, settings in lists.items() if (found := of_list(settings))}


def _show(title: str, judged: Judged) -> None:
    def count(found: Estimate, sign: str = "") -> str:
        interval = "" if found.low is None else f" ({found.low:{sign},.0f} to {found.high:{sign},.0f})"
        return f"{found.value:{sign},.0f}{interval}"

    rows, k = [], judged.settings.k
    for name in judged.lists:
        lead = count(judged.lead(name), "+") if name != OURS else ""
        rows.append([name, count(judged.interval(name)), lead, judged.mean(name, "recall"), judged.mean(name, "ndcg")])
    header = [f"lists of {k}", "visits found (95% interval)", f"{OURS}'s lead", f"recall@{k}", f"ndcg@{k}"]
    console.table(f"{title}: {judged.visits:,}, by {judged.users:,} users", header, rows)
