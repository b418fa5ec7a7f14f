"""Takes old models, builds and run dates out of the lake.

A folder is first retired, so that no new job picks it, and deleted only a grace period later, when every job that
did pick it has ended. What the published model needs is never deleted.
"""

import contextlib
import math
import re
from datetime import UTC, datetime, timedelta

from deltalake.exceptions import CommitFailedError

from ra_ngcf.data import dates
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, Evaluation, ItemModels, Retirement, ScoringRun, Training
from ra_ngcf.lake.schemas import list_table

# The lake may be a folder that holds the user's own models/ too.
OURS = re.compile(
    r"(builds/|models/|backtests/|scorings/|inputs/|checkpoints/[0-9a-f]{20}-)\d{8}T\d{12}-[0-9a-f]{4}|(checkpoints|tuning)/[0-9a-f]{20}"
)


def clean_up(catalog: Catalog, now: datetime | None = None) -> list[str]:
    """Returns the folders that it deleted."""
    keep, lake = catalog.config.keep, catalog.lake
    horizon = (now or datetime.now(UTC)) - timedelta(hours=keep.grace_hours)
    needed, deleted = _needed(catalog, horizon), []
    retired = {entry.path: entry.created_at for entry in catalog.history(Retirement)}
    complete = {entry.owner for entry in catalog.entries}
    folders = [
        f"{kind}/{child.base_name}"
        for kind in ("builds", "models", "checkpoints", "backtests", "scorings", "inputs", "tuning")
        for child in (lake / kind).children()
    ]
    for path in filter(OURS.fullmatch, folders):
        if path in needed:
            continue
        if path in complete and path not in retired:
            catalog.add(Retirement(), lake / path)
        elif (retired.get(path) or _last_written(lake / path)) < horizon:
            (lake / path).delete()
            deleted.append(path)
    # Where a commit loses to another job's, the next clean-up does the work.
    with contextlib.suppress(CommitFailedError):
        for name in ("", *(child.base_name for child in (lake / "lists").children())):
            _drop_old_dates(catalog, name, horizon)
        if len(lake.delta("catalog").file_uris()) > 50:
            lake.delta("catalog").optimize.compact()
    return deleted


def _needed(catalog: Catalog, horizon: datetime) -> set[str]:
    """The published model, the newest ones, any written lately, the newest build, and what each was made from."""
    parts: list[Entry] = [*catalog.all(Training), *catalog.all(ItemModels), *catalog.all(Evaluation)]
    newest = sorted({entry.model_id for entry in parts})[-catalog.config.keep.models :]
    kept = [*(entry for entry in parts if entry.model_id in newest), *catalog.all(Build)[-1:]]
    kept += [entry for entry in catalog.entries if entry.kind != Retirement.kind and entry.created_at >= horizon]
    kept += filter(None, [catalog.published()])
    frames = {found[0] for entry in kept for found in re.finditer(r"inputs/[\w-]+", entry.config_json)}
    return {owner for entry in kept for owner in _owners(catalog, entry)} | frames | _snapshots(catalog, horizon)


def _snapshots(catalog: Catalog, horizon: datetime) -> set[str]:
    """Those that live lists may be using: the published model's newest, now and at the horizon, and any since."""
    published, runs = catalog.published(), catalog.all(ScoringRun)
    own = [run for run in runs if published and run.model_id == published.model_id]
    own = [run for run in own if run.facts.run_date <= dates.latest_possible()]
    own.sort(key=lambda run: (run.facts.run_date, run.created_at))
    kept = [
        *own[-1:],
        *[run for run in own if run.created_at < horizon][-1:],
        *(run for run in runs if run.created_at >= horizon),
    ]
    return {run.facts.snapshot for run in kept if run.facts.snapshot}


def _owners(catalog: Catalog, entry: Entry) -> list[str]:
    """A publication's and a scoring's folder is their evaluation's."""
    evaluations = [each for each in catalog.history(Evaluation) if each.path == entry.path]
    parents = [parent.owner for each in evaluations for parent in catalog.parents(each) if parent]
    return [entry.owner, f"builds/{entry.build_id}", *parents]


def _last_written(folder: Folder) -> datetime:
    """Of an attempt that no entry names: it failed, or it is still running."""
    return max((child.mtime for child in folder.children(recursive=True) if child.mtime), default=datetime.now(UTC))


def _drop_old_dates(catalog: Catalog, name: str, horizon: datetime) -> None:
    """Of a list that a scoring has written, even if the config has it no longer."""
    runs = [run for run in catalog.history(ScoringRun) if not name or name in run.facts.named_rows]
    if not (runs and catalog.lake.has_table(list_table(name))):
        return
    keep, table = catalog.config.keep, catalog.lake.delta(list_table(name))
    scored = {str(run.facts.run_date): run.created_at for run in runs}
    days = max(keep.days, catalog.config.all_lists.get(name, runs[-1].config.all_lists[name]).rest_days + 1)
    stored = sorted(partition["run_date"] for partition in table.partitions())
    newest = [day for day in stored if day <= str(dates.latest_possible())][-days:]  # not a mistyped year
    if old := [day for day in stored if day not in newest and day in scored and scored[day] < horizon]:
        table.delete("run_date IN ({})".format(", ".join(f"'{day}'" for day in old)))
    hours = math.ceil(keep.grace_hours)
    table.vacuum(retention_hours=hours, enforce_retention_duration=False, dry_run=False, full=True)
