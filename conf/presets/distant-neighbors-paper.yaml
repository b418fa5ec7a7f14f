# Distant neighbors as its paper sets it up, on MovieLens 1M. `ra-ngcf predict` then gives the paper's ratings.
lake: ../../lakes/distant-neighbors-paper
interactions: {path: ../../data/ml-1m/ratings.dat, names: [user_id, item_id, rating, timestamp]}
users: {path: ../../data/ml-1m/users.dat, names: [user_id, gender, age, occupation, postal_code]}
# The paper also sets min_location_users: 20, which no ZIP of this dataset reaches.
filter: {min_user_items: 20}
split: {kind: random}
ratings: {liked_from: 4}
neighbors: {partitioning: distant, clusters: 20, predictor: paper}
evaluation: {k: 50}
