"""implicit and LensKit: FOLDER knn|topk|als [ARGUMENTS], on the folder's matrix."""

import json
import sys
import timeit
import warnings

import implicit
import numpy as np
from scipy import sparse

warnings.simplefilter("ignore")
folder, mode, *arguments = sys.argv[1:]
matrix = sparse.load_npz(f"{folder}/0.npz")
users = np.arange(matrix.shape[0])


def fastest(work):
    return round(min(timeit.repeat(work, number=1, repeat=4)[1:]), 4)


def knn(top):
    import pandas as pd
    from lenskit.data import from_interactions_df
    from lenskit.knn import ItemKNNScorer

    data = from_interactions_df(pd.DataFrame(np.transpose(matrix.nonzero()), columns=["user_id", "item_id"]))
    doubles = matrix.astype(np.float64)
    return {
        "LensKit": fastest(lambda: ItemKNNScorer(save_nbrs=int(top), feedback="implicit").train(data)),
        "implicit": fastest(lambda: implicit.nearest_neighbours.CosineRecommender(int(top)).fit(doubles, False)),
    }


def topk(size):
    random, model = np.random.default_rng(0), implicit.cpu.als.AlternatingLeastSquares(int(size))
    model.user_factors, model.item_factors = (random.standard_normal((n, int(size)), np.float32) for n in matrix.shape)
    np.save(f"{folder}/lists.npy", model.recommend(users, matrix, 20)[0])
    return {"implicit": fastest(lambda: model.recommend(users, matrix, 20))}


def als(alpha, regularization):
    from threadpoolctl import threadpool_limits

    model = implicit.cpu.als.AlternatingLeastSquares(128, float(regularization), float(alpha), random_state=0)
    with threadpool_limits(1, "blas"):
        model.fit(matrix, False)
    np.save(f"{folder}/lists.npy", model.recommend(users, matrix, 20)[0])
    return {}


print("FIGURES", json.dumps({"knn": knn, "topk": topk, "als": als}[mode](*arguments)))
