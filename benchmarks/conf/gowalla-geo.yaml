lake: ../../lakes/gowalla-geo
interactions: {path: ../../../shared/data/gowalla-geo/interactions.parquet}
items: {path: ../../../shared/data/gowalla-geo/items.csv}
