"""Randomness that follows ids rather than order."""

import numpy as np

from ra_ngcf.core.arrays import Array


def scramble(*parts: Array | int) -> Array:
    """SplitMix64 over the parts, which broadcast: the same parts give the same 64 random bits on any worker."""
    state = np.zeros(1, np.uint64)
    for part in parts:
        state = state + np.asarray(part).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ (state >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> 27)) * np.uint64(0x94D049BB133111EB)
        state ^= state >> 31
    return state


def choose(among: int, *parts: Array | int) -> Array:
    """A whole number below `among`, fixed by the parts."""
    return (scramble(*parts) % np.uint64(among)).astype(np.int64)
