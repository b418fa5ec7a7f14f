"""Candidates with their scores."""

from dataclasses import dataclass

import numpy as np

from ra_ngcf.core.arrays import Array


@dataclass(frozen=True)
class Ranking:
    """Each field is [users, candidates]."""

    items: Array  # padded with −1
    scores: Array  # −inf for padding
    is_return: Array

    def __getitem__(self, users: Array) -> Ranking:
        return Ranking(self.items[users], self.scores[users], self.is_return[users])

    def order(self) -> Array:
        """The candidates' places, best first. They are in item order, so ties are too."""
        return np.argsort(-self.scores, axis=1, kind="stable")

    def top(self, k: int) -> Array:
        """[users, k] of items, padded with −1 where the filters leave fewer."""
        return self.at(self.order()[:, :k]).items

    def at(self, places: Array) -> Ranking:
        """Some of each user's candidates; −1 is none."""
        rows, chosen = np.arange(len(places))[:, None], places >= 0
        items, scores = (
            np.where(chosen, self.items[rows, places], -1),
            np.where(chosen, self.scores[rows, places], -np.inf),
        )
        return Ranking(items, scores, chosen & self.is_return[rows, places])

    def beside(self, other: Ranking) -> Ranking:
        return Ranking(*(np.hstack([getattr(self, name), getattr(other, name)]) for name in vars(self)))

    def followed_by(self, users: Array, more: Ranking) -> Ranking:
        """With more candidates for some of the users, scored below all that they had."""
        worst = np.min(self.scores[users], axis=1, where=self.items[users] >= 0, initial=np.finfo(np.float32).max)
        best = np.max(more.scores, axis=1, where=more.items >= 0, initial=np.finfo(np.float32).min)
        shape = len(self.items), more.items.shape[1]
        added = Ranking(np.full(shape, -1, np.int32), np.full(shape, -np.inf, np.float32), np.zeros(shape, bool))
        added.items[users], added.is_return[users] = more.items, more.is_return
        added.scores[users] = np.where(more.items >= 0, more.scores - best[:, None], -np.inf) + worst[:, None] - 1e-3
        return self.beside(added)


def log_softmax(scores: Array) -> Array:
    """Along each row. One that is all −inf stays so."""
    top = np.maximum(scores.max(axis=1, keepdims=True), np.finfo(np.float32).min)
    return scores - top - np.log(np.maximum(np.exp(scores - top).sum(axis=1, keepdims=True), 1))
