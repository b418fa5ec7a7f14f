"""Ranks held-out users through the nightly job's own code: to fit the blend, and to measure every scorer."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

import numba
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from ra_ngcf import earth
from ra_ngcf.arrays import Array, unit
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.metrics import Truth
from ra_ngcf.histories import Histories
from ra_ngcf.ranking import fitting, lists, scorers, signals
from ra_ngcf.ranking.audience import Audience
from ra_ngcf.ranking.blend import Blend
from ra_ngcf.ranking.retrieval import Limits
from ra_ngcf.ranking.shelf import Shelf

BLEND = "blend"
Result = TypeVar("Result")


@dataclass(frozen=True)
class HeldOut:
    """The users with a positive in one split, as `holdout` knows them."""

    users: Histories
    truth: Truth
    known: sparse.csr_array  # [users, items] of earlier splits, which are left out of their lists

    def __getitem__(self, rows: Array | slice) -> "HeldOut":
        return HeldOut(self.users.take(rows), self.truth[rows], self.known[rows])


@dataclass(frozen=True)
class Measured:
    lists: Array  # [users, the largest k]
    per_user: dict[str, Array]  # by metric, such as recall@20
    overall: dict[str, float]  # those that are no mean over users


def fit_blend(shelf: Shelf, held_out: HeldOut, seed: int) -> Blend:
    def examples(users: Audience, limits: Limits, truth: Truth) -> list[Array]:
        found = signals.gather(users, limits, 20)
        hits = truth.hits(found.items)
        useful = hits.any(axis=1) & users.warm
        return [np.moveaxis(found.signals, 0, -1)[useful].astype(np.float16), found.items[useful] >= 0, hits[useful]]

    blocks = _each_block(shelf, held_out, examples)
    if not blocks:
        return Blend.prior()
    inputs, valid, relevant = map(_stacked, zip(*blocks, strict=True))
    return fitting.fit(inputs, valid, relevant, seed)


def measure(shelf: Shelf, blend: Blend | None, held_out: HeldOut, ks: list[int]) -> dict[str, Measured]:
    """By scorer, over all items and with no filter but the user's known items."""
    single, longest = scorers.available(shelf), max(ks)

    def ranked(users: Audience, limits: Limits, _: Truth) -> dict[str, Array]:
        found = {BLEND: lists.rank(users, blend, limits, longest).items} if blend else {}
        return found | {name: scorer(users, limits, longest)[0] for name, scorer in single.items()}

    blocks = _each_block(shelf, held_out, ranked)
    names = blocks[0] if blocks else {}
    return {name: _measured(shelf, held_out, _stacked([block[name] for block in blocks], -1), ks) for name in names}


def ndcg(shelf: Shelf, blend: Blend, held_out: HeldOut, k: int) -> Array:
    """Of each user."""

    def of_block(users: Audience, limits: Limits, truth: Truth) -> Array:
        return metrics.accuracy(truth.hits(lists.rank(users, blend, limits, k).items), truth.totals, k)["ndcg"]

    return np.concatenate(_each_block(shelf, held_out, of_block))


def _measured(shelf: Shelf, held_out: HeldOut, ranked: Array, ks: list[int]) -> Measured:
    truth, homes = held_out.truth, earth.positions(held_out.users.coordinates)
    hits, overall = truth.hits(ranked), {}
    per_user: dict[str, Array] = {}
    for k in ks:
        top = ranked[:, :k]
        found = metrics.accuracy(hits, truth.totals, k)
        found["popularity"] = metrics.mean_over(top, np.expm1(shelf.popularity)[top])
        found["distance_km"] = metrics.mean_over(top, earth.distance_km(homes[:, None], shelf.positions[top]))
        if shelf.vectors.size:
            found["diversity"] = metrics.diversity(top, unit(shelf.vectors))
        per_user |= {f"{name}@{k}": values for name, values in found.items() if not np.isnan(values).all()}
        overall[f"catalog_coverage@{k}"] = len(np.unique(top[top >= 0])) / max(shelf.public.sum(), 1)
    return Measured(ranked, per_user, overall)


def _each_block(shelf: Shelf, held_out: HeldOut, work: Callable[[Audience, Limits, Truth], Result]) -> list[Result]:
    def run(start: int) -> Result:
        block = held_out[start : start + lists.USERS_A_BLOCK]
        return work(Audience(shelf, block.users), Limits.of(block.known, shelf.public), block.truth)

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS) as threads:  # type: ignore[attr-defined]
        return list(threads.map(run, range(0, len(held_out.users), lists.USERS_A_BLOCK)))


def _stacked(blocks: list[Array] | tuple[Array, ...], padding: int = 0) -> Array:
    """Blocks of users, padded to the same number of columns."""
    width = max(block.shape[1] for block in blocks)
    result = np.full((sum(map(len, blocks)), width, *blocks[0].shape[2:]), padding, blocks[0].dtype)
    for block, stop in zip(blocks, np.cumsum([len(block) for block in blocks]), strict=True):
        result[stop - len(block) : stop, : block.shape[1]] = block
    return result
