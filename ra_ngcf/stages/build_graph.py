"""`build-graph`: the user's files → regions, edge lists and the location-item matrix."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ra_ngcf import console
from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.geography import homes, regions
from ra_ngcf.geography.matrix import location_item_matrix
from ra_ngcf.ingest import edges, facts, pairs
from ra_ngcf.ingest.shares import Share, by_user
from ra_ngcf.lake import frames
from ra_ngcf.lake.catalog import BUILD, Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.schemas import FULL, SPLITS, VIEWS, location_item_table
from ra_ngcf.stages.inputs import Inputs, read_inputs

ITEM_SIDE = ("item_id", "item_key", "listed", *homes.PLACE)
NO_PLACES = "none. To use places, give the items a latitude and longitude or a postal_code, under items.columns"


def build_graph(config: Config) -> Entry:
    catalog, build_id = Catalog(config), new_id()
    folder = catalog.lake / "builds" / build_id
    with (
        console.step("build-graph", 3) as advance,
        read_inputs(config, config.regions) as (spark, inputs),
        folder.attempt(),
    ):
        advance("read the files")
        visits, listed = _filtered(inputs, config)
        (visits, kind), items = frames.together(*(partial(job, visits, inputs, config) for job in (_split, _items)))
        write_share = partial(_write_share, config, kind, folder)
        shares = by_user(visits, listed, inputs.size, items.select(ITEM_SIDE), write_share)
        region_edges = regions.edges(items)
        found = facts.of_pairs(shares, inputs.tallies, config) | facts.of_items(items, region_edges) | {"split": kind}
        for table in ("user_item_edges", "histories"):
            folder.commit_parts(table)
        folder.append("items", items.append_column("item_index", pa.array(np.arange(len(items)))))
        folder.append("item_region_edges", region_edges)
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
    _summarise(entry)
    return entry


def _write_share(config: Config, kind: str, folder: Folder, share: Share, items: pa.Table) -> dict[str, Any]:
    """On an executor: one range of users' edges and histories. Returns their part of the build's facts."""
    keys = share.users["user_key"].to_numpy(), items["item_key"].to_numpy()
    found = edges.collapse(share.visits, items["item_id"])
    found = edges.at_random(found, *keys, config.seed) if kind == "random" else found
    found = edges.sparser(found, *keys, config.split, config.seed)
    histories = {view: homes.histories(share, found, items, view) for view in VIEWS}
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


def _items(visits: DataFrame, inputs: Inputs, config: Config) -> pa.Table:
    items = inputs.items(visits)
    if config.filter.min_item_users > 1:
        items = items.filter(compute.is_in(items["item_id"], visits.select("item_id").distinct().toArrow()["item_id"]))
    return items


def _split(visits: DataFrame, inputs: Inputs, config: Config) -> tuple[DataFrame, str]:
    """The rows with their splits, unless those are to be drawn at random; and the kind of split."""
    tally = inputs.tallies["interactions"]
    kind = pairs.split_kind(config.split, tally)
    if kind != "time":
        return visits, kind
    if cuts := pairs.time_cuts(visits, tally.read):
        return pairs.by_time(visits, cuts), kind
    if config.split.kind:
        raise UserError("split.kind is time, but nearly every row has the same timestamp. Use random.")
    return visits, "random"


def _summarise(entry: Entry) -> None:
    found = entry.details
    rows = "{read:,} read = {used:,} used + {merged:,} repeats merged + {filtered:,} filtered + {rejected:,} rejected"
    lines: dict[str, object] = {"interactions": rows.format(**found["rows"])}
    for name, source in found["sources"].items():
        rejected = source["rejected"]
        if name != "interactions":
            counts = source | {"rejected": sum(rejected.values())}
            lines[f"{name} file"] = "{read:,} read, {filtered:,} filtered, {rejected:,} rejected".format(**counts)
        if rejected:
            lines[f"rejected {name}"] = "; ".join(f"{count:,} × {reason}" for reason, count in rejected.items())
    lines |= {
        "split": f"{found['split']}: " + ", ".join(f"{count:,} {split}" for split, count in found["pairs"].items()),
        "users": f"{found['all_users']:,}, {found['located_users'] / found['all_users']:.1%} with a location",
        "items": f"{found['items']:,}, {found['items_in_region'] / found['items']:.1%} with a region",
        "regions": f"{found['regions']:,}" if found["regions"] else NO_PLACES,
    }
    if found["mean_rating"][FULL] is not None:
        lines["positives"] = f"ratings of {found['liked_from'][FULL]:.4g} and up, and visits with no rating"
    console.facts(f"Built {entry.build_id}", lines | {"written to": entry.folder})
