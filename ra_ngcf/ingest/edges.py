"""One share's rows → an edge for each user and item, in one split. Edges are in the order of users and then items."""

import numpy as np
import pyarrow as pa
from pyarrow.dataset import field

from ra_ngcf.arrays import Array, scramble
from ra_ngcf.config import Split
from ra_ngcf.errors import UserError
from ra_ngcf.histories import index_in
from ra_ngcf.lake.schemas import FULL, TIME

SHARES = (0.8, 0.9)  # of the pairs, before validation and before test
COLD_PAIRS = 5
NEVER = np.iinfo(np.int64).min
VALUES = ("count", "rating", "timestamp")


def collapse(visits: pa.Table, item_ids: pa.Array | pa.ChunkedArray) -> pa.Table:
    """A pair takes its earliest split, as a position in SPLITS. Its `holdout_` values come from that split alone."""
    user, item = visits["user"].to_numpy(), index_in(visits["item_id"], item_ids)
    if (item < 0).any():  # rows that an executor lost are read again
        raise UserError("The interactions changed while the job was reading them. Run it again.")
    pair, split = user.astype(np.int64) * len(item_ids) + item, visits["split"].fill_null(0).to_numpy()
    order = np.argsort(pair * 4 + split)
    starts = np.flatnonzero(np.diff(pair[order], prepend=-1))
    first, rows = order[starts], np.diff(starts, append=len(order))
    count, rating = visits["count"].fill_null(1).to_numpy()[order], visits["rating"].to_numpy()[order]
    moment = visits["timestamp"].cast(pa.int64()).fill_null(NEVER).to_numpy()[order]

    def merged(prefix: str, among: Array) -> dict[str, pa.Array | Array]:
        """Rounded, since the order of a sum shows in its last digits."""
        rated = among & ~np.isnan(rating)
        total, ratings = np.add.reduceat(np.where(rated, rating, 0), starts), np.add.reduceat(rated * 1, starts)
        last = np.maximum.reduceat(np.where(among, moment, NEVER), starts)
        return {
            f"{prefix}count": np.add.reduceat(count * among, starts).round(9),
            f"{prefix}rating": pa.array((total / np.maximum(ratings, 1)).round(9), mask=ratings == 0),
            f"{prefix}timestamp": pa.array(last, TIME, mask=last == NEVER),
        }

    return pa.table(
        {"user": user[first], "item_index": item[first], "split": split[first], "rows": rows}
        | merged("", np.ones(len(order), bool))
        | merged("holdout_", split[order] == split[first].repeat(rows))
    )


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
