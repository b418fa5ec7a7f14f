"""Centroids of US ZIP codes, for codes that are shown to be such.

Much of the world has codes of four or five digits, and a city's run of them often matches a run of ZIPs: Zurich's are
also New Jersey's. So matching is not enough.
"""

import functools
import math
from collections.abc import Mapping

import pyarrow as pa
import zipcodes

MATCHING_SHARE = 0.75  # of the numeric codes, at the least
REAL_SHARE = 0.97  # of a US file's codes, the rest being slips and retired ones
ODDS = 50  # for the US against chance, from which the codes speak for themselves
INSIDE_SHARE = 0.25  # of the given coordinates, that show the data to be of the US

Square = tuple[int, int]  # a degree of latitude and of longitude


def centroids(codes: set[str]) -> pa.Table:
    known = [
        _directory()[code] for code in sorted(codes & _directory().keys()) if float(_directory()[code]["lat"] or 0)
    ]
    return pa.table(
        {
            "postal_code": pa.array([entry["zip_code"] for entry in known], pa.string()),
            "latitude": pa.array([float(entry["lat"]) for entry in known], pa.float64()),
            "longitude": pa.array([float(entry["long"]) for entry in known], pa.float64()),
            "name": pa.array([f"{entry['city']}, {entry['state']}" for entry in known], pa.string()),
        }
    )


def are_us(codes: set[str], has_plus_4: bool, given_points: Mapping[Square, int]) -> bool:
    """Of five-digit codes, from a ZIP+4 among them, the data's own coordinates, or more matches than chance gives."""
    if not codes or len(codes & _directory().keys()) < MATCHING_SHARE * len(codes):
        return False
    squares = {(math.floor(float(e["lat"])), math.floor(float(e["long"]))) for e in _directory().values() if e["lat"]}
    inside = sum(points for square, points in given_points.items() if square in squares and any(square))
    if has_plus_4 or inside > INSIDE_SHARE * sum(given_points.values()):
        return True
    return sum(map(_log_odds, codes)) > math.log(ODDS)


def _log_odds(code: str) -> float:
    """A foreign code is a ZIP about as often as the numbers around it are."""
    around = [f"{int(code) + step:05}" in _directory() for step in range(-10, 11) if step]
    chance = min(max(sum(around) / len(around), 0.4), REAL_SHARE)  # 4 in 10 of all numbers are ZIPs
    return math.log(REAL_SHARE / chance if code in _directory() else (1 - REAL_SHARE) / (1 - chance))


@functools.cache
def _directory() -> dict[str, dict]:
    return {entry["zip_code"]: entry for entry in zipcodes.list_all()}
