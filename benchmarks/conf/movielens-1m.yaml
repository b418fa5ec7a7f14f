lake: ../../lakes/movielens-1m
interactions: {path: ../../../shared/data/movielens-1m/interactions.parquet}
users: {path: ../../../shared/data/movielens-1m/users.dat, names: [user_id, gender, age, occupation, postal_code]}
items: {path: ../../../shared/data/movielens-1m/movies.dat, names: [item_id, name]}
evaluation: {k: [20, 50]}
