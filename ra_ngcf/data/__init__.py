"""Histories, the item catalog, ids and dates, as arrays and plain values."""
