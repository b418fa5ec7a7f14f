"""The first half of `score`: the inputs as they are today → a snapshot, which it then ranks from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date
from functools import partial, reduce

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from ra_ngcf import bundles, snapshots
from ra_ngcf.core.arrays import index_in, take_or_null
from ra_ngcf.core.executors import together
from ra_ngcf.data import dates
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import drift
from ra_ngcf.geography import homes, regions
from ra_ngcf.geography.placing import Placer
from ra_ngcf.ingest import edges
from ra_ngcf.ingest.inputs import Inputs, read_inputs, read_sources
from ra_ngcf.lake import state, storage
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.delta_log import files_of
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build, Evaluation, Tally
from ra_ngcf.lake.schemas import FULL, list_table
from ra_ngcf.snapshots import Snapshot
from ra_ngcf.spark.frames import fan_out
from ra_ngcf.spark.user_ranges import ROWS_A_TASK, UserRange, by_user, map_user_ranges

GIVEN = pa.schema({"user_id": pa.string(), "item_id": pa.string()})


@dataclass(frozen=True)
class Taken:
    snapshot: Snapshot
    sources: dict[str, Tally]
    notes: dict[str, str]


def from_inputs(catalog: Catalog, model: Entry[Evaluation], day: date, folder: Folder) -> Taken:
    config, build = catalog.config, catalog.build_of(model)
    settings = build.config.regions.model_copy(update={"country": config.regions.country})
    with read_inputs(config, day, for_scoring=True) as (spark, inputs):
        if reason := drift.shrinkage(catalog, model, inputs.tallies, day, config):
            raise UserError(reason)
        placer, known = Placer.of(spark, inputs, settings, config), state.load(model.folder, "catalog", ItemCatalog)
        today = _todays_items(placer, known)
        write_range = partial(_write_histories, folder, inputs.timed)
        sizes, has_rules, _ = together(
            partial(
                by_user,
                inputs.visits,
                placer.users(),
                inputs.size,
                today.select(["item_id", *homes.PLACE]),
                write_range,
            ),
            partial(_write_rules, spark, catalog, inputs, day, folder),
            partial(_save_items, catalog, model, today, len(known), folder),
        )
    folder.commit_parts("histories", len(sizes))
    changes = {
        "today": folder,
        "users": folder,
        "rules": folder if has_rules else None,
        "day": day,
        "pairs": sum(sizes),
    }
    now = dates.end_of(inputs.tallies["interactions"].last_day)
    return Taken(replace(Snapshot.of_build(catalog, model), now=now, **changes), inputs.tallies, placer.notes)  # type: ignore[arg-type]


def from_build(catalog: Catalog, model: Entry[Evaluation], day: date, folder: Folder) -> Taken:
    """For `run`, which has only just read the inputs."""
    config, build, built = catalog.config, catalog.build_of(model), Snapshot.of_build(catalog, model)
    tallies, has_rules = build.facts.sources, False
    state.save(folder, "catalog", built.catalog())
    if config.rule_sources or any(settings.rest_days for settings in config.all_lists.values()):
        with read_sources(config, config.rule_sources, day) as (spark, inputs):
            tallies, has_rules = tallies | inputs.tallies, _write_rules(spark, catalog, inputs, day, folder)
    return Taken(replace(built, rules=folder if has_rules else None), tallies, {})


def is_whole(build: Entry[Build]) -> bool:
    """Whether a build has every user and visit that a scoring under the same settings would read."""
    config = build.config
    filters = config.filter.min_user_items, config.filter.min_item_users, config.filter.min_location_users
    lacks_splits = any(reason.startswith("split") for reason in build.facts.sources["interactions"].rejected)
    is_thinned = config.split.drop_train_share or config.split.cold_user_share
    return max(filters) == 1 and not (is_thinned or lacks_splits or any(own.users for own in config.all_lists.values()))


def _todays_items(placer: Placer, known: ItemCatalog) -> pa.Table:
    """In the model's own order and then the new ones. One that has left the files has only its id."""
    today = placer.items(placer.inputs.visits)
    new = today["item_id"].filter(index_in(today["item_id"], known.ids) < 0)
    if len(new) == len(today):
        raise UserError(
            "The model knows none of today's items: their ids have changed. `ra-ngcf run` trains a new one."
        )
    ids = pa.concat_arrays([known.ids, *new.chunks])
    return take_or_null(today.drop_columns("item_id"), index_in(ids, today["item_id"])).append_column("item_id", ids)


def _save_items(catalog: Catalog, model: Entry[Evaluation], today: pa.Table, known: int, folder: Folder) -> None:
    """With the facets of earlier scorings too, so that one under other settings takes nothing from live lists."""
    takes_new = catalog.build_of(model).config.filter.min_item_users == 1
    allowed = today["listed"].is_valid().to_numpy() & (takes_new | (np.arange(len(today)) < known))
    private, facets = (
        today["private"].fill_null(False).to_numpy(),
        {name: today[name] for name in catalog.config.facets},
    )
    items = ItemCatalog.of(today, regions.edges(today), allowed, private, facets)
    bundles.save_today(folder, model.folder, items.with_facets_of(Snapshot.latest(catalog, model).catalog()))


def _write_histories(folder: Folder, timed: bool, user_range: UserRange, items: pa.Table) -> int:
    """On an executor. Returns the number of pairs."""
    pairs = edges.collapse(user_range.visits, items["item_id"], timed)
    folder.write_part(
        "histories", user_range.name, [homes.histories(user_range.users, user_range.listed, pairs, items, FULL)]
    )
    return len(pairs)


def _write_rules(spark: SparkSession, catalog: Catalog, inputs: Inputs, day: date, folder: Folder) -> bool:
    """Whether the lists have any: their files of users and of excluded pairs, and what they gave lately."""
    rules, size = [], 0
    for name, source in catalog.config.rule_sources.items():
        rules.append(_as_rule(inputs.rows[name].used, snapshots.rule_of(source)))
        size += inputs.tallies[name].used
    for name, settings in catalog.config.all_lists.items():
        if settings.rest_days and catalog.lake.has_table(table := list_table(name)):
            days = tuple(f"run_date={each}/" for each in snapshots.resting(settings, day))
            files = [file for file in files_of(catalog.lake.delta(table)) if file.startswith(days)]
            read = partial(_given, catalog.lake / table)
            rules.append(_as_rule(fan_out(spark, read, files, GIVEN), snapshots.rest_rule(name)))
            size += len(files) * ROWS_A_TASK
    if rules:
        rows = reduce(DataFrame.union, rules)
        files_written = map_user_ranges(rows, max(size, 1), partial(_write_range, folder), "name string").count()
        folder.commit_parts("user_rules", files_written)
    return bool(rules)


def _given(table: Folder, file: str) -> Iterator[pa.Table]:
    system, path = storage.locate(str(table / file))
    with system.open_input_file(path) as stream:
        yield from map(pa.table, parquet.ParquetFile(stream).iter_batches(columns=GIVEN.names))


def _as_rule(rows: DataFrame, rule: str) -> DataFrame:
    item = F.col("item_id") if "item_id" in rows.columns else F.lit(None).cast("string")
    return rows.select("user_id", F.lit(rule).alias("rule"), item.alias("item_id"))


def _write_range(folder: Folder, user_range: UserRange) -> pa.Table:
    folder.write_part("user_rules", user_range.name, [user_range.visits, user_range.listed])
    return pa.table({"name": [user_range.name]})
