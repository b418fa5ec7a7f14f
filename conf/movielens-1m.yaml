# MovieLens 1M, as downloaded and unpacked into data/ml-1m/. Only its users have a location.
lake: ../lakes/ml-1m
interactions: {path: ../data/ml-1m/ratings.dat, names: [user_id, item_id, rating, timestamp]}
items: {path: ../data/ml-1m/movies.dat, names: [item_id, name]}
users: {path: ../data/ml-1m/users.dat, names: [user_id, gender, age, occupation, postal_code]}
