# The Yelp Open Dataset, as downloaded and unpacked into data/yelp/ beside this folder.
lake: ../lakes/yelp-open
interactions: {path: ../data/yelp/yelp_academic_dataset_review.json}
items: {path: ../data/yelp/yelp_academic_dataset_business.json}
scoring: {eligible: "is_open = 1"}
