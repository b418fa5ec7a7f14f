"""Distant neighbors, in arrays: clusters of locations, partitions of users, similar items and predicted ratings."""
