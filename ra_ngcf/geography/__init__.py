"""Regions, users' locations and the location-item matrix."""
