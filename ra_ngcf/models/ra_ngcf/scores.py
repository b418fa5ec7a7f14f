"""Scores from final vectors, in NumPy or in torch."""

from typing import Any

from ra_ngcf.core.arrays import perceptron


def scores_at_once(device: str) -> int:
    """A CPU is quickest with what its cache holds, and a GPU with few launches."""
    return 2**21 if device == "cpu" else 2**28


def neumf_scores(users: Any, items: Any, tower: list[Any]) -> Any:
    """NeuMF's score of pairs, which broadcast: a dot product, plus a tower over the vectors' last columns."""
    width = len(tower[0])
    hidden = (users[..., -width:] + items[..., -width:]).clip(min=0)
    return (users[..., None, :-width] @ items[..., :-width, None])[..., 0, 0] + perceptron(hidden, tower)


def all_scores(users: Any, items: Any, tower: list[Any]) -> Any:
    """[users, items] scores: equation 14, or NeuMF's where there is a tower."""
    if not tower:
        return users @ items.T
    width = len(tower[0])
    scores = users[:, :-width] @ items[:, :-width].T
    for row, user in enumerate(users):
        scores[row] += perceptron((user[-width:] + items[:, -width:]).clip(min=0), tower)
    return scores
