"""From candidates and their features to lists: the ranker, its fit, cold start, reorders and explanations."""
