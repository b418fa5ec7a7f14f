"""Some users' rows → an edge for each user and item, in one split. Edges are in the order of users and then items."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.data.histories import MICROSECONDS_A_DAY
from ra_ngcf.errors import UserError
from ra_ngcf.lake.schemas import EVENT, FULL, TIME

NEVER = np.iinfo(np.int64).min
VALUES = ("count", "rating", "timestamp", "events")


def collapse(visits: pa.Table, item_ids: pa.Array | pa.ChunkedArray, timed: bool = False) -> pa.Table:
    """A pair takes its earliest split, as a position in SPLITS. Its `holdout_` values come from that split alone.

    Of a `timed` log, it also keeps its rows as `events`.
    """
    user, item = visits["user"].to_numpy(), index_in(visits["item_id"], item_ids)
    if (item < 0).any():  # rows that an executor lost are read again
        raise UserError("The interactions changed while the job was reading them. Run it again.")
    columns = {
        "pair": user.astype(np.int64) * len(item_ids) + item,
        "moment": visits["timestamp"].cast(pa.int64()).fill_null(NEVER).to_numpy(),
        "split": visits["split"].fill_null(0).to_numpy(),
        "count": visits["count"].fill_null(1).to_numpy().astype(np.float64),
        "strength": visits["strength"].fill_null(1).to_numpy(),
        "rating": visits["rating"].to_numpy(),
        "file": visits["file"].fill_null(0).to_numpy(),
    }
    order = np.lexsort((columns["count"] < 0, columns["moment"], columns["pair"]))  # a return follows its purchase
    rows = {name: values[order] for name, values in columns.items()}
    starts = np.flatnonzero(np.diff(rows["pair"], prepend=-1))
    sizes, copy = np.diff(starts, append=len(order)), _copies(rows)
    first, split = order[starts], np.minimum.reduceat(rows["split"], starts)
    in_first_split = rows["split"] == split.repeat(sizes)
    return pa.table(
        {"user": user[first], "item_index": item[first], "split": split}
        | {"rows": sizes, "copies": np.add.reduceat(copy * 1, starts)}
        | _merged(rows, starts, ~copy, timed)
        | {f"holdout_{name}": values for name, values in _merged(rows, starts, ~copy & in_first_split, timed).items()}
    )


def _copies(rows: dict[str, Array]) -> Array:
    """Rows that only repeat another, as where two exports overlap. The rows are in the order of pairs and times.

    Equal rows with a time of day are one visit. With only a date they may be two in a day, unless they are in
    different files. With no time, nothing says that they are the same.
    """
    as_before = (np.diff(rows["pair"]) == 0) & (rows["moment"][1:] == rows["moment"][:-1])
    as_before &= rows["moment"][1:] != NEVER
    tied = np.union1d(np.flatnonzero(as_before), np.flatnonzero(as_before) + 1)
    copy = np.zeros(len(rows["pair"]), bool)
    if len(tied):
        alike = pd.DataFrame({name: values[tied] for name, values in rows.items()})
        within_file = alike.groupby(list(rows), dropna=False).cumcount()
        turn = within_file.where(alike["moment"] % MICROSECONDS_A_DAY == 0, 0)
        copy[tied] = alike.drop(columns="file").assign(turn=turn).duplicated()
    return copy


def _merged(rows: dict[str, Array], starts: Array, among: Array, timed: bool) -> dict[str, pa.Array | Array]:
    """VALUES of each pair, from some of its rows. Rounded, since the order of a sum shows in its last digits."""
    sizes = np.diff(starts, append=len(among))

    def latest(chosen: Array) -> Array:
        return np.maximum.reduceat(np.where(chosen, rows["moment"], NEVER), starts)

    rated = among & ~np.isnan(rows["rating"])
    deciding = rated & (rows["moment"] == latest(rated).repeat(sizes))  # with no times, all of them
    total = np.add.reduceat(np.where(deciding, rows["rating"], 0), starts)
    ratings, last = np.add.reduceat(deciding * 1, starts), latest(among)
    return {
        "count": _net_count(rows["count"] * among, rows["strength"], starts).round(9),
        "rating": pa.array((total / np.maximum(ratings, 1)).round(9), mask=ratings == 0),
        "timestamp": pa.array(last, TIME, mask=last == NEVER),
        "events": _events(rows, starts, among & timed),
    }


def _events(rows: dict[str, Array], starts: Array, among: Array) -> pa.ListArray:
    moments = rows["moment"][among]
    values = [pa.array(rows[name][among], pa.float32(), from_pandas=True) for name in ("count", "strength", "rating")]
    events = pa.StructArray.from_arrays([pa.array(moments, TIME, mask=moments == NEVER), *values], fields=list(EVENT))
    return pa.ListArray.from_arrays(np.append(0, np.add.reduceat(among * 1, starts).cumsum()), events)


def _net_count(count: Array, strength: Array, starts: Array) -> Array:
    """Visits by their strength, less returns and dislikes, and never below 0.

    A return cancels only what was bought before it: its own purchase may be older than the log.
    """
    returned, amount = count < 0, count * np.abs(strength)
    disliked = (strength < 0) & ~returned
    balance = np.add.reduceat(np.where(disliked, -amount, amount), starts)
    if returned.any():
        pairs = np.arange(len(starts)).repeat(np.diff(starts, append=len(count)))
        running = pd.Series(np.where(disliked, 0, amount)).groupby(pairs).cumsum().to_numpy()
        balance -= np.minimum.reduceat(running, starts).clip(max=0)
    return balance.clip(min=0)


def in_view(edges: pa.Table, view: str) -> pa.Table:
    """`full` has every pair, and `holdout` only what the train rows say."""
    known, prefix = (edges, "") if view == FULL else (edges.filter(field("split") == 0), "holdout_")
    return pa.table({name: known[name] for name in ("user", "item_index")} | {v: known[prefix + v] for v in VALUES})
