"""What each location thinks of each item. Each range of users sums its own cells, and Spark shuffles those by item."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute
from pyarrow.dataset import field
from scipy import sparse

from ra_ngcf.core.arrays import index_in
from ra_ngcf.core.executors import Executors, Receiver
from ra_ngcf.core.sparse import rows_of
from ra_ngcf.data.histories import Histories
from ra_ngcf.lake import builds
from ra_ngcf.lake.folder import Folder
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import VIEWS, location_item_table

DAMPING = 5
PAIRS_A_TASK = 2_000_000


@dataclass(frozen=True)
class _Cells:
    """Of some users. The last row of each array is for those who have no location."""

    locations: pa.Array
    residents: np.ndarray
    rows: np.ndarray
    items: np.ndarray
    counts: np.ndarray
    sums: np.ndarray  # of the ratings


def write_matrices(folder: Folder, facts: Build, executors: Executors) -> None:
    """Each view's Bayesian averages, only for the cells that have a rating.

    With ratings, (Σ ratings + 5·mean) / (n + 5). Without, the share of the location's users who visited the item,
    damped the same way toward the share of all users who did.
    """
    count = math.ceil(facts.rows.used / PAIRS_A_TASK)
    tasks = [(view, number) for view in VIEWS for number in range(count)]
    writing = Receiver(len(tasks), partial(_write, folder, facts, tasks))
    executors.shuffle(partial(_send, folder, facts, count), tasks, writing)
    for view in VIEWS:
        folder.commit_parts(location_item_table(view), count)


def _send(folder: Folder, facts: Build, count: int, task: tuple[str, int]) -> Iterator[tuple[int, _Cells]]:
    view, number = task
    own = (field("view") == view) & builds.ACTIVE & builds.key_range(number, count)
    users = Histories(folder.read("histories", ["location_id", "visits"], own), facts.items, None)
    locations = users.table["location_id"].drop_null().unique()
    homes = index_in(users.table["location_id"], locations) % (len(locations) + 1)
    ratings = users.field("rating")
    kept = users.field("count") > 0 if facts.mean_rating[view] is None else ~np.isnan(ratings)
    places = homes[rows_of(users.seen.indptr)][kept], users.field("item_index")[kept]
    cells = _summed(1 + 1j * np.nan_to_num(ratings[kept]).astype(float), places, (len(locations) + 1, facts.items))
    residents = np.bincount(homes, minlength=len(locations) + 1)
    for part in range(count):
        some = cells.col % count == part
        values = cells.data[some].real.astype(np.int32), cells.data[some].imag
        yield VIEWS.index(view) * count + part, _Cells(locations, residents, cells.row[some], cells.col[some], *values)


def _write(folder: Folder, facts: Build, tasks: list[tuple[str, int]], number: int, pieces: list[_Cells]) -> list[Any]:
    view, part = tasks[number]
    locations = pa.concat_arrays([piece.locations for piece in pieces]).unique().sort()
    renumbered = [np.append(index_in(piece.locations, locations), len(locations)) for piece in pieces]
    residents = np.bincount(np.concatenate(renumbered), np.concatenate([piece.residents for piece in pieces]))
    rows = np.concatenate([own[piece.rows] for own, piece in zip(renumbered, pieces, strict=True)])
    values = np.concatenate([piece.counts + 1j * piece.sums for piece in pieces])
    cells = _summed(values, (rows, np.concatenate([piece.items for piece in pieces])), (len(residents), facts.items))
    counts, mean = cells.data.real, facts.mean_rating[view]
    if mean is None:
        overall = np.bincount(cells.col, counts, facts.items)[cells.col] / facts.users[view]
        averages = (counts + DAMPING * overall) / (residents[cells.row] + DAMPING)
    else:
        averages = (cells.data.imag + DAMPING * mean) / (counts + DAMPING)
    found = pa.table({"row": cells.row, "item_index": cells.col, "rating_count": counts, "bayesian_average": averages})
    found = found.filter(compute.less(found["row"], len(locations)))
    ids = folder.read("items", ["item_index", "item_id"]).sort_by("item_index")["item_id"]
    found = found.append_column("location_id", locations.take(found["row"]))
    folder.write_part(
        location_item_table(view), f"part-{part:05}", [found.append_column("item_id", ids.take(found["item_index"]))]
    )
    return []


def _summed(values: np.ndarray, places: tuple, shape: tuple[int, int]) -> sparse.coo_array:
    """A count and a sum of ratings go together as one complex number, so that their cells stay the same."""
    return sparse.csr_array((values, places), shape).tocoo()
