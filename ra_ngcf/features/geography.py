"""How near a candidate is to the user's home, and to the places that they visit."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array, row_means
from ra_ngcf.core.sparse import parts, row_shares
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.features.base import Columns, Feature, FeatureFamily
from ra_ngcf.models.base import Models

DENSITIES = ("places_within_0.25_km", "places_within_2_km", "places_within_16_km")
RECENT = tuple(f"recent_{name}" for name in DENSITIES)


@dataclass(frozen=True)
class GeographyFeatures(FeatureFamily):
    name, version = "geography", 2
    features = (
        Feature("nearest_place", "nearness to a place that they visit"),
        Feature("km_to_nearest_place", "the distance to such a place", typical=0, spread=2),
        Feature(DENSITIES[0], "their visits within a few streets"),
        Feature(DENSITIES[1], "their visits in the neighbourhood"),
        Feature(DENSITIES[2], "their visits in the town"),
        Feature(RECENT[0], "their latest visits within a few streets"),
        Feature(RECENT[1], "their latest visits in the neighbourhood"),
        Feature(RECENT[2], "their latest visits in the town"),
        Feature("home", "nearness to home"),
    )

    scales_km: tuple[float, float, float] = (0.25, 2.0, 16.0)
    recent_days: float = 14  # a half-life
    least_density: float = 1e-5  # added before a logarithm
    # Distances below the first count alike, and so do those above the second.
    place_range_km: tuple[float, float] = (0.1, 100)
    home_range_km: tuple[float, float] = (1, 1000)
    near_km: float = 5  # within which a reason may say "near"

    def __call__(self, users: UserBatch, items: Array, models: Models) -> Columns:
        catalog = users.catalog
        if not catalog.located.any():
            return Columns({})
        positions, scales = catalog.finite_positions, np.array(self.scales_km, np.float32)
        (squared_km, *densities), nearest = kernels.nearness(
            parts(_places(users, users.emphasis)), positions, items, scales
        )
        from_home = positions[items] - users.homes.astype(np.float32)[:, None]
        values = {name: np.log(self.least_density + each) for name, each in zip(DENSITIES, densities, strict=True)}
        values["nearest_place"] = -_log_km(squared_km, *self.place_range_km)
        values["home"] = -_log_km(np.nan_to_num(np.einsum("uck,uck->uc", from_home, from_home)), *self.home_range_km)
        if users.histories.now is not None:
            lately = _places(users, users.interests(self.recent_days))
            _, *densities = kernels.nearness(parts(lately), positions, items, scales)[0]
            values |= {name: np.log(self.least_density + each) for name, each in zip(RECENT, densities, strict=True)}
        known = catalog.located[items] & (items >= 0)
        if not catalog.located.all():  # an item with no coordinates is as near as the user's average candidate
            values = {name: np.where(known, each, row_means(each, known)) for name, each in values.items()}
        values["km_to_nearest_place"] = -values["nearest_place"]
        is_near = known & (values["km_to_nearest_place"] < np.log(self.near_km))
        return Columns(values, {"nearby_visit": np.where(is_near, nearest, -1)})


def _places(users: UserBatch, weights: sparse.csr_array) -> sparse.csr_array:
    """The liked items that have coordinates, weighted to sum to 1 for each user."""
    located = weights.multiply(users.catalog.located).tocsr()
    located.eliminate_zeros()
    return row_shares(located)


def _log_km(squared_km: Array, least: float, most: float) -> Array:
    return 0.5 * np.log(least**2 + squared_km.clip(max=most**2))
