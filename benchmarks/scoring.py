"""Top 20 for all of gowalla-standard at 256 dimensions: as a kernel, as a Spark job, and with the whole blend."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date

import numpy as np
import pyarrow as pa
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.harness import WITHOUT_TEST, Dataset, Product, fastest, peer
from benchmarks.workers import generated
from ra_ngcf.bundles import ModelEntries
from ra_ngcf.config import loading
from ra_ngcf.core.top_k import ItemFilter, best_of_tiles
from ra_ngcf.evaluation.assess import assess
from ra_ngcf.evaluation.measure import BLEND, measure
from ra_ngcf.lake.records import Build
from ra_ngcf.lake.schemas import TEST
from ra_ngcf.ranker.lists import USERS_A_BATCH

SIZE = 256


def top_20(users, items, seen):
    return best_of_tiles(lambda part: users @ items[part].T, np.zeros(len(items)), ItemFilter.of(seen), 20)[0]


def scoring():
    seen = Dataset("gowalla-standard").matrix("train", "validation")
    return {"kernel": _kernel(seen), "Spark": _jobs(seen)}


def catalogs():
    """The same number of generated users and visits, with more items: `score`, and what the index costs in recall."""
    figures = {}
    for items in (80_000, 300_000):
        with tempfile.TemporaryDirectory() as folder:
            product = generated(folder, 2_500_000, "train.max_epochs=3", users=100_000, items=items)
            product("run")
            figures[items] = {"score": product("score")} | _recalls(product)
            print(items, figures[items], flush=True)
    return figures


def _recalls(product):
    """Recall@20 of the blend on the test rows of 10,000 users."""
    catalog = product.catalog
    fitted = ModelEntries(*catalog.parents(catalog.serving()))
    config = loading.load(product.file, [*product.settings, "evaluation.max_users=10000"])
    findings = assess(config, catalog.latest(Build), fitted).findings
    bundle, head = findings.bundle, findings.bundle.new_items
    sources = [
        replace(each, searched=len(bundle.catalog)) if each.name == "graph" else each for each in head.recipe.sources
    ]
    exact = replace(bundle, new_items=replace(head, recipe=replace(head.recipe, sources=tuple(sources))))
    return {
        name: measure(each, findings.held_out[TEST], [20])[BLEND].per_user["recall@20"].mean()
        for name, each in (("recall with the index", bundle), ("with exact retrieval", exact))
    }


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
