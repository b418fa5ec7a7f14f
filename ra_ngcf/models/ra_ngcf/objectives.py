"""An epoch as a sequence of losses. Batches and negatives follow from the seed and the ids, never from the rank."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from ra_ngcf.config.settings import Train
from ra_ngcf.core.arrays import Array
from ra_ngcf.core.hashing import choose, scramble
from ra_ngcf.core.sparse import rows_of
from ra_ngcf.models.ra_ngcf import losses
from ra_ngcf.models.ra_ngcf.graph import Graph
from ra_ngcf.models.ra_ngcf.network import Network
from ra_ngcf.models.ra_ngcf.products import SparseMatrix
from ra_ngcf.models.ra_ngcf.rows import normalize

NEGATIVE_DRAWS = 8  # a pair whose user has seen each of this many random items sits the epoch out
MOST_GROUPS = 64


class Softmax:
    """A step takes one block of users, with all their items.

    The items are dealt out as negatives among groups of those users, so that every item is one in every step.
    """

    def __init__(self, network: Network, graph: Graph, settings: Train) -> None:
        self.network, self.settings, self.steps = network, settings, settings.steps_per_epoch
        item_weights = graph.item_users if graph.item_weights is None else graph.item_weights
        self.batch = item_weights.sum() / self.steps
        # More data bears a sharper softmax: the best on validation is 0.14 at 200,000 pairs and 0.12 at a million.
        self.temperature = settings.temperature or float(
            np.clip(0.135 * (graph.item_users.sum() / 2e5) ** -0.1, 0.09, 0.15)
        )
        like, block_of = network.like, choose(self.steps, network.seed, graph.user_keys)
        self.negatives = min(settings.negatives, network.items)  # of a group
        self.groups = min(MOST_GROUPS, -(-network.items // self.negatives))
        group_of, self.blocks = choose(self.groups, network.seed, self.steps, graph.user_keys), []
        for block in range(self.steps):
            users = np.flatnonzero(block_of == block)
            users = users[np.argsort(group_of[users], kind="stable")]
            visits = graph.visits[users]
            weights = torch.from_numpy(visits.sum(axis=1)).to(network.vectors)
            sizes = np.bincount(group_of[users], minlength=self.groups).tolist()
            self.blocks.append((_tensor(users, like), SparseMatrix(visits, like), weights, sizes))
        self.item_bias = (settings.popularity * self.temperature * np.log(item_weights)).astype(np.float32)

    def epoch(self, number: int) -> Iterator[Tensor]:
        network = self.network
        random = np.random.default_rng([network.seed, number])
        order, dealt = random.permutation(self.steps), self.groups * self.negatives
        samples = _tensor(np.stack([np.resize(random.permutation(network.items), dealt) for _ in order]), network.like)
        for step, (block, sample) in enumerate(zip(order, samples, strict=True), number * self.steps):
            users, visits, weights, sizes = self.blocks[block]
            user_vectors, item_vectors = self.vectors(users, step)
            negatives = item_vectors.index_select(0, sample).unflatten(0, (self.groups, -1))
            loss = losses.softmax(user_vectors, visits(item_vectors), weights, negatives, sizes, self.temperature)
            yield loss / self.batch

    def vectors(self, users: Tensor, step: int | None = None) -> tuple[Tensor, Tensor]:
        """What these users and all items are scored by."""
        user_vectors, item_vectors = self.network(users, step=step)
        return normalize(user_vectors), normalize(item_vectors)


class Bpr:
    """A step takes a random batch of pairs, each with one item that its user has not seen (Algorithm 2)."""

    def __init__(self, network: Network, graph: Graph, settings: Train) -> None:
        self.network, self.graph, self.settings = network, graph, settings
        self.steps = int(np.ceil(graph.item_users.sum() / settings.batch_size))
        self.batch = graph.item_users.sum() / self.steps
        self.item_bias = np.zeros(network.items, np.float32)

    def epoch(self, number: int) -> Iterator[Tensor]:
        network = self.network
        batches = self.batches(number)
        on_device = _tensor(np.hstack(batches), network.like).split([batch.shape[1] for batch in batches], dim=1)
        for step, triples in enumerate(on_device, number * self.steps):
            users, items = triples[0], triples[1:].ravel()
            user_vectors, item_vectors = network(users, items, step)
            positive, negative = network.scores(user_vectors, item_vectors.unflatten(0, (2, len(users))))
            used = network.vectors.index_select(0, torch.cat([users, network.users + items]))
            yield losses.bpr(positive, negative, used, self.settings.l2) / self.batch

    def vectors(self, users: Tensor) -> tuple[Tensor, Tensor]:
        """What these users and all items are scored by."""
        return self.network(users)

    def batches(self, epoch: int) -> list[Array]:
        """For each step, the rows (user, positive, negative)."""
        visits = self.graph.visits
        users, positives = rows_of(visits.indptr), visits.indices
        keys = scramble(self.network.seed, epoch, self.graph.user_keys[users], positives)
        negatives, pending = np.empty_like(positives), np.arange(len(keys))
        for draw in range(NEGATIVE_DRAWS):
            if len(pending):
                negatives[pending] = choose(self.network.items, keys[pending], draw)
                pending = pending[visits[users[pending], negatives[pending]] > 0]
        steps = choose(self.steps, keys)
        steps[pending] = self.steps
        triples = np.stack([users, positives, negatives])[:, np.argsort(steps)]
        return np.split(triples, np.bincount(steps, minlength=self.steps).cumsum(), axis=1)[: self.steps]


def _tensor(indices: Array, like: Tensor) -> Tensor:
    return torch.from_numpy(indices).to(like.device, torch.int64)
