"""What a candidate source must do."""

from dataclasses import dataclass
from typing import ClassVar

from ra_ngcf.core.arrays import Array
from ra_ngcf.core.top_k import Found, ItemFilter
from ra_ngcf.data.items import ItemCatalog
from ra_ngcf.data.user_batch import UserBatch
from ra_ngcf.models.base import Models


@dataclass(frozen=True)
class CandidateSource:
    """Ranks all items by one signal. `evaluate` measures each source alone, beside the ranker.

    Its fields are its settings. A saved model keeps those that it was fitted with.
    """

    name: ClassVar[str]  # its `scorer` in `metrics`
    label: ClassVar[str]  # in the report
    version: ClassVar[int] = 1  # raised when its choice changes, so that saved rankers are fitted again

    count: int  # of the candidates that it supplies; with 0 it is only measured

    def top(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Found:
        """Each user's best items that pass the filter, with their scores."""
        raise NotImplementedError

    def applies(self, models: Models, catalog: ItemCatalog) -> bool:
        """Whether the data gives it anything to go by."""
        return True

    def supplies(self, models: Models, catalog: ItemCatalog) -> bool:
        return bool(self.count) and self.applies(models, catalog)

    def candidates(self, users: UserBatch, models: Models, item_filter: ItemFilter, k: int) -> Array:
        """[users, any width] of items for a list of k, padded with −1."""
        return self.best(users, models, item_filter, self.count)

    def best(self, users: UserBatch, models: Models, item_filter: ItemFilter, size: int) -> Array:
        """The items of `top`, from the batch's earlier search under this very filter if that covers them."""
        key = self, id(item_filter)  # which the memo keeps alive
        _, items = users.memo.get(key, (None, None))
        if items is None or items.shape[1] < size:
            _, items = users.memo[key] = item_filter, self.top(users, models, item_filter, size)[0]
        return items[:, :size].copy()

    def scorer(self, models: Models) -> tuple[str, str]:
        """Its name and its label."""
        return self.name, self.label
