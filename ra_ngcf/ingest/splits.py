"""Splits that are drawn within a range of users, from their edges in the order of users and then items."""

import numpy as np
import pyarrow as pa

from ra_ngcf.config.settings import Split
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import scramble

SHARES = (0.8, 0.9)  # of the pairs, before validation and before test
COLD_PAIRS = 5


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


def _positions(user: Array, order: Array) -> Array:
    """Each edge's place among its user's, when those are sorted by `order`, which is below 2."""
    positions = np.empty(len(user), np.int64)
    positions[np.argsort(user.astype(np.int64) << 41 | (order * 2**40).astype(np.int64))] = np.arange(len(user))
    return positions - np.searchsorted(user, user)


def _chance(*parts: Array | int) -> Array:
    return (scramble(*parts) >> 24) / 2**40
