# RA-NGCF as its paper sets it up, on the Yelp Open Dataset. What the paper leaves unsaid follows NGCF's.
lake: ../../lakes/ra-ngcf-paper
interactions:
  path: ../../data/yelp/yelp_academic_dataset_review.json
  columns: {rating: null}  # every review is a visit
items: {path: ../../data/yelp/yelp_academic_dataset_business.json}
regions: {kind: zip}
filter: {min_user_items: 20, min_item_users: 20}
split: {kind: random}
model: {kind: ra_ngcf, dimensions: 64, layers: 3, operator: printed, fusion: add, initialisation: xavier, slope: 0.2, dropout: 0.1}
train: {loss: bpr, batch_size: 2048, l2: 0.00001, learning_rate: 0.001, weight_learning_rate: 0.001, max_epochs: 400, validate_every: 5, patience: 3}
