"""`build-item-models`: cluster the locations, then fit the global and each partition's item-item model.

The executors read the build and write their own files, so nothing passes through the driver. Each task takes every
n-th item of every partition, which keeps the tasks even when one cluster holds nearly all the users.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf import console, earth
from ra_ngcf.arrays import Array
from ra_ngcf.config import Config
from ra_ngcf.histories import Histories, coordinates, index_in
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import BUILD, ITEM_MODELS, VECTORS, Catalog, Entry
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.locations import Locations
from ra_ngcf.lake.schemas import FULL, HOLDOUT, TEST, VALIDATION, VIEWS
from ra_ngcf.neighbors import clusters, ratings
from ra_ngcf.neighbors.partitions import Partition
from ra_ngcf.neighbors.regression import regression_weights
from ra_ngcf.neighbors.similarity import LLR, MEASURES, Cooccurrence
from ra_ngcf.ranking import shelf
from ra_ngcf.ranking.peers import peer_items

SIMILAR_LOCATIONS = 10
GLOBAL = -1
ITEMS_AT_ONCE = 4096
PAIRS_A_TASK = 5_000_000


def build_item_models(config: Config, build_id: str | None = None, model_id: str | None = None) -> Entry:
    """They join the named model, else the build's newest, else start a model that has no graph vectors."""
    from ra_ngcf.lake.frames import on_executors
    from ra_ngcf.lake.spark import session

    catalog = Catalog(config)
    build = (
        catalog.build_of(catalog.latest(VECTORS, build_id, model_id)) if model_id else catalog.latest(BUILD, build_id)
    )
    model_id = model_id or next((entry.model_id for entry in catalog.all(VECTORS, build.build_id)[::-1]), new_id())
    folder = catalog.lake / "models" / model_id / f"{ITEM_MODELS}-{new_id()}"
    with console.step("build-item-models", 2) as advance, folder.attempt():
        spark = session(config)
        sizes = on_executors(spark, partial(_cluster, build, config, folder), VIEWS)
        folder.commit_parts("location_clusters", len(VIEWS))
        advance("clustered the locations")
        # A cluster may have few executors so far.
        tasks = max(spark.sparkContext.defaultParallelism, build.details["rows"]["used"] // PAIRS_A_TASK)
        on_executors(spark, partial(_fit_share, build, config, folder), [slice(at, None, tasks) for at in range(tasks)])
        for table in ("similar_items", "similar_locations", "peer_items"):
            folder.commit_parts(table, tasks * len(VIEWS))
        folder.commit_parts("rating_predictions", 0 if build.details["mean_rating"][HOLDOUT] is None else tasks)
        advance("fitted the partitions")
    entry = catalog.add(ITEM_MODELS, folder, build.build_id, model_id, cluster_users=sizes[VIEWS.index(FULL)])
    users = sorted(entry.details["cluster_users"], reverse=True)
    described = f"{len(users)}, the largest with {users[0] / sum(users):.0%} of the located users" if users else "none"
    console.facts(f"Fitted item-item models for {model_id}", {"location clusters": described, "written to": folder})
    return entry


def cluster_locations(view: View, histories: Histories, config: Config) -> Locations:
    places = Locations.gathered(histories)
    averages, users = view.location_items(places["location_id"], "bayesian_average"), places["users"].to_numpy().sum()
    labels = clusters.spectral_clusters(averages, int(users), config.neighbors.clusters, config.seed)
    return Locations(
        places.append_column("cluster", pa.array(labels)).append_column("view", pa.repeat(view.name, len(places)))
    )


def _cluster(build: Entry, config: Config, folder: Folder, name: str) -> list[int]:
    """Writes one view's location clusters, and its arrays for ranking. Returns each cluster's users."""
    view = View(build, name)
    histories = view.histories(field("size") > 0)
    places = cluster_locations(view, histories, config)
    folder.write_part("location_clusters", name, [places.table])
    favourites = shelf.location_favourites(histories, places.of(histories), len(places.table))
    arrays = shelf.flat_matrix("favourites", favourites) | shelf.flat_matrix(
        "regression", regression_weights(histories.seen)
    )
    folder.write_arrays(name, arrays | {"traits": shelf.item_traits(histories), "private": histories.private})
    return np.bincount(*places.clusters.T).astype(int).tolist()


def _fit_share(build: Entry, config: Config, folder: Folder, share: slice) -> None:
    for name in VIEWS:
        view, part = View(build, name), f"{name}-{share.start}"
        histories, places = view.histories(field("size") > 0), Locations.read(folder, name)
        partitions = places.partitions(histories, config.neighbors.partitioning, config.seed)
        folder.write_part(
            "similar_items", part, _similar_items(view, histories, partitions, config.neighbors.top, share)
        )
        folder.write_part("similar_locations", part, [_similar_locations(view, places, share)])
        users = slice(*(len(histories) * at // share.step for at in (share.start, share.start + 1)))
        folder.write_part("peer_items", part, peer_items(histories, users))
        if name == HOLDOUT and build.details["mean_rating"][name] is not None:
            folder.write_part("rating_predictions", part, [_predictions(view, histories, partitions, config, share)])


def _similar_items(
    view: View, histories: Histories, partitions: list[Partition], top: int, share: slice
) -> Iterator[pa.Table]:
    ids, everyone = view.items["item_id"], np.arange(len(histories))
    liked = histories.matrix(where=histories.positive & ~histories.private[histories.field("item_index")])
    for number, partition in enumerate([Partition(everyone, everyone), *partitions], GLOBAL):
        counts = Cooccurrence(liked if number == GLOBAL else liked[partition.members])
        needed = np.flatnonzero(
            counts.item_users if partition.served is partition.members else liked[partition.served].sum(axis=0)
        )[share]
        for measure in MEASURES if number == GLOBAL else [LLR]:
            for start in range(0, len(needed), ITEMS_AT_ONCE):
                items = needed[start : start + ITEMS_AT_ONCE]
                own, rank, other, similarity = _pairs(items, *counts.neighbors(items, measure, top))
                labels = {"view": view.name, "measure": measure, "partition": number}
                yield pa.table(
                    {column: pa.repeat(label, len(own)) for column, label in labels.items()}
                    | {
                        "item_id": ids.take(own),
                        "rank": rank,
                        "similar_item_id": ids.take(other),
                        "similarity": similarity,
                    }
                    | {"item_index": own, "similar_item_index": other}
                )


def _similar_locations(view: View, places: Locations, share: slice) -> pa.Table:
    ids, positions = places.table["location_id"], earth.positions(coordinates(places.table))
    rows = np.arange(len(ids))[share]
    found = clusters.most_similar(view.location_items(ids, "bayesian_average"), rows, SIMILAR_LOCATIONS)
    own, rank, other, similarity = _pairs(rows, *found)
    return pa.table(
        {
            "view": pa.repeat(view.name, len(own)),
            "location_id": ids.take(own),
            "rank": rank,
            "similar_location_id": ids.take(other),
            "similarity": similarity,
            "distance_km": pa.array(earth.distance_km(positions[own], positions[other]), from_pandas=True),
        }
    )


def _predictions(
    view: View, histories: Histories, partitions: list[Partition], config: Config, share: slice
) -> pa.Table:
    """The held-out ratings of the users that evaluation samples, and what `holdout` predicts for them."""
    sample = view.sample(config.evaluation.max_users) & field("holdout_rating").is_valid()
    pairs = pa.concat_tables(
        rows.append_column("split", pa.repeat(split, len(rows)))
        for split in (VALIDATION, TEST)
        for rows in [view.held_out(split, sample)]
    )
    pairs = pairs.filter(pairs["item_index"].to_numpy() % share.step == share.start)
    users = index_in(pairs["user_id"], histories.table["user_id"])
    found = ratings.predict(
        config.neighbors.predictor, histories.rated, partitions, users, pairs["item_index"].to_numpy()
    )
    pairs = pairs.rename_columns({"holdout_rating": "rating"})
    return pairs.append_column("prediction", pa.array(found.values)).append_column("covered", pa.array(found.covered))


def _pairs(rows: Array, others: Array, values: Array) -> tuple[Array, Array, Array, Array]:
    """Padded lists in long form: row, rank from 1, other, value."""
    at, rank = np.nonzero(others >= 0)
    return rows[at], rank + 1, others[at, rank], values[at, rank]
