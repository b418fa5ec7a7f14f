"""RecTools' two-stage model: FOLDER DAYS, on the folder's visits.csv. The reranker learns from its last DAYS."""

import json
import sys
import time

import numpy as np
import pandas as pd
from catboost import CatBoostRanker
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from rectools.dataset import Dataset
from rectools.model_selection import TimeRangeSplitter
from rectools.models import ImplicitALSWrapperModel, ImplicitItemKNNWrapperModel, PopularModel
from rectools.models.ranking import CandidateGenerator, CandidateRankingModel, CatBoostReranker

CANDIDATES = 100

folder, days = sys.argv[1:]
visits = pd.read_csv(f"{folder}/visits.csv", dtype={"user_id": str, "item_id": str}, parse_dates=["timestamp"])
pairs = visits.groupby(["user_id", "item_id"]).timestamp.min().rename("datetime").reset_index()
dataset = Dataset.construct(pairs.assign(weight=1.0))
first_stage = [
    PopularModel(period=pd.Timedelta(days=30).to_pytimedelta()),
    ImplicitItemKNNWrapperModel(CosineRecommender(K=200)),
    ImplicitALSWrapperModel(AlternatingLeastSquares(factors=64, regularization=30, alpha=10, random_state=0)),
]
model = CandidateRankingModel(
    [CandidateGenerator(each, CANDIDATES, True, True, 0, CANDIDATES + 1) for each in first_stage],
    TimeRangeSplitter(f"{days}D", n_splits=1),
    CatBoostReranker(CatBoostRanker(iterations=200, verbose=False, random_state=0, allow_writing_files=False)),
)
lists = model.fit(dataset).recommend(pairs.user_id.unique(), dataset, k=20, filter_viewed=True)
lists.to_csv(f"{folder}/lists.csv", index=False)

seconds = []
for user in pairs.user_id.unique()[:100]:
    start = time.perf_counter()
    model.recommend([user], dataset, k=20, filter_viewed=True)
    seconds.append(time.perf_counter() - start)
print("FIGURES", json.dumps({"one user, median ms": round(1000 * np.median(seconds), 2)}))
