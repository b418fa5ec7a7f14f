"""Why an item is in a list: its `reason`, which customers may read, and its `source`."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import compute
from scipy import sparse

from ra_ngcf.core import kernels
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.sparse import of_parts, only, parts, rows_of
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models
from ra_ngcf.models.item_knn import ItemKnn
from ra_ngcf.models.item_statistics import ItemStatistics
from ra_ngcf.models.location_clusters import DAMPING, LocationClusters
from ra_ngcf.models.ra_ngcf.model import RaNgcf
from ra_ngcf.models.user_knn import UserKnn
from ra_ngcf.ranker.ranking import Ranking

FEWEST_USERS = 5  # of an item or a location that a reason names, and of an item that it calls popular
FEWEST_FANS = 3  # in a location, for it to like an item
POPULAR_SHARE = 0.2  # of the items that anyone likes
NEAR_VISIT_KM, NEAR_USER_KM = 0.4, 1.5
SOURCES = pa.array(["new_item", "model", "visits", "location", "popular"])


@dataclass(frozen=True)
class Reason:
    """Where it is true of [users, k] items, and which of the explainer's `names` follows it there."""

    opening: str
    holds: Array
    subjects: Array | int = -1


@dataclass(frozen=True)
class Explainer:
    catalog: ItemCatalog
    models: Models

    def reasons(self, users: UserBatch, chosen: Ranking, verb: str, barred: sparse.csr_array | None) -> pa.Array:
        """For each listed item, the first of these that is true."""
        items, liked = chosen.items, users.emphasis
        may_be_named = self._nameable[liked.indices]
        if barred is not None and barred.nnz and liked.nnz:
            may_be_named &= barred[rows_of(liked.indptr), liked.indices] == 0
        visits, related = only(liked, may_be_named), self.models[ItemKnn].related
        unweighted = of_parts(visits.indptr, visits.indices, np.ones_like(visits.data), visits.shape[1])
        similar = kernels.product_at(unweighted, related, items).sources
        similar[(self._chains[similar] == self._chains[items]) & (self._chains[items] >= 0)] = -1
        similar[kernels.of_unlike_kinds(self._wide_kinds, similar, items)] = -1  # as a cinema and a grocer's next door
        votes, largest = (kernels.values_at(each, items) for each in self.models[UserKnn].votes(users))
        same_kind = kernels.closest_of_a_kind(parts(visits), self._kinds, self._chains, items)
        reasons = [
            Reason(f"{verb} before", chosen.is_return),
            Reason(f"because you {verb} ", similar >= 0, similar),
            Reason(f"because you {verb} ", same_kind >= 0, same_kind),
            *self._of_places(users, visits, items),
            Reason(f"often goes with what you {verb}", kernels.product_at(liked, related, items).sums > 0),
            Reason("liked by people with your taste", votes > largest),
            *self._of_locations(users, items),
            Reason("popular", self._popular[items]),
            Reason("something new to try", np.ones(items.shape, bool)),
        ]
        choice, subjects = np.zeros((2, *items.shape), np.int64)
        for number, reason in reversed(list(enumerate(reasons))):
            np.copyto(choice, number, where=reason.holds)
            np.copyto(subjects, reason.subjects, where=reason.holds)
        openings = pa.array([reason.opening for reason in reasons]).take(choice[items >= 0])
        return compute.binary_join_element_wise(openings, self._names.take(subjects[items >= 0] % len(self._names)), "")

    def sources(self, users: UserBatch, rows: Array, items: Array) -> pa.Array:
        """What there was to go by for each user and item: the first of SOURCES that holds."""
        holds = [
            self.models[ItemStatistics].popularity[items] == 0,
            (self.models[RaNgcf].knows(users) & users.warm)[rows],
            users.warm[rows],
            self.models[LocationClusters].placed(users)[rows],
            np.ones(len(rows), bool),
        ]
        return SOURCES.take(np.argmax(holds, axis=0))

    def _of_places(self, users: UserBatch, visits: sparse.csr_array, items: Array) -> list[Reason]:
        catalog = self.catalog
        if not catalog.has_places:
            return []
        places = parts(only(visits, catalog.located[visits.indices]))
        found, nearest = kernels.nearness(places, catalog.finite_positions, items, np.ones(3, np.float32))
        is_namesake = (self._chains[nearest] == self._chains[items]) & (self._chains[items] >= 0)
        from_user = np.linalg.norm(catalog.positions[items] - users.homes[:, None], axis=-1)
        return [
            Reason("near ", (found[0] <= NEAR_VISIT_KM**2) & ~is_namesake, nearest),
            Reason("near you", from_user <= NEAR_USER_KM),
        ]

    def _of_locations(self, users: UserBatch, items: Array) -> list[Reason]:
        locations = self.models[LocationClusters]
        alike = locations.alike(users)
        own_names = self._location_names[locations.locations(users)][rows_of(alike.indptr)]
        theirs = self._location_names[alike.indices]
        elsewhere = kernels.product_at(
            only(alike, (theirs >= 0) & (theirs != own_names)), self._liked_in, items
        ).sources
        return [
            Reason("liked where you are", kernels.product_at(locations.own(users), self._liked_in, items).sums > 0),
            Reason("liked in a place like yours: ", elsewhere >= 0, len(self.catalog) + elsewhere),
        ]

    @cached_property
    def _names(self) -> pa.Array:
        """The items', the locations', and last an empty one."""
        return pa.concat_arrays([self.catalog.names, self.models[LocationClusters].names, pa.array([""])])

    @cached_property
    def _item_users(self) -> Array:
        return np.expm1(self.models[ItemStatistics].popularity).round()

    @cached_property
    def _nameable(self) -> Array:
        return _are_names(self.catalog.names, self.catalog.ids) & self.well_known

    @cached_property
    def well_known(self) -> Array:
        return (self._item_users >= FEWEST_USERS) & ~self.catalog.private

    @cached_property
    def _popular(self) -> Array:
        users = self._item_users
        return users >= max(FEWEST_USERS, np.quantile(users[users > 0], 1 - POPULAR_SHARE) if users.any() else 0)

    @cached_property
    def _chains(self) -> Array:
        """[items] of a number for each name that several have, else −1."""
        chains = self.catalog.attributes["chain"]
        return np.where(np.diff(chains.indptr) > 0, np.append(chains.indices, -1)[chains.indptr[:-1]], -1)

    @cached_property
    def _kinds(self) -> tuple[Array, Array, Array]:
        """[items, categories and brands], but for those that most items have."""
        kinds = sparse.hstack([self.catalog.attributes[group] for group in ("category", "brand")], format="csr")
        return parts(only(kinds, (kinds.sum(axis=0) <= len(self.catalog) / 2)[kinds.indices]))

    @cached_property
    def _wide_kinds(self) -> tuple[Array, Array, Array]:
        groups = [self.catalog.attributes[group] for group in ("category", "parent", "brand")]
        return parts(sparse.hstack(groups, format="csr"))

    @cached_property
    def _location_names(self) -> Array:
        """[locations + 1] of a number for each name that may be shown, else −1."""
        locations = self.models[LocationClusters]
        may_be_shown = _are_names(locations.names, locations.ids) & (locations.clusters[:, 1] >= FEWEST_USERS)
        codes = locations.names.dictionary_encode().indices.fill_null(-1).to_numpy()
        return np.append(np.where(may_be_shown, codes, -1), -1)

    @cached_property
    def _liked_in(self) -> sparse.csr_array:
        locations = self.models[LocationClusters]
        shares = locations.favourites
        fans = shares.data * (locations.clusters[rows_of(shares.indptr), 1] + DAMPING)
        return only(shares, fans.round() >= FEWEST_FANS)


def _are_names(names: pa.Array, ids: pa.Array) -> Array:
    """Rather than an id again, a number, coordinates or a hash."""
    has_word = compute.match_substring_regex(names, r"\p{L}{2}")
    is_hash = compute.match_substring_regex(names, r"^(?i)[0-9a-f-]{16,}$")
    is_name = compute.and_(compute.and_not(has_word, is_hash), compute.not_equal(names, ids))
    return is_name.fill_null(False).to_numpy(zero_copy_only=False)
