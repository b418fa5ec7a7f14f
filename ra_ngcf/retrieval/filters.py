"""Which items each user may be given. Sources apply this before their cut, so that lists stay full."""

from scipy import sparse

from ra_ngcf.config.settings import Scoring
from ra_ngcf.core.top_k import ItemFilter
from ra_ngcf.data.user_batch import UserBatch


def unseen(users: UserBatch, max_distance_km: float | None = None) -> ItemFilter:
    """Those that the user has not visited."""
    return ItemFilter.of(users.histories.seen, users.catalog.public, _within(users, max_distance_km))


def revisits(users: UserBatch, max_distance_km: float | None = None) -> ItemFilter:
    """For a choice among the user's own items, where a private one may be too."""
    nothing_barred = sparse.csr_array(users.histories.seen.shape)
    return ItemFilter.of(nothing_barred, users.catalog.allowed, _within(users, max_distance_km))


def of_list(users: UserBatch, settings: Scoring, barred: sparse.csr_array | None, own: bool = False) -> ItemFilter:
    """Among their `own` items or the others, those that a list allows, less the `barred` [users, items]."""
    key = of_list, own, settings.eligible, settings.max_distance_km  # lists with one filter share their searches
    if key not in users.memo:
        found = (revisits if own else unseen)(users, settings.max_distance_km)
        users.memo[key] = found.only(users.catalog.meeting(settings.eligible)) if settings.eligible else found
    return users.memo[key] if barred is None else users.memo[key].without(barred)


def _within(users: UserBatch, km: float | None) -> tuple | None:
    return (users.homes, users.catalog.positions, km) if km else None
