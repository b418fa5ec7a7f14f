"""Users' files as clean DataFrames: read, check, collapse, filter and split."""
