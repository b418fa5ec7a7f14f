"""What the graph model thinks of each candidate."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.features.neighbours import second_hop
from ra_ngcf.models.base import Models
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.models.ra_ngcf.scores import neumf_scores


@dataclass(frozen=True)
class GraphFeatures(FeatureFamily):
    name, label = "graph", "The graph model"
    features = (
        Feature("graph", "the graph model's score"),
        Feature("graph_level", "how sure the graph model is", typical=0, spread=0.2),
        Feature("graph_second_hop", "likeness to the graph model's best candidates"),
    )

    best_candidates: int = 25
    usual_score: float = 0.6  # of a candidate; the level is squashed around it, as other losses give any score

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        graph, scores = models[RaNgcf], np.zeros(items.shape, np.float32)
        if graph.tower:
            scores[:] = neumf_scores(graph.user_vectors(users)[:, None], graph.vectors[items], graph.tower)
        elif graph.kind:
            scores = kernels.dots_at(graph.user_vectors(users), graph.vectors, items) + graph.bias[items]
        return Columns(
            {
                "graph": scores,
                "graph_level": np.tanh(scores - self.usual_score),
                "graph_second_hop": second_hop(items, scores, np.ones_like(scores), self.best_candidates, models),
            }
        )
