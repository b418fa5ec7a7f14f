"""The small model that turns a candidate's signals into its score."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ra_ngcf.arrays import Array, perceptron
from ra_ngcf.ranking.signals import SIGNALS


def _weights(**named: float) -> Array:
    return np.array([named.get(signal, 0) for signal in SIGNALS], np.float32)


# Where fitting starts, and all there is when validation rows are too few to improve on it.
PRIOR = _weights(graph=0.5, item_item=0.3, llr=0.1, nearest_place=0.1, popularity=0.1)
# For users with no visit, of whom validation seldom has any.
COLD = _weights(own_location=1.0, similar_locations=0.5, home=0.7, popularity=0.5, trend=0.3)


@dataclass(frozen=True)
class Blend:
    """A weighted sum of the signals, plus one hidden layer for how they interact."""

    weights: list[Array]  # the sum's, then the hidden layer's matrix, bias and output
    slopes: Array  # how much each signal moves the score of listed items, on average

    @classmethod
    def prior(cls) -> "Blend":
        return cls([PRIOR], PRIOR)

    def flattened(self) -> dict[str, Any]:
        return {
            "signals": SIGNALS,
            "weights": [weight.tolist() for weight in self.weights],
            "slopes": self.slopes.tolist(),
        }

    @classmethod
    def restored(cls, saved: dict[str, Any]) -> "Blend":
        """A signal that is newer than the saved blend has no weight in it."""
        placed = np.equal.outer(SIGNALS, saved["signals"]).astype(np.float32)
        weights = [np.array(weight, np.float32) for weight in saved["weights"]]
        return cls([placed @ weight for weight in weights[:2]] + weights[2:], placed @ np.float32(saved["slopes"]))


def blended(signals: Any, weights: list[Any]) -> Any:
    """[..., SIGNALS] → scores, in NumPy or in torch."""
    return signals @ weights[0] + (perceptron(signals, weights[1:]) if weights[1:] else 0)
