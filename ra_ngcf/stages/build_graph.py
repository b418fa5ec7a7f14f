"""`build-graph`: the user's files → regions, edge lists and the location-item matrix."""

from collections import Counter
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ra_ngcf import console, dates
from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.geography import homes, regions
from ra_ngcf.geography.matrix import location_item_matrix
from ra_ngcf.ingest import edges, facts, pairs
from ra_ngcf.ingest.shares import Share, by_user
from ra_ngcf.lake import frames
from ra_ngcf.lake.catalog import BUILD, Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.schemas import FULL, HOLDOUT, SPLITS, VIEWS, location_item_table
from ra_ngcf.stages import summaries
from ra_ngcf.stages.inputs import Inputs, read_inputs

ITEM_SIDE = ("item_id", "item_key", "listed", *homes.PLACE)


def build_graph(config: Config, day: date | None = None) -> Entry:
    """It knows nothing after the day, which is today by default."""
    day = dates.checked(day)
    catalog, build_id = Catalog(config), new_id()
    folder = catalog.lake / "builds" / build_id
    with (
        console.step("build-graph", 3) as advance,
        read_inputs(config, config.regions, day) as (spark, inputs),
        folder.attempt(),
    ):
        advance("read the files")
        visits, listed = _filtered(inputs, config)
        (visits, kind), items = frames.together(*(partial(job, visits, inputs, config) for job in (_split, _items)))
        by_view = dict.fromkeys(VIEWS, items)
        if inputs.visits_have_points:
            train_points = pairs.train_points(visits, kind, inputs.size, config.seed)
            by_view[HOLDOUT] = _items(visits, inputs, config, train_points)
        item_side = {view: own.select(ITEM_SIDE) for view, own in by_view.items()}
        shares = by_user(visits, listed, inputs.size, item_side, partial(_write_share, config, kind, folder))
        found = facts.of_pairs(shares, inputs.tallies, config) | facts.of_items(items, regions.edges(items))
        found |= {"split": kind, "as_of": str(day), "notes": inputs.notes}
        for table in ("user_item_edges", "histories"):
            folder.commit_parts(table, len(shares))
        _write_items(folder, items)
        if inputs.visits_have_points:
            _write_items(folder / HOLDOUT, by_view[HOLDOUT])
        advance("wrote the edge lists")

        histories, indexed = frames.read(spark, folder, "histories"), frames.read(spark, folder, "items")
        matrices = {
            location_item_table(view): location_item_matrix(
                histories.where(F.col("view") == view), indexed, found["mean_rating"][view], found["users"][view]
            )
            for view in VIEWS
        }
        frames.write(folder, matrices | {"rejected_rows": inputs.rejected})
        advance("wrote the location-item matrix")
    entry = catalog.add(BUILD, folder, build_id, **found)
    summaries.build(entry, config)
    return entry


def _write_items(folder: Folder, items: pa.Table) -> None:
    folder.append("items", items.append_column("item_index", pa.array(np.arange(len(items)))))
    folder.append("item_region_edges", regions.edges(items))


def _write_share(
    config: Config, kind: str, folder: Folder, share: Share, by_view: dict[str, pa.Table]
) -> dict[str, Any]:
    """On an executor: one range of users' edges and histories. Returns their part of the build's facts."""
    items = by_view[FULL]
    keys = share.users["user_key"].to_numpy(), items["item_key"].to_numpy()
    found = edges.collapse(share.visits, items["item_id"])
    found = edges.at_random(found, *keys, config.seed) if kind == "random" else found
    found = edges.sparser(found, *keys, config.split, config.seed)
    histories = {view: homes.histories(share, found, by_view[view], view) for view in VIEWS}
    columns = {name: found[name] for name in found.column_names}
    columns |= {name: share.users[name].take(found["user"]) for name in share.users.column_names}
    columns |= {"item_id": items["item_id"].take(found["item_index"]), "split": pa.array(SPLITS).take(found["split"])}
    folder.write_part("user_item_edges", share.name, [pa.table(columns)])
    folder.write_part("histories", share.name, histories.values())
    return facts.of_share(found, histories, keys[0], items)


def _filtered(inputs: Inputs, config: Config) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the listed users that the filters leave."""
    settings = config.filter
    visits, listed = pairs.dense_core(inputs.visits, settings), inputs.users()
    if settings.min_location_users > 1:
        shares = by_user(visits, listed, inputs.size, inputs.items(visits).select(ITEM_SIDE), _locations)
        residents = Counter(location for share in shares for location in share.values())
        kept = [user for share in shares for user, at in share.items() if residents[at] >= settings.min_location_users]
        crowded = visits.sparkSession.createDataFrame(pa.table({"user_id": pa.array(kept, pa.string())}))
        visits = visits.join(crowded, "user_id", "left_semi")
    if listed is not None and max(settings.min_user_items, settings.min_location_users) > 1:
        listed = listed.join(visits, "user_id", "left_semi")
    return visits, listed


def _locations(share: Share, items: pa.Table) -> dict[str, str]:
    """Of the users who have one, and a visit."""
    users = homes.histories(share, edges.collapse(share.visits, items["item_id"]), items, FULL)
    users = users.filter(field("location_id").is_valid() & (field("size") > 0))
    return dict(zip(users["user_id"].to_pylist(), users["location_id"].to_pylist(), strict=True))


def _items(visits: DataFrame, inputs: Inputs, config: Config, points: DataFrame | None = None) -> pa.Table:
    items = inputs.items(visits, points)
    if config.filter.min_item_users > 1:
        items = items.filter(compute.is_in(items["item_id"], visits.select("item_id").distinct().toArrow()["item_id"]))
    return items


def _split(visits: DataFrame, inputs: Inputs, config: Config) -> tuple[DataFrame, str]:
    """The rows with their splits, unless those are to be drawn at random; and the kind of split."""
    tally = inputs.tallies["interactions"]
    kind = pairs.split_kind(config.split, tally)
    if kind != "time":
        return visits, kind
    if cuts := pairs.time_cuts(visits, tally.used):
        return pairs.by_time(visits, cuts), kind
    if config.split.kind:
        raise UserError("split.kind is time, but nearly every row has the same timestamp. Use random.")
    return visits, "random"
