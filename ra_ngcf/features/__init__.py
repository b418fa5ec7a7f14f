"""What is known of each candidate, one file for each family of features. `pipeline.py` lists them."""
