"""Arrays, hashing, top-k search, geodesy and the console. Nothing here knows of users' files or of the lake."""
