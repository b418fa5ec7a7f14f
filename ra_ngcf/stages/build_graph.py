"""`build-graph`: the user's files → regions, edge lists and the location-item matrix."""

import json
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from ra_ngcf import console
from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.geography import locations, regions
from ra_ngcf.ingest import pairs
from ra_ngcf.lake.catalog import BUILD, Catalog, Entry
from ra_ngcf.lake.folder import new_id
from ra_ngcf.lake.schemas import FULL, HOLDOUT, SPLITS, TRAIN, VIEWS, location_item_table
from ra_ngcf.lake.spark import write
from ra_ngcf.stages.inputs import Inputs, read_inputs

SCALE_ENDS = (0.01, 0.99)  # quantiles of the ratings, so that a stray 50 does not stretch a scale of 5


def build_graph(config: Config) -> Entry:
    catalog, build_id = Catalog(config), new_id()
    folder = catalog.lake / "builds" / build_id
    with console.step("build-graph", 3) as advance, read_inputs(config, config.regions) as (spark, inputs):
        advance("read the files")
        visits, users = _filtered(inputs, config)
        edges, kind = _split(visits, inputs, config)
        edges, catalogue = edges.persist(), _items(inputs, visits, config)
        items, region_edges = locations.item_frame(spark, catalogue), regions.edges(catalogue)
        histories = locations.histories(pairs.views(edges, VIEWS), items, users, VIEWS)
        histories = histories.sortWithinPartitions("view", "user_key").persist()
        facts: dict[str, Any] = (
            _facts(edges, histories, inputs, config) | _item_facts(catalogue, region_edges) | {"split": kind}
        )
        advance("placed and split them")

        tables = {
            "histories": histories,
            "user_item_edges": edges.join(
                F.broadcast(items.select("item_id", "item_index")), "item_id", "inner"
            ).withColumn("user_key", pairs.user_key()),
            "rejected_rows": inputs.rejected,
        }
        for view in VIEWS:
            tables[location_item_table(view)] = locations.location_item_matrix(
                histories.where(F.col("view") == view), items, facts["mean_rating"][view], facts["users"][view]
            )
        with folder.attempt():
            write(folder, tables)
            folder.append("items", catalogue.append_column("item_index", pa.array(np.arange(len(catalogue)))))
            folder.append("item_region_edges", region_edges)
        entry = catalog.add(BUILD, folder, build_id, **facts)
        advance("wrote the tables")
    _summarise(entry)
    return entry


def _filtered(inputs: Inputs, config: Config) -> tuple[DataFrame, DataFrame | None]:
    """The visits and the listed users that the filters leave."""
    settings = config.filter
    visits, users = pairs.dense_core(inputs.visits, settings), inputs.users()
    if settings.min_location_users > 1:
        items = locations.item_frame(visits.sparkSession, inputs.items(visits))
        placed = locations.histories(pairs.views(pairs.collapse(visits), (FULL,)), items, users, (FULL,))
        visits = visits.join(locations.crowded(placed, settings.min_location_users).persist(), "user_id", "left_semi")
    if users is not None and max(settings.min_user_items, settings.min_location_users) > 1:
        users = users.join(visits, "user_id", "left_semi")
    return visits, users


def _items(inputs: Inputs, visits: DataFrame, config: Config) -> pa.Table:
    items = inputs.items(visits)
    if config.filter.min_item_users > 1:
        items = items.filter(compute.is_in(items["item_id"], visits.select("item_id").distinct().toArrow()["item_id"]))
    return items


def _split(visits: DataFrame, inputs: Inputs, config: Config) -> tuple[DataFrame, str]:
    tally = inputs.tallies["interactions"]
    kind = pairs.split_kind(config.split, tally)
    if kind == "time":
        if cuts := pairs.time_cuts(visits, tally.read):
            visits = pairs.by_time(visits, cuts)
        elif config.split.kind:
            raise UserError("split.kind is time, but nearly every row has the same timestamp. Use random.")
        else:
            kind = "random"
    if kind == "random":
        edges = pairs.at_random(pairs.collapse(visits.withColumn("split", F.lit(0))), config.seed)
    else:
        edges = pairs.collapse(visits)
    return pairs.sparser(edges, config.split, config.seed), kind


