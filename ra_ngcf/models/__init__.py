"""The models. Each owns its fit, its state, and saving and loading it. `pipeline.py` lists them."""
