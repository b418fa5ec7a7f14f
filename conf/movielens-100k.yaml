# MovieLens 100K, as downloaded and unpacked into data/ml-100k/. Only its users have a location.
lake: ../lakes/ml-100k
interactions: {path: ../data/ml-100k/u.data, names: [user_id, item_id, rating, timestamp]}
items: {path: ../data/ml-100k/u.item, names: [item_id, name]}
users: {path: ../data/ml-100k/u.user, names: [user_id, age, gender, occupation, postal_code]}
