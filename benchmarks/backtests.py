"""Timed logs: the first 80% of the rows are given, and lists are judged on the rest, beside peers.

A peer's settings are chosen on the same kind of cut inside the past.
"""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks.accuracy import als, ease, item_filter, top
from benchmarks.harness import HERE, Product, watched
from benchmarks.logs import LOGS, Log

HALF_LIVES = (60, 240)  # days, by which the peers' visits fade


def backtests(with_peers=True):
    figures = {}
    for name in LOGS:
        past, later = Log.read(name).cut()
        with tempfile.TemporaryDirectory() as folder:
            product = Product(past.write(Path(folder)))
            ran = product("run")
            new = {"ours": past.judge(product.lists(), later, new=True) | ran}
            product("score", settings=["scoring.exclude_seen=false"])
            everything = {"ours": past.judge(product.lists(), later, new=False)}
            figures[name] = {"new items": new, "all visits": everything}
            if not with_peers:
                continue
            new["RecTools, two stages"] = rectools(past, later, folder)
        new["recent popularity"] = _tuned(past, later, _popular, [None], (7, 30))
        new["EASE"] = _tuned(past, later, ease, [30, 300])
        new["item-item filter"] = _tuned(past, later, item_filter, [(0.3, 0.35), (0.5, 0.25)])
        new["implicit ALS"] = _tuned(past, later, als, [(10, 30), (30, 100)])
        everything["own favourites"] = _tuned(past, later, _favourites, [1, 3], (120,), new=False)
        print(name, figures[name], flush=True)
    return figures


def openings():
    """Only the venues with no visit before November 2012 are eligible. Recall@5 on the next 30 days."""
    log, start = Log.read("foursquare-nyc"), pd.Timestamp("2012-11-01")
    past, later = log.cut(start)
    items = log.items.assign(opening=1 - log.items.item_id.isin(past.visits.item_id))
    later = later[(later.timestamp < start + pd.Timedelta(days=30)) & ~later.item_id.isin(past.visits.item_id)]
    with tempfile.TemporaryDirectory() as folder:
        file, figures = Log(past.visits, items).write(Path(folder)), {}
        for seed in range(3):
            product = Product(file, "scoring.eligible=opening = 1", f"seed={seed}")
            product("run")
            figures[f"seed {seed}"] = past.judge(product.lists(), later, new=True, k=5)
        return figures


def rectools(past, later, folder):
    days = (past.visits.timestamp.max() - past.visits.timestamp.quantile(0.8)).days
    ran = watched([HERE.parent / ".venv-peers/rectools/bin/python", HERE / "peers/two_stage.py", folder, days])
    return past.judge(pd.read_csv(f"{folder}/lists.csv", dtype={"user_id": str, "item_id": str}), later, new=True) | ran


def _tuned(past, later, model, choices, half_lives=HALF_LIVES, new=True):
    def judged(log, visits, choice, half_life):
        (users, user_ids), (items, item_ids) = (log.visits[column].factorize() for column in ("user_id", "item_id"))
        ages = (log.visits.timestamp.max() - log.visits.timestamp) / pd.Timedelta(days=1)
        faded = sparse.csr_array((0.5 ** (ages / half_life), (users, items)), dtype=np.float32)
        weights = faded.minimum(1) if new else faded.sqrt()
        found = model(weights, choice, faded if new else sparse.csr_array(faded.shape), 20)
        rows, ranks = np.nonzero(found >= 0)
        lists = pd.DataFrame({"user_id": user_ids[rows], "item_id": item_ids[found[rows, ranks]], "rank": ranks + 1})
        return log.judge(lists, visits, new)

    inner = past.cut()
    chosen = max(itertools.product(choices, half_lives), key=lambda settings: judged(*inner, *settings)["ndcg"])
    return judged(past, later, *chosen) | {"chosen": chosen}


def _popular(visits, _, seen, k):
    users = visits.sum(axis=0)
    return top(lambda part: np.tile(users[part], (visits.shape[0], 1)), seen, k)


def _favourites(visits, weight, seen, k):
    """As in TIFU-KNN: a user's own visits, plus the mean of their 300 nearest users'."""
    own = visits.toarray()
    directions = own / np.linalg.norm(own, axis=1, keepdims=True)
    nearest = np.argsort(-directions @ directions.T, axis=1)[:, 1:301]
    neighbours = sparse.csr_array((np.ones(nearest.size), nearest.ravel(), np.arange(len(own) + 1) * 300))
    scores = own + weight * (neighbours @ visits).toarray() / 300
    return top(lambda part: scores[:, part], seen, k)
