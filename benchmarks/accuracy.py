"""Lists and ratings on the given test rows, beside peers that are tuned on the validation rows."""

import numpy as np
from pyarrow.dataset import field, scalar
from scipy import linalg

from benchmarks.harness import WITHOUT_TEST, Dataset, Product, peer
from ra_ngcf.core.top_k import ItemFilter, best_of_tiles
from ra_ngcf.lake.records import Build, Training


def lists(with_peers=True):
    """`ra-ngcf run` with its defaults on train and validation rows, judged from `recommendations`."""
    figures = {}
    for name in ("yelp", "gowalla-geo", "gowalla-standard", "yelp2018"):
        data, product = Dataset(name), Product({"yelp": "yelp-categories"}.get(name, name), *WITHOUT_TEST)
        ran = product("run")
        figures[name] = {"ours": data.judge_table(product.lists()) | ran}
        print(name, figures[name], flush=True)
        if with_peers and name in ("yelp", "gowalla-geo"):  # the others are too large, and their figures are published
            figures[name] |= {
                "EASE": _tuned(data, ease, [30, 100, 300]),
                "item-item filter": _tuned(data, item_filter, [(0.3, 0.35), (0.5, 0.25)]),
                "implicit ALS": _tuned(data, als, [(10, 30), (30, 100), (100, 300)]),
            }
    return figures


def graph_alone(*settings):
    """The graph model on gowalla-standard's published train set, as `full` trains it."""

    from ra_ngcf.bundles import ModelEntries, with_user_rows
    from ra_ngcf.lake.builds import View
    from ra_ngcf.retrieval import filters
    from ra_ngcf.retrieval.graph import GraphTop

    data, product = Dataset("gowalla-standard"), Product("gowalla-standard", WITHOUT_TEST[0], *settings)
    product("build-graph")
    trained, catalog = product("train"), product.catalog
    view, vectors = View(catalog.latest(Build), "full"), catalog.latest(Training)
    fitted, found = ModelEntries(vectors, None), np.full((data.shape[0], 20), -1)
    bundle = fitted.bundle(view)
    ids = bundle.catalog.ids.to_numpy(zero_copy_only=False).astype(int)
    for users in bundle.batches(with_user_rows(view.histories(), bundle, fitted.user_rows("full", scalar(True)))):
        ranked = GraphTop(20).top(users, bundle.models, filters.unseen(users), 20)[0]
        found[users.histories.column("user_id").astype(int)] = ids[ranked]
    return data.judge(found, "test") | trained


def ratings():
    """On movielens-1m, everything is fitted on the train rows. Ratings of 4 and up are relevant."""
    data, product = Dataset("movielens-1m"), Product("movielens-1m")
    ran = product("run")
    rows = (
        product.catalog.lake.read("metrics", where=field("split") == "test").to_pandas().set_index(["scorer", "metric"])
    )
    ours = [
        ("item_item", "rmse"),
        ("item_item", "coverage"),
        *((s, "map@50") for s in ("blend", "ra_ngcf", "popularity")),
    ]
    return {"ours": {" ".join(key): rows.value[key] for key in ours} | ran} | {
        name: _tuned(data, ease, [100, 300, 1000, 3000], k=50, refit=False, liked=liked)
        for name, liked in (("EASE on ratings of 4 and up", True), ("EASE on all ratings", False))
    }


def _tuned(data, model, choices, k=20, refit=True, liked=False):
    """The test figures of the choice with the best validation NDCG."""
    train, known = data.matrix("train", liked=liked), data.matrix("train", "validation")
    seen = data.matrix("train")
    choice = max(choices, key=lambda choice: data.judge(model(train, choice, seen, k), "validation")["ndcg"])
    return data.judge(model(known if refit else train, choice, known, k), "test") | {"chosen": choice}


def ease(visits, penalty, seen, k):
    """Steck's closed form, through the users' Gram matrix, which is the smaller here."""
    gram = (visits @ visits.T).toarray() + penalty * np.eye(visits.shape[0], dtype=np.float32)
    solved = (visits.T @ linalg.inv(gram, assume_a="pos")).T  # X·P, where P = (XᵀX + λI)⁻¹
    diagonal = (1 - visits.multiply(solved).sum(axis=0)) / penalty
    return top(lambda part: -solved[:, part] / diagonal[part], seen, k)


def item_filter(visits, powers, seen, k):
    """R·Di^-b·R̃ᵀR̃, with R̃ = Du^-a·R·Di^-b and no neighbour dropped."""
    users, items = (np.maximum(visits.sum(axis=axis), 1) ** -power for axis, power in zip((1, 0), powers, strict=True))
    scaled = (visits * users[:, None] * items).tocsc()
    alike = ((visits * items) @ scaled.T).toarray()
    return top(lambda part: alike @ scaled[:, part], seen, k)


def als(visits, choice, _, __):
    return peer("others", "others.py", "als", *choice, matrices=[visits])["lists"]


def top(tile, seen, k):
    return best_of_tiles(tile, np.zeros(seen.shape[1]), ItemFilter.of(seen), k)[0]
