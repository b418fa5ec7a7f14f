"""How near a candidate is to the user's home, and to the places that they visit."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array, row_means
from ra_ngcf.core.sparse import only, parts, row_shares, rows_of
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_statistics import ItemStatistics

DENSITIES = ("places_within_0.25_km", "places_within_2_km", "places_within_16_km")


@dataclass(frozen=True)
class GeographyFeatures(FeatureFamily):
    name, version, label = "geography", 3, "Distance from their home and their places"
    features = (
        Feature("nearest_place", "nearness to a place that they visit"),
        Feature("km_to_nearest_place", "the distance to such a place", typical=0, spread=2),
        Feature(DENSITIES[0], "their visits within a few streets"),
        Feature(DENSITIES[1], "their visits in the neighbourhood"),
        Feature(DENSITIES[2], "their visits in the town"),
        Feature("km_from_home", "the distance from home", typical=2, spread=2),
        Feature("reach", "how far people come to it", typical=0),
        Feature("travel", "how far from home the user goes", typical=2),
        Feature("home", "nearness to home"),
    )

    scales_km: tuple[float, float, float] = (0.25, 2.0, 16.0)
    least_density: float = 1e-5  # added before a logarithm
    # Distances below the first count alike, and so do those above the second.
    place_range_km: tuple[float, float] = (0.1, 100)
    home_range_km: tuple[float, float] = (1, 1000)

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        catalog = users.catalog
        if not catalog.has_places:
            return Columns({})
        positions, scales = catalog.finite_positions, np.array(self.scales_km, np.float32)
        places = _places(users, users.emphasis)
        (squared_km, *densities), _ = kernels.nearness(parts(places), positions, items, scales)
        from_home = positions[items] - users.homes.astype(np.float32)[:, None]
        values = {name: np.log(self.least_density + each) for name, each in zip(DENSITIES, densities, strict=True)}
        values["nearest_place"] = -_log_km(squared_km, *self.place_range_km)
        values["home"] = -_log_km(np.fmax(np.einsum("uck,uck->uc", from_home, from_home), 0), *self.home_range_km)
        known = catalog.located[items] & (items >= 0)
        if not known[items >= 0].all():  # an item with no coordinates is as near as the user's average candidate
            values = {name: np.where(known, each, row_means(each, known)) for name, each in values.items()}
        values["km_to_nearest_place"] = -values["nearest_place"]
        values["km_from_home"] = -values["home"]
        values["reach"] = models[ItemStatistics].reach[items]
        owners = rows_of(places.indptr)
        trips = np.log1p(np.fmax(np.linalg.norm(positions[places.indices] - users.homes[owners], axis=1), 0))
        values["travel"] = np.bincount(owners, places.data * trips, len(users))[:, None]
        return Columns(values)


def _places(users: UserBatch, weights: sparse.csr_array) -> sparse.csr_array:
    """The liked items that have coordinates, weighted to sum to 1 for each user."""
    return row_shares(only(weights, users.catalog.located[weights.indices]))


def _log_km(squared_km: Array, least: float, most: float) -> Array:
    return 0.5 * np.log(least**2 + np.minimum(squared_km, most**2))
