"""The similarity kernel against LensKit's and implicit's, and the item-models job on skewed data."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from benchmarks.harness import Dataset, Product, fastest, peer
from ra_ngcf.lake.records import ItemModels
from ra_ngcf.models.cooccurrence import Cooccurrence

TOP = 100


def similarity():
    """From the users' matrix to each item's sorted neighbours, on every core."""
    figures, cores = {}, os.cpu_count()
    for name in ("gowalla-standard", "movielens-1m"):
        matrix = Dataset(name).matrix("train", "validation")

        def fit(matrix=matrix):
            counts, items = Cooccurrence(matrix), np.arange(matrix.shape[1])
            with ThreadPoolExecutor(cores) as threads:
                list(threads.map(lambda share: counts.neighbors(items[share::cores], "llr", TOP), range(cores)))

        theirs = peer("others", "others.py", "knn", TOP, matrices=[matrix])
        figures[name] = {"ours": fastest(fit), "LensKit": theirs["LensKit"], "implicit": theirs["implicit"]}
    return figures


def skew():
    """30,000 locations, 90% of the users with one taste, and one user with 100,000 events."""
    random, users, items = np.random.default_rng(0), 150_000, 120_000
    who = random.integers(users, size=2_000_000)
    what = (items / 2) ** random.random(len(who)) // 1 - 1 + (who % 10 == 0) * items // 2
    visits = pd.DataFrame({"user_id": np.append(who, [1] * 100_000), "item_id": np.append(what, np.arange(100_000))})
    with tempfile.TemporaryDirectory() as folder:
        visits.astype(int).to_parquet(f"{folder}/visits.parquet")
        codes = [f"L{user % 30_000}" for user in range(users)]
        pd.DataFrame({"user_id": range(users), "zip": codes}).to_parquet(f"{folder}/users.parquet")
        (file := Path(folder, "c.yaml")).write_text(
            "interactions: {path: visits.parquet}\nusers: {path: users.parquet}"
        )
        product = Product(file, "spark.memory=4g")
        product("build-graph")
        psutil.cpu_percent()
        figures = product("build-item-models") | {"percent of the cores busy": psutil.cpu_percent()}
    return figures | {"users by cluster": product.catalog.latest(ItemModels).facts.cluster_users}
