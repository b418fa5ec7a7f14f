lake: ../../lakes/yelp2018
interactions: {path: ../../../shared/data/yelp2018/interactions.parquet}