def _facts(edges: DataFrame, histories: DataFrame, inputs: Inputs, config: Config) -> dict[str, Any]:
    """The counts that later stages and the report go by, from two small aggregates."""
    in_train = F.col("split") == TRAIN
    ratings = {FULL: F.col("rating"), HOLDOUT: F.when(in_train, F.col("holdout_rating"))}
    of_edges = edges.agg(
        F.sum("rows").alias("rows"),
        F.struct(*(F.count_if(F.col("split") == split).alias(split) for split in SPLITS)).alias("splits"),
        F.bit_xor(F.xxhash64("user_id", "item_id", "split", "rating", "holdout_rating")).alias("checksum"),
        *(
            F.array(*(F.percentile_approx(rating, end) for end in SCALE_ENDS), F.avg(rating)).alias(view)
            for view, rating in ratings.items()
        ),
    )
    of_users = histories.groupBy("view").agg(
        F.count_if(F.col("size") > 0).alias("active"),
        F.count("*").alias("all"),
        F.count("location_id").alias("located"),
    )
    pair = of_edges.collect()[0]
    if not pair.splits[TRAIN]:
        raise UserError(f"No train row of {config.interactions.path} is left. Check its split column and the filters.")
    user = {row.view: row for row in of_users.collect()}
    tally, used = inputs.tallies["interactions"], sum(pair.splits)
    rejected = sum(tally.rejected.values())
    liked_from = {
        view: config.ratings.liked_from if config.ratings.liked_from is not None else pairs.liked_from(*pair[view][:2])
        for view in VIEWS
    }
    return {
        "rows": {
            "read": tally.read,
            "used": used,
            "merged": pair.rows - used,
            "filtered": tally.read - rejected - pair.rows,
            "rejected": rejected,
        },
        "sources": {name: asdict(tally) for name, tally in inputs.tallies.items()},
        "pairs": pair.splits.asDict(),
        "users": {view: user[view].active for view in VIEWS},
        "all_users": user[FULL].all,
        "located_users": user[FULL].located,
        "mean_rating": {view: pair[view][2] and round(pair[view][2], 12) for view in VIEWS},
        "liked_from": liked_from,
        "checksum": [pair.checksum, liked_from],
    }


def _item_facts(items: pa.Table, region_edges: pa.Table) -> dict[str, Any]:
    content = json.dumps(region_edges.select(["item_id", "region_id"]).to_pydict()).encode()
    return {
        "items": len(items),
        "items_in_region": len(region_edges["item_id"].unique()),
        "regions": len(region_edges["region_id"].unique()),
        "regions_checksum": zlib.crc32(content),
    }


def _summarise(entry: Entry) -> None:
    facts = entry.details
    rows = "{read:,} read = {used:,} used + {merged:,} repeats merged + {filtered:,} filtered + {rejected:,} rejected"
    lines: dict[str, object] = {"interactions": rows.format(**facts["rows"])}
    for name, source in facts["sources"].items():
        rejected = source["rejected"]
        if name != "interactions":
            counts = source | {"rejected": sum(rejected.values())}
            lines[f"{name} file"] = "{read:,} read, {filtered:,} filtered, {rejected:,} rejected".format(**counts)
        if rejected:
            lines[f"rejected {name}"] = "; ".join(f"{count:,} × {reason}" for reason, count in rejected.items())
    lines |= {
        "split": f"{facts['split']}: " + ", ".join(f"{count:,} {split}" for split, count in facts["pairs"].items()),
        "users": f"{facts['all_users']:,}, {facts['located_users'] / facts['all_users']:.1%} with a location",
        "items": f"{facts['items']:,}, {facts['items_in_region'] / facts['items']:.1%} with a region",
        "regions": f"{facts['regions']:,}",
    }
    if facts["mean_rating"][FULL] is not None:
        lines["positives"] = f"ratings from {facts['liked_from'][FULL]:.4g}"
    console.facts(f"Built {entry.build_id}", lines | {"written to": entry.folder})
