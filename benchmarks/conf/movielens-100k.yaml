lake: ../../lakes/movielens-100k
interactions: {path: ../../../shared/data/movielens-100k/u.data, names: [user_id, item_id, rating, timestamp]}
items: {path: ../../../shared/data/movielens-100k/u.item, names: [item_id, name]}
users: {path: ../../../shared/data/movielens-100k/u.user, names: [user_id, age, gender, occupation, postal_code]}
split: {kind: random}
