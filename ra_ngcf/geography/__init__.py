"""Regions, users' locations and the location-item matrix, from DataFrames to DataFrames."""
