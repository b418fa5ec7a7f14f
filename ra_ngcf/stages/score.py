"""`score`: every user's lists for one date, from the published model and the inputs as they are today."""

import contextlib
import functools
import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import numpy as np
import pyarrow as pa
from deltalake import DeltaTable
from deltalake.exceptions import CommitFailedError
from pyarrow import compute, dataset
from pyspark import SparkFiles

from ra_ngcf import bundles, snapshots
from ra_ngcf.config.settings import Config, Scoring, section
from ra_ngcf.core import console
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.executors import Executors
from ra_ngcf.data import dates
from ra_ngcf.errors import UserError
from ra_ngcf.lake import builds, storage
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.cleanup import clean_up
from ra_ngcf.lake.delta_log import files_of
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Evaluation, Outcome, Publication, ScoringRun
from ra_ngcf.lake.schemas import list_table
from ra_ngcf.ranker.lists import USERS_A_BATCH, Bundle, Request
from ra_ngcf.snapshots import Snapshot
from ra_ngcf.stages import migrate, snapshot, summaries
from ra_ngcf.stages.build_item_models import spark_executors

PAIRS_A_TASK = 400_000
ROWS_AT_ONCE, ROWS_A_GROUP = 1_000_000, 10_000  # of the lists: held by a task, and in a Parquet row group


def score(
    config: Config, day: date | None = None, model_id: str | None = None, is_build_fresh: bool = False
) -> Entry[ScoringRun]:
    """Where the model's build `is_build_fresh`, from these inputs as of this day, they need not be read again."""
    storage.refuse_unsafe(config.lake)
    catalog, day = Catalog(config), dates.checked(day)
    model = catalog.latest(Evaluation, model_id=model_id) if model_id else _model_for(catalog, day)
    model = migrate.current_model(catalog, model, with_spark=True)
    build, attempt = catalog.build_of(model), new_id()
    folder, parts = catalog.lake / "scorings" / attempt, f"run_date={day}/{attempt}"
    take = snapshot.from_build if is_build_fresh and snapshot.is_whole(build) else snapshot.from_inputs
    with folder.attempt():
        with console.step("score", 2) as advance, contextlib.ExitStack() as attempts:
            taken = take(catalog, model, day, folder)
            advance("read the files")
            for name in config.all_lists:
                attempts.enter_context((catalog.lake / list_table(name) / parts).attempt())
            executors = spark_executors(config)
            tasks = executors.cores * math.ceil(max(taken.snapshot.pairs, 1) / executors.cores / PAIRS_A_TASK)
            job = _Job(taken.snapshot, config.all_lists, model.model_id, catalog.lake, parts, tasks)
            written = rank_everyone(job, executors)
            if not any(own.rows for own in written.values()):
                raise UserError(f"No user has a recommendation, so {day} is left as it was. Check the scoring filters.")
            advance("ranked")
        failures = {name: _commit(job, name, written[name], day, executors) for name in config.all_lists}
        if all(failures.values()):
            raise UserError(" ".join(filter(None, failures.values())))
    main = _Written() if failures[""] else written[""]
    facts = ScoringRun(
        run_date=day,
        sources=taken.sources,
        users=main.users,
        rows=main.rows,
        rows_by_source=main.rows_by_source,
        named_rows={name: written[name].rows for name in config.lists if not failures[name]},
        snapshot=f"scorings/{attempt}",
        pairs=taken.snapshot.pairs,
    )
    entry = catalog.add(facts, model.folder, build.build_id, model.model_id)
    summaries.scoring(entry, catalog.lake, taken.notes, clean_up(Catalog(config)))
    if any(failures.values()):
        raise UserError(" ".join([*filter(None, failures.values()), "The other lists were written."]))
    return entry


def _model_for(catalog: Catalog, day: date) -> Entry[Evaluation]:
    """The published model; for a day that it has seen beyond, the sound one with the newest visits that has not."""

    def last_day(model: Entry[Evaluation]) -> date:
        return catalog.build_of(model).facts.last_day or date.min

    serving = catalog.serving()
    if last_day(serving) <= day + dates.OVERLAP:
        return serving
    published = {entry.path for entry in catalog.all(Publication)}
    sound = [e for e in catalog.all(Evaluation) if e.path in published or e.facts.outcome == Outcome.PAST]
    if fitting := [model for model in sound if date.min < last_day(model) <= day + dates.OVERLAP]:
        return max(fitting, key=lambda model: (last_day(model), model.created_at))
    raise UserError(
        f"The published model has seen visits up to {last_day(serving)}, so its lists for {day} would know the future, "
        f"and no other model fits. `ra-ngcf run --date {day}` trains one; --model-id names one whatever its dates."
    )


