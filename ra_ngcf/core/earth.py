"""Positions and distances on the globe."""

import numpy as np

from ra_ngcf.core.arrays import Array

RADIUS_KM = 6371.0088


def positions(coordinates: Array) -> Array:
    """[..., latitude and longitude] → [..., x, y and z] in km. Unknown coordinates stay NaN."""
    latitude, longitude = np.moveaxis(np.radians(coordinates), -1, 0)
    ring = np.cos(latitude)
    return RADIUS_KM * np.stack([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)], axis=-1)


def coordinates(positions: Array) -> Array:
    """The point on the ground above each position, to about a centimetre."""
    x, y, z = np.moveaxis(positions, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1)).round(7)


def distance_km(a: Array, b: Array) -> Array:
    """Along the ground, between positions, which broadcast."""
    return 2 * RADIUS_KM * np.arcsin(np.minimum(np.linalg.norm(a - b, axis=-1) / (2 * RADIUS_KM), 1))


def spelt(latitude: float, longitude: float) -> str:
    return f"{abs(latitude):.2f}°{'SN'[int(latitude >= 0)]} {abs(longitude):.2f}°{'WE'[int(longitude >= 0)]}"


def chord_km(distance: float) -> float:
    """The straight line between two positions that are this far apart along the ground."""
    return float(2 * RADIUS_KM * np.sin(min(distance / (2 * RADIUS_KM), np.pi / 2)))
