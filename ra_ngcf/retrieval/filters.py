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
    item_filter = (revisits if own else unseen)(users, settings.max_distance_km)
    item_filter = item_filter.only(users.catalog.meeting(settings.eligible)) if settings.eligible else item_filter
    return item_filter if barred is None else item_filter.without(barred)


def _within(users: UserBatch, km: float | None) -> tuple | None:
    return (users.homes, users.catalog.positions, km) if km else None