@dataclass
class _Written:
    users: int = 0
    rows_by_source: Counter[str] = field(default_factory=Counter)

    @property
    def rows(self) -> int:
        return self.rows_by_source.total()

    def __add__(self, other: _Written) -> _Written:
        return _Written(self.users + other.users, self.rows_by_source + other.rows_by_source)

    @classmethod
    def of(cls, rows: pa.Table) -> _Written:
        sources = {each["values"]: each["counts"] for each in rows["source"].value_counts().to_pylist()}
        return cls(int(np.sum(rows["rank"].to_numpy() == 1)), Counter(sources))


@dataclass(frozen=True)
class _Job:
    """What an executor needs. It reads the rest from the lake."""

    snapshot: Snapshot
    lists: dict[str, Scoring]
    model_id: str
    lake: Folder
    parts: str  # the attempt's folder within each table
    tasks: int

    def write_lists(self, number: int) -> dict[str, _Written]:
        """Ranks one range of users, and writes their file of each list."""
        bundle, keys = _mapped_bundle(self.snapshot.model, self.snapshot.today), builds.key_range(number, self.tasks)
        users, rules = self.snapshot.histories(bundle, keys), self.snapshot.rule_rows(keys)
        ids, written = users.table["user_id"], {name: _Written() for name in self.lists}
        wanted = {name: snapshots.wanted(rules, own, ids) for name, own in self.lists.items()}
        barred = {name: snapshots.barred(rules, name, own, ids, bundle.catalog.ids) for name, own in self.lists.items()}
        anyone = np.flatnonzero(np.any(list(wanted.values()), axis=0))

        def lists_of(rows: Array) -> Iterator[tuple[str, pa.Table]]:
            batch = bundle.batch(users.take(rows))
            for name, settings in self.lists.items():
                if len(own := np.flatnonzero(wanted[name][rows])):
                    own_barred = barred[name]
                    request = Request(settings, None if own_barred is None else own_barred[rows[own]])
                    yield name, bundle.recommend(batch if len(own) == len(rows) else batch.take(own), request)

        with contextlib.ExitStack() as files:
            file_name = f"{self.parts}/part-{number:05}"
            write = {name: files.enter_context(self.lake.part(list_table(name), file_name)) for name in self.lists}
            for some in _in_runs(anyone, 1 + ROWS_AT_ONCE // sum(own.k for own in self.lists.values())):
                # Neighbours want the same items, so ranking them together keeps those in the cache.
                by_place = some[compute.sort_indices(users.table["location_id"].take(some))]
                found = defaultdict(list)
                for name, rows in itertools.chain.from_iterable(map(lists_of, _in_runs(by_place, USERS_A_BATCH))):
                    found[name].append(rows.append_column("model_id", pa.repeat(self.model_id, len(rows))))
                for name, pieces in found.items():
                    rows = pa.concat_tables(pieces).sort_by("user_id")  # so that a reader can skip to one user
                    for group in rows.to_batches(ROWS_A_GROUP):
                        write[name](pa.table(group))
                    written[name] += _Written.of(rows)
        return written


def _in_runs(rows: Array, size: int) -> list[Array]:
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def rank_everyone(job: _Job, executors: Executors) -> dict[str, _Written]:
    found = executors.map(job.write_lists, range(job.tasks))
    return {name: sum((each[name] for each in found), _Written()) for name in job.lists}


@functools.lru_cache(maxsize=1)
def _mapped_bundle(model: Folder, today: Folder | None) -> Bundle:
    """Once for each Python worker. The workers of a host share its arrays, through the files."""
    cache = Path(SparkFiles.getRootDirectory())
    return bundles.load(model.on_this_host(cache), today and today.on_this_host(cache), mapped=True)


def _commit(job: _Job, name: str, written: _Written, day: date, executors: Executors) -> str | None:
    """One list's date. Returns why not, where it fails."""
    lake, table, before, kept = job.lake, list_table(name), None, 0
    if not written.rows:
        (lake / table / job.parts).delete()
        return f"No user has a recommendation in {table}, so its {day} is left as it was. Check {section(name)}."
    if (subset := job.lists[name].users) and lake.has_table(table):
        before = lake.delta(table)
        rules = job.snapshot.rule_rows(dataset.field("rule") == snapshots.rule_of(subset))
        kept = _keep_others(executors, lake, table, before, job.parts, rules["user_id"].combine_chunks())
    try:
        lake.commit_parts(table, job.tasks + kept, job.parts, {"run_date": str(day)}, before)
    except CommitFailedError:
        return f"Another job scored {day} in {table} at the same moment. Its lists stand; run again to replace them."
    return None


def _keep_others(
    executors: Executors, lake: Folder, table: str, before: DeltaTable, parts: str, subset: pa.Array
) -> int:
    """Copies the date's rows of all other users beside the new ones. Returns how many files that made."""
    names = [name for name in files_of(before) if name.startswith(parts.partition("/")[0])]

    def copy(number: int) -> None:
        system, path = storage.locate(str(lake / table / names[number]))
        others = dataset.dataset(path, filesystem=system).to_batches(filter=~dataset.field("user_id").isin(subset))
        lake.write_part(table, f"{parts}/kept-{number:05}", map(pa.table, others))

    return len(executors.map(copy, range(len(names))))
