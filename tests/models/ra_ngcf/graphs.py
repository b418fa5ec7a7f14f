import numpy as np
from scipy import sparse

from ra_ngcf.models.ra_ngcf.graph import Graph


def random_graph(users=7, items=6, levels=1, seed=0):
    """Each level has two regions, and item 0 has none."""
    random = np.random.default_rng(seed)
    visits = random.random((users, items)) < 0.35
    visits[np.arange(max(users, items)) % users, np.arange(max(users, items)) % items] = True
    regions = np.zeros((items, 2 * levels), np.float32)
    for level in range(levels):
        regions[np.arange(1, items), 2 * level + (np.arange(1, items) // (level + 1)) % 2] = 1
    return Graph(
        np.arange(users), sparse.csr_array(visits.astype(np.float32)), visits.sum(axis=0), sparse.csr_array(regions)
    )
