lake: ../../lakes/yelp
interactions: {path: ../../../shared/data/yelp/interactions.parquet}
items: {path: ../../../shared/data/yelp/items-with-categories.csv}
