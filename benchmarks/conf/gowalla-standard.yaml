lake: ../../lakes/gowalla-standard
interactions: {path: ../../../shared/data/gowalla-standard/interactions.parquet}
