"""One file for each kind of store, with its usual settings for Arrow, delta-rs and Spark. `storage.py` lists them."""
