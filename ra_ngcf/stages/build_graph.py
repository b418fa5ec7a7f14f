"""`build-graph`: the user's files → regions, edge lists and the location-item matrix."""

from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.core.executors import together
from ra_ngcf.data import dates
from ra_ngcf.data.items import facet_rows
from ra_ngcf.errors import UserError
from ra_ngcf.geography import homes, regions
from ra_ngcf.geography.matrix import write_matrices
from ra_ngcf.geography.placing import Placer
from ra_ngcf.ingest import edges, facts, pairs, splits
from ra_ngcf.ingest.inputs import Inputs, persisted, read_inputs
from ra_ngcf.lake import storage
from ra_ngcf.lake.catalog import Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import FULL, HOLDOUT, SPLITS, VIEWS
from ra_ngcf.spark import frames
from ra_ngcf.spark.executors import SparkExecutors
from ra_ngcf.spark.user_ranges import UserRange, by_user, map_user_ranges, with_listed
from ra_ngcf.stages import summaries

ITEM_SIDE = ("item_id", "item_key", "listed", *homes.PLACE)


def build_graph(config: Config, day: date | None = None) -> Entry[Build]:
    """It knows nothing after the day, which is today by default."""
    day = dates.checked(day)
    storage.refuse_unsafe(config.lake)
    catalog, build_id = Catalog(config), new_id()
    folder = catalog.lake / "builds" / build_id
    with (
        console.step("build-graph", 3) as advance,
        read_inputs(config, day) as (spark, inputs),
        folder.attempt(),
    ):
        advance("read the files")
        placer = Placer.of(spark, inputs, config.regions, config)
        visits, listed = _filtered(inputs, placer, config)
        jobs = partial(_split, visits, inputs, config), partial(_items, visits, placer, config)
        (visits, kind, cuts), items = together(*jobs)
        by_view = dict.fromkeys(VIEWS, items)
        if inputs.visits_have_points:
            train_points = pairs.train_points(visits, kind, inputs.size, config.seed)
            by_view[HOLDOUT] = _items(visits, placer, config, train_points)
        item_side = {view: own.select(ITEM_SIDE) for view, own in by_view.items()}
        write_range = partial(_write_user_range, config, kind, inputs.timed, folder)
        ranges, region_rows = together(
            partial(by_user, visits, listed, inputs.size, item_side, write_range), partial(placer.regions, items)
        )
        found = facts.of_build(
            ranges,
            items,
            regions.edges(items),
            tallies=inputs.tallies,
            split=kind,
            cuts=cuts,
            as_of=day,
            notes=placer.notes,
            config=config,
        )
        for table in ("user_item_edges", "histories"):
            folder.commit_parts(table, len(ranges))
        _write_items(folder, items)
        folder.append("regions", region_rows)
        folder.append("item_facets", facet_rows({facet: items[facet] for facet in config.facets}))
        if inputs.visits_have_points:
            _write_items(folder / HOLDOUT, by_view[HOLDOUT])
        advance("wrote the edge lists")

        has_rejected = any(tally.rejected or tally.guests for tally in inputs.tallies.values())
        together(
            partial(write_matrices, folder, found, SparkExecutors(spark)),
            partial(frames.write, inputs.rejected, folder, "rejected_rows")
            if has_rejected
            else partial(folder.create, "rejected_rows"),
        )
        advance("wrote the location-item matrix")
    entry = catalog.add(found, folder, build_id)
    summaries.build(entry, config)
    return entry


def _write_items(folder: Folder, items: pa.Table) -> None:
    folder.append("items", items.append_column("item_index", pa.array(np.arange(len(items)))))
    folder.append("item_region_edges", regions.edges(items))


def _write_user_range(
    config: Config, kind: str, timed: bool, folder: Folder, user_range: UserRange, by_view: dict[str, pa.Table]
) -> dict[str, Any]:
    """On an executor: one range of users' edges and histories. Returns their part of the build's facts."""
    items = by_view[FULL]
    keys = user_range.users["user_key"].to_numpy(), items["item_key"].to_numpy()
    found = edges.collapse(user_range.visits, items["item_id"], timed)
    found = splits.at_random(found, *keys, config.seed) if kind == "random" else found
    found = splits.sparser(found, *keys, config.split, config.seed)
    histories = {
        view: homes.histories(user_range.users, user_range.listed, found, by_view[view], view) for view in VIEWS
    }
    columns = {name: found[name] for name in found.column_names}
    columns |= {name: user_range.users[name].take(found["user"]) for name in user_range.users.column_names}
    columns |= {"item_id": items["item_id"].take(found["item_index"]), "split": pa.array(SPLITS).take(found["split"])}
    folder.write_part("user_item_edges", user_range.name, [pa.table(columns)])
    folder.write_part("histories", user_range.name, histories.values())
    return facts.of_user_range(found, histories, keys[0], items)


def _filtered(inputs: Inputs, placer: Placer, config: Config) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the listed users that the filters leave."""
    settings = config.filter
    visits, listed = pairs.dense_core(inputs.visits, settings), placer.users()
    if settings.min_location_users > 1:
        locate = partial(_locations, items=placer.items(visits).select(ITEM_SIDE))
        users = map_user_ranges(with_listed(visits, listed), inputs.size, locate, "user_id string, location_id string")
        users = users.withColumn("residents", F.count("*").over(Window.partitionBy("location_id")))
        crowded = persisted(users.where(F.col("residents") >= settings.min_location_users), inputs.held)
        visits = visits.join(crowded, "user_id", "left_semi")
    if listed is not None and max(settings.min_user_items, settings.min_location_users) > 1:
        listed = listed.join(visits, "user_id", "left_semi")
    return visits, listed


def _locations(user_range: UserRange, items: pa.Table) -> pa.Table:
    """Of the users who have one, and a visit."""
    users = homes.histories(
        user_range.users, user_range.listed, edges.collapse(user_range.visits, items["item_id"]), items, FULL
    )
    return users.filter(field("location_id").is_valid() & (field("size") > 0)).select(["user_id", "location_id"])


def _items(visits: DataFrame, placer: Placer, config: Config, points: DataFrame | None = None) -> pa.Table:
    items = placer.items(visits, points)
    if config.filter.min_item_users > 1:
        items = items.filter(compute.is_in(items["item_id"], visits.select("item_id").distinct().toArrow()["item_id"]))
    return items


def _split(visits: DataFrame, inputs: Inputs, config: Config) -> tuple[DataFrame, str, list[int]]:
    """The rows with their splits, unless those are to be drawn at random; the kind of split; and its cuts in time."""
    tally = inputs.tallies["interactions"]
    kind = pairs.split_kind(config.split, tally)
    if kind != "time":
        return visits, kind, []
    if cuts := pairs.time_cuts(visits, tally.used):
        return pairs.by_time(visits, cuts), kind, cuts
    if config.split.kind:
        raise UserError("split.kind is time, but nearly every row has the same timestamp. Use random.")
    return visits, "random", []
