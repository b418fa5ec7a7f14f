"""A model's parts as arrays, read with no JVM."""

import hashlib
import json

import numpy as np
import pyarrow as pa
from pyarrow.dataset import Expression, field, scalar
from scipy import sparse

from ra_ngcf.arrays import Array
from ra_ngcf.config import Config
from ra_ngcf.errors import UserError
from ra_ngcf.histories import Histories, coordinates, index_in, ones
from ra_ngcf.lake.builds import View
from ra_ngcf.lake.catalog import Entry
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.locations import Locations
from ra_ngcf.lake.schemas import FULL, SCHEMAS
from ra_ngcf.neighbors.similarity import LLR, NORMALISED
from ra_ngcf.ranking.blend import Blend
from ra_ngcf.ranking.shelf import Shelf, Stock, item_traits, restored_matrix


def assemble(view: View, vectors: Entry | None, item_models: Entry | None) -> Shelf:
    """One view's item side, from what `train` and `build-item-models` wrote."""
    items, size = view.items, len(view.items)

    def read(table: str, where: Expression, *columns: str) -> pa.Table:
        if not item_models:
            return SCHEMAS[table].empty_table().select(columns or SCHEMAS[table].names)
        return item_models.folder.read(table, list(columns) or None, (field("view") == view.name) & where)

    def similar_items(where: Expression) -> list[Array]:
        columns = read("similar_items", where, "partition", "item_index", "similar_item_index", "similarity").columns
        return [column.to_numpy() for column in columns]

    def global_model(measure: str) -> sparse.csr_array:
        _, rows, others, values = similar_items((field("partition") < 0) & (field("measure") == measure))
        return sparse.csr_array((values, (rows, others)), (size, size))

    places = Locations(read("location_clusters", scalar(True)).sort_by("location_id"))
    ids, alike = places.table["location_id"].combine_chunks(), read("similar_locations", scalar(True))
    alike_rows = index_in(alike["location_id"], ids), index_in(alike["similar_location_id"], ids)
    partition, rows, others, values = similar_items(field("partition") >= 0)
    partition_rows, rows = np.unique(partition.astype(np.int64) << 32 | rows, return_inverse=True)
    if item_models:
        saved = item_models.folder.read_arrays(view.name)
        traits = saved["traits"]
        private = saved["private"] if "private" in saved else view.histories().private
        favourites, regression = (restored_matrix(name, saved) for name in ("favourites", "regression"))
    else:
        histories = view.histories()
        traits, private = item_traits(histories), histories.private
        favourites, regression = sparse.csr_array((0, size)), sparse.csr_array((size, size))
    config = (item_models or view.build).config
    shelf = Shelf(
        item_ids=items["item_id"].combine_chunks(),
        item_names=items["name"].combine_chunks(),
        # An item that only held-out rows mention does not exist yet, as far as `holdout` knows.
        allowed=items["listed"].to_numpy() | traits.any(axis=1) | (view.name == FULL),
        private=private,
        coordinates=coordinates(items),
        traits=traits,
        liked_from=view.liked_from,
        **_graph_model(view, vectors, size),
        normalised=global_model(NORMALISED),
        llr=global_model(LLR),
        regression=regression,
        partition_llr=sparse.csr_array((values, (rows.astype(np.int32), others)), (len(partition_rows), size)),
        partition_rows=partition_rows,
        partitioning=config["neighbors"]["partitioning"],
        seed=config["seed"],
        location_ids=ids,
        location_names=places.table["name"].combine_chunks(),
        location_coordinates=coordinates(places.table),
        clusters=places.clusters,
        favourites=favourites,
        similar_locations=sparse.csr_array(
            (alike["similarity"].to_numpy(), alike_rows), (len(ids), len(ids)), np.float32
        ),
    )
    return shelf.filled_from(view.regions())


def with_learnt(
    users: Histories, vectors: Entry | None, item_models: Entry | None, view: str, where: Expression
) -> Histories:
    """The users with their trained vectors and their peers' items beside them, null where they have none."""
    table = users.table
    for name, entry in (("user_vectors", vectors), ("peer_items", item_models)):
        stored = SCHEMAS[name].empty_table()
        if entry and (name == "user_vectors" or entry.format_version > 1):
            stored = entry.folder.read(name, where=(field("view") == view) & where)
        rows = index_in(users.table["user_id"], stored["user_id"])
        stored = stored.drop_columns(["view", "user_id", "user_key"]).take(pa.array(rows, mask=rows < 0))
        for column in stored.column_names:
            table = table.append_column(column, stored[column])
    return Histories(table, users.item_count, users.liked_from)


def save_ranker(folder: Folder, shelf: Shelf, blend: Blend) -> None:
    arrays, rest = shelf.flattened()
    folder.write_arrays("shelf", arrays)
    folder.write_json("shelf", rest)
    folder.write_json("blend", blend.flattened())


def load_ranker(folder: Folder) -> tuple[Shelf, Blend]:
    shelf = Shelf.restored(folder.read_arrays("shelf"), folder.read_json("shelf"))
    return shelf, Blend.restored(folder.read_json("blend"))


def save_stock(folder: Folder, stock: Stock, config: Config) -> None:
    """Leaves the night's items for lists ranked on the spot, which have no Spark to work them out."""
    regions = [stock.regions.shape, *(part.tolist() for part in stock.regions.nonzero())]
    folder.write_json(_stock_name(config), {"items": stock.items.to_pydict(), "regions": regions})


def load_stock(folder: Folder, config: Config) -> Stock | None:
    """Of the last scoring under the config's conditions on the items."""
    if not any(child.base_name == f"{_stock_name(config)}.json" for child in folder.children()):
        return None
    saved = folder.read_json(_stock_name(config))
    shape, *places = saved["regions"]
    regions = ones(np.array(places[0], int), np.array(places[1], int), tuple(shape))
    return Stock(pa.table(saved["items"], Stock.COLUMNS), regions)


def _stock_name(config: Config) -> str:
    conditions = [config.scoring.eligible, config.items and config.items.where]
    return f"stock-{hashlib.sha256(json.dumps(conditions).encode()).hexdigest()[:12]}"


def _graph_model(view: View, entry: Entry | None, size: int) -> dict:
    if not entry:
        return {
            "graph_kind": "",
            "vectors": np.zeros((size, 0), np.float32),
            "bias": np.zeros(size, np.float32),
            "tower": [],
        }
    if view.name not in entry.details["fits"]:
        raise UserError(f"Model {entry.model_id} was trained with train.refit: false, so it cannot be published.")
    saved = entry.folder.read_arrays(view.name)
    vectors, bias = np.zeros((size, saved["vectors"].shape[1]), np.float32), np.zeros(size, np.float32)
    vectors[saved["items"]], bias[saved["items"]] = saved["vectors"], saved["bias"]
    tower = [saved[name] for name in sorted(saved) if name.startswith("tower")]
    return {"graph_kind": entry.config["model"]["kind"], "vectors": vectors, "bias": bias, "tower": tower}
