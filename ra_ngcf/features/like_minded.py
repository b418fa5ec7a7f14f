"""What the users most like this one, and the residents of their own and similar locations, think of a candidate."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.kernels import product_at, values_at
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.location_clusters import LocationClusters
from ra_ngcf.models.user_knn import UserKnn


@dataclass(frozen=True)
class LikeMindedFeatures(FeatureFamily):
    name, version, label = "like_minded", 3, "What like-minded people and places like"
    features = (
        Feature("like_minded_users", "liked by the most similar users"),
        Feature("like_minded_level", "how strongly those users like it", typical=-2.5),
        Feature("closest_user", "how similar the closest user who likes it is"),
        Feature("own_location", "liked in the user's location"),
        Feature("bayesian_average", "how the user's location rates it"),
        Feature("similar_bayesian_average", "how the most similar locations rate it"),
        Feature("similar_locations", "liked in the most similar locations"),
    )

    least_vote: float = 0.02  # added before a logarithm

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        locations = models[LocationClusters]
        total, largest = (np.sqrt(values_at(votes, items)) for votes in models[UserKnn].votes(users))
        own, similar = locations.own(users), locations.alike(users)
        values = {
            "like_minded_users": total,
            "like_minded_level": np.log(total + self.least_vote),
            "closest_user": largest,
            "own_location": np.sqrt(product_at(own, locations.favourites, items).sums),
            "bayesian_average": product_at(own, locations.rating_leads, items).sums,
            "similar_bayesian_average": product_at(similar, locations.rating_leads, items).sums,
            "similar_locations": np.sqrt(product_at(similar, locations.favourites, items).sums),
        }
        return Columns(values)
