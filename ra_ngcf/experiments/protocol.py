"""The distant-neighbors paper's evaluation (sections 6 and 7): RMSE, and MAP@50 of lists ranked by predicted rating."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ra_ngcf.core.accuracy import accuracy
from ra_ngcf.core.arrays import Array, index_in
from ra_ngcf.core.hashing import scramble
from ra_ngcf.data.histories import Histories
from ra_ngcf.evaluation import metrics
from ra_ngcf.evaluation.held_out import HeldOut
from ra_ngcf.models.ratings import Predictions

Predict = Callable[[Array, Array], Predictions]  # from rows of the histories, and items

K = 50
LISTED_SHARE = 0.1  # of the users, for whom lists are ranked


def rating_errors(predict: Predict, histories: Histories, pairs: pa.Table) -> tuple[dict[str, float], Array, Array]:
    """The figures, and for significance tests each user's key and RMSE with fallbacks."""
    users = index_in(pairs["user_id"], histories.table["user_id"])
    found = predict(users, pairs["item_index"].to_numpy())
    errors = found.values - pairs["holdout_rating"].to_numpy()
    keys, user = np.unique(pairs["user_key"].to_numpy(), return_inverse=True)
    figures = {
        "rmse, no fallback": metrics.rmse(errors[found.covered]),
        "coverage": float(found.covered.mean()),
        "rmse": metrics.rmse(errors),
    }
    return figures, keys, np.sqrt(np.bincount(user, errors**2) / np.bincount(user))


def list_precision(predict: Predict, histories: Histories, test: HeldOut, seed: int) -> dict[str, float]:
    """Ties are broken at random: many predictions are exactly the top rating, and ids often follow popularity."""
    users = index_in(test.users.table["user_id"], histories.table["user_id"])
    items = np.flatnonzero(histories.seen.sum(axis=0))
    items = items[np.argsort(scramble(seed, items))]
    found = predict(users.repeat(len(items)), np.tile(items, len(users)))
    unseen, figures = test.known[:, items].toarray() == 0, {}
    for name, offered in (
        (f"map@{K}, no fallback", unseen & found.covered.reshape(unseen.shape)),
        (f"map@{K}", unseen),
    ):
        order = np.argsort(np.where(offered, -found.values.reshape(unseen.shape), np.inf), axis=1, kind="stable")[:, :K]
        lists = np.where(np.take_along_axis(offered, order, axis=1), items[order], -1)
        figures[name] = float(accuracy(test.truth.hits(lists), test.truth.totals, K)["map"].mean())
    return figures
