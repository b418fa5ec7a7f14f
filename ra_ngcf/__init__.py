"""A location-aware recommender. `ra_ngcf.api` is its Python interface, and `ra_ngcf.cli` its command line."""
