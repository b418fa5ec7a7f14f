lake: ../../lakes/yelp-zip
interactions: {path: ../../../shared/data/yelp/interactions.parquet}
items: {path: ../../../shared/data/yelp/items.csv}
regions: {kind: zip, polygons: {path: ../../../shared/data/zcta, id: ZCTA5CE20}}
