"""Some users' rows → an edge for each user and item, in one split. Edges are in the order of users and then items."""

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.config.settings import Split
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.hashing import scramble
from ra_ngcf.errors import UserError
from ra_ngcf.lake.schemas import FULL, TIME

SHARES = (0.8, 0.9)  # of the pairs, before validation and before test
COLD_PAIRS = 5
NEVER = np.iinfo(np.int64).min
MICROSECONDS_A_DAY = 86_400 * 10**6
VALUES = ("count", "rating", "timestamp")


def collapse(visits: pa.Table, item_ids: pa.Array | pa.ChunkedArray) -> pa.Table:
    """A pair takes its earliest split, as a position in SPLITS. Its `holdout_` values come from that split alone."""
    user, item = visits["user"].to_numpy(), index_in(visits["item_id"], item_ids)
    if (item < 0).any():  # rows that an executor lost are read again
        raise UserError("The interactions changed while the job was reading them. Run it again.")
    columns = {
        "pair": user.astype(np.int64) * len(item_ids) + item,
        "moment": visits["timestamp"].cast(pa.int64()).fill_null(NEVER).to_numpy(),
        "split": visits["split"].fill_null(0).to_numpy(),
        "count": visits["count"].fill_null(1).to_numpy(),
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
        | _merged(rows, starts, ~copy)
        | {f"holdout_{name}": values for name, values in _merged(rows, starts, ~copy & in_first_split).items()}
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


def _merged(rows: dict[str, Array], starts: Array, among: Array) -> dict[str, pa.Array | Array]:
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
    }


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


def at_random(edges: pa.Table, user_keys: Array, item_keys: Array, seed: int) -> pa.Table:
    """8:1:1 within each user. Remainders fall by chance, and a user's first pair is always for training."""
    user, item = edges["user"].to_numpy(), edges["item_index"].to_numpy()
    position = _positions(user, _chance(seed, user_keys[user], item_keys[item]))
    share = (position + _chance(seed, user_keys)[user]) / np.bincount(user)[user]
    split = np.where(position == 0, 0, np.searchsorted(SHARES, share, side="right"))
    return edges.drop_columns("split").append_column("split", pa.array(split))


def sparser(edges: pa.Table, user_keys: Array, item_keys: Array, settings: Split, seed: int) -> pa.Table:
    """Less the train pairs that an experiment takes away."""
    if not settings.drop_train_share and not settings.cold_user_share:
        return edges
    user, item, held_out = edges["user"].to_numpy(), edges["item_index"].to_numpy(), edges["split"].to_numpy() > 0
    chance, warm = _chance(seed, item_keys[item], user_keys[user]), user_keys >= settings.cold_user_share * 2**63
    left = ~held_out & (chance >= settings.drop_train_share)
    return edges.filter(held_out | (left & (warm[user] | (_positions(user, chance + ~left) < COLD_PAIRS))))


def in_view(edges: pa.Table, view: str) -> pa.Table:
    """`full` has every pair, and `holdout` only what the train rows say."""
    known, prefix = (edges, "") if view == FULL else (edges.filter(field("split") == 0), "holdout_")
    return pa.table({name: known[name] for name in ("user", "item_index")} | {v: known[prefix + v] for v in VALUES})


def _positions(user: Array, order: Array) -> Array:
    """Each edge's place among its user's, when those are sorted by `order`, which is below 2."""
    positions = np.empty(len(user), np.int64)
    positions[np.argsort(user.astype(np.int64) << 41 | (order * 2**40).astype(np.int64))] = np.arange(len(user))
    return positions - np.searchsorted(user, user)


def _chance(*parts: Array | int) -> Array:
    return (scramble(*parts) >> 24) / 2**40
