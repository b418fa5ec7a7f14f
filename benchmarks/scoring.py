"""Top 20 for all of gowalla-standard at 256 dimensions: as a kernel, as a Spark job, and with the whole blend."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import numpy as np
import pyarrow as pa
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness import WITHOUT_TEST, Dataset, Product, fastest, peer
from ra_ngcf.core.top_k import ItemFilter, best_of_tiles
from ra_ngcf.ranker.lists import USERS_A_BATCH

SIZE = 256


def top_20(users, items, seen):
    return best_of_tiles(lambda part: users @ items[part].T, np.zeros(len(items)), ItemFilter.of(seen), 20)[0]


def scoring():
    seen = Dataset("gowalla-standard").matrix("train", "validation")
    return {"kernel": _kernel(seen), "Spark": _jobs(seen)}


def _kernel(seen):
    random = np.random.default_rng(0)
    users, items = (random.standard_normal((n, SIZE), np.float32) for n in seen.shape)
    blocks = [slice(start, start + USERS_A_BATCH) for start in range(0, len(users), USERS_A_BATCH)]

    def ours():
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as threads:
            return np.concatenate(list(threads.map(lambda block: top_20(users[block], items, seen[block]), blocks)))

    theirs = peer("others", "others.py", "topk", SIZE, matrices=[seen])
    return {
        "ours": fastest(ours),
        "implicit": theirs["implicit"],
        "same item at a rank": (ours() == theirs["lists"]).mean(),
    }


def _jobs(seen):
    """In one warm session. Both top-20 jobs start from ALS's cached factors, and write nothing."""
    from pyspark.ml.recommendation import ALS

    from ra_ngcf.spark.session import session
    from ra_ngcf.stages.run import run
    from ra_ngcf.stages.score import score

    product, day = Product("gowalla-standard", *WITHOUT_TEST, "train.max_epochs=6"), date(2026, 1, 1)
    spark = session(product.config)
    run(product.config, day)
    blended = fastest(lambda: score(product.config, day), 1)
    pairs = spark.createDataFrame(pa.table(list(seen.nonzero()), ["user", "item"])).selectExpr("*", "1.0 as rating")
    model = ALS(rank=SIZE, maxIter=1, implicitPrefs=True, numUserBlocks=2, numItemBlocks=2).fit(pairs)

    def vectors(rows):
        return rows["features"].combine_chunks().flatten().to_numpy().reshape(-1, SIZE)

    def ours():
        shipped = spark.sparkContext.broadcast(vectors(model.itemFactors.toArrow()))

        def rank(batches):
            for batch in batches:
                for start in range(0, len(batch), USERS_A_BATCH):
                    block, items = pa.table(batch[start : start + USERS_A_BATCH]), shipped.value
                    found = top_20(vectors(block), items, sparse.csr_array((len(block), len(items))))
                    yield pa.record_batch({"id": block["id"].to_numpy().repeat(20), "item": found.ravel()})

        model.userFactors.mapInArrow(rank, "id int, item int").write.format("noop").mode("append").save()

    theirs = fastest(lambda: model.recommendForAllUsers(20).write.format("noop").mode("append").save(), 1)
    return {"ours": fastest(ours, 1), "recommendForAllUsers": theirs, "score, from files to the commit": blended}
