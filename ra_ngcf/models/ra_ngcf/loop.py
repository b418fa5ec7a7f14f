"""The one training loop, for 1 worker or N."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from ra_ngcf.config.settings import GraphModel, Train
from ra_ngcf.core.accuracy import Truth, accuracy
from ra_ngcf.core.arrays import Array
from ra_ngcf.errors import UserError
from ra_ngcf.models.ra_ngcf.adam import Adam
from ra_ngcf.models.ra_ngcf.graph import Graph
from ra_ngcf.models.ra_ngcf.network import Network
from ra_ngcf.models.ra_ngcf.objectives import Bpr, Softmax
from ra_ngcf.models.ra_ngcf.scores import all_scores, scores_at_once
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup

VALIDATION_K = 20
GROUP = 32
LEAST_GAIN = 0.002  # of the validation figure, for training to count as still improving


@dataclass(frozen=True)
class Validation:
    users: Array  # rows of the graph
    truth: Truth
    seen: sparse.csr_array


@dataclass
class Progress:
    """What a checkpoint holds beside the tensors."""

    curve: list[dict[str, float]] = field(default_factory=list)  # a point for each epoch
    best_epoch: int = 0
    finished: bool = False


class Trainer:
    def __init__(self, graph: Graph, model: GraphModel, settings: Train, seed: int, workers: WorkerGroup) -> None:
        self.settings, self.workers = settings, workers
        self.network = Network(graph, model, seed, workers.activations(settings.precision), workers.add_up)
        self.objective = (Softmax if settings.loss == "softmax" else Bpr)(self.network, graph, settings)
        self.parameters: list[Tensor] = [self.network.vectors, *self.network.weights]
        self.optimizers = Adam(self.parameters[:1]), Adam(self.parameters[1:])  # of the vectors, and of the weights
        self.best = [parameter.detach().clone() for parameter in self.parameters]
        self.progress = Progress()

    def tensors(self) -> dict[str, Tensor]:
        """All that changes in training. Those numbered 0 have a row for each node."""
        vectors, weights = self.optimizers
        groups = {"value": self.parameters, "best": self.best}
        groups |= {"mean": vectors.means + weights.means, "square": vectors.squares + weights.squares}
        return {f"{name}.{at}": tensor.detach() for name, group in groups.items() for at, tensor in enumerate(group)}

    def resume(self, progress: Progress) -> None:
        """Once `tensors` have been filled from a checkpoint."""
        self.progress = progress
        for steps in (each for optimizer in self.optimizers for each in optimizer.steps):
            steps.fill_(len(progress.curve) * self.objective.steps)

    def fit(self, epochs: int, validation: Validation | None, after_epoch: Callable[[], None]) -> None:
        """Train until `epochs`, or until validation stops improving, and end on the best parameters."""
        progress, settings = self.progress, self.settings
        while not progress.finished:
            start, epoch = time.monotonic(), len(progress.curve) + 1
            point = {"epoch": epoch, "loss": self.train_epoch(epoch - 1)}
            if validation and (epoch % settings.validate_every == 0 or epoch == epochs):
                point |= self.validate(validation)
            progress.curve.append(point | {"seconds": time.monotonic() - start})
            best = _best_epoch(progress.curve) or epoch
            if best == epoch:
                progress.best_epoch = epoch
                _copy(self.parameters, self.best)
            progress.finished = epoch >= epochs or epoch - best >= settings.patience * settings.validate_every
            after_epoch()
        _copy(self.best, self.parameters)

    def train_epoch(self, epoch: int) -> float:
        """Returns the mean loss."""
        total = self.network.vectors.new_zeros(())
        for loss in self.objective.epoch(epoch):
            self.step(loss)
            total += loss.detach()
        mean = float(self.workers.total(float(total), "loss")[0]) / self.objective.steps
        if not np.isfinite(mean):
            raise UserError(f"The loss became {mean} in epoch {epoch + 1}. Lower train.learning_rate.")
        return mean

    def step(self, loss: Tensor) -> None:
        """Adam. A user's gradient is whole where it is; the others are summed over the workers."""
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(loss, self.parameters)]
        self.workers.add_up(gradients[0][self.network.users :], "item and region gradients")
        if self.workers.size > 1 and gradients[1:]:
            weights = self.workers.add_up(
                torch.cat([gradient.flatten() for gradient in gradients[1:]]), "weight gradients"
            )
            gradients[1:] = [
                part.view_as(own)
                for part, own in zip(weights.split([g.numel() for g in gradients[1:]]), gradients[1:], strict=True)
            ]
        self.optimizers[0].step(gradients[:1], self.settings.learning_rate)
        self.optimizers[1].step(gradients[1:], self.settings.weight_learning_rate)

    @torch.no_grad()
    def validate(self, validation: Validation) -> dict[str, float]:
        device = self.network.like.device
        users, items = self.objective.vectors(torch.from_numpy(validation.users).to(device))
        padding = -len(items) % GROUP
        items = functional.pad(items, (0, 0, 0, padding))
        bias = torch.from_numpy(self.objective.item_bias - np.median(self.objective.item_bias))
        bias = functional.pad(bias, (0, padding), value=-torch.inf).to(items)
        size = scores_at_once(device.type) // len(items) + 1
        lists = np.empty((len(users), min(VALIDATION_K, self.network.items)), np.int64)
        for start in range(0, len(users), size):
            block = slice(start, start + size)
            scores = all_scores(users[block], items, self.network.tower).add_(bias)
            scores[validation.seen[block].nonzero()] = -torch.inf
            lists[block] = _best(scores, lists.shape[1]).cpu().numpy()
        lists[lists >= self.network.items] = -1
        measured = accuracy(validation.truth.hits(lists), validation.truth.totals, VALIDATION_K)
        recall, ndcg, count = self.workers.total(
            [measured["recall"].sum(), measured["ndcg"].sum(), len(users)], "validation"
        )
        return {"recall": float(recall / count), "ndcg": float(ndcg / count)}

    @torch.no_grad()
    def vectors(self) -> tuple[Array, Array, list[Array]]:
        """This worker's users' final vectors, the items', and NeuMF's tower."""
        finals = self.objective.vectors(torch.arange(self.network.users, device=self.network.like.device))
        users, items, *tower = (tensor.float().cpu().numpy() for tensor in (*finals, *self.network.tower))
        return users, items, tower


def _best_epoch(curve: list[dict[str, float]]) -> int | None:
    """The last whose validation was clearly above that of the best before it."""
    epoch, figure = None, -1.0
    for point in (point for point in curve if "recall" in point):
        if point["recall"] + point["ndcg"] > figure * (1 + LEAST_GAIN):
            epoch, figure = int(point["epoch"]), point["recall"] + point["ndcg"]
    return epoch


def _best(scores: Tensor, k: int) -> Tensor:
    """Each row's best k lie in the k groups of columns with the highest maxima, and those are much quicker to find."""
    groups = scores.unflatten(1, (GROUP, -1))
    chosen = groups.amax(dim=1).topk(min(k, groups.shape[2]), sorted=False).indices
    columns = (chosen[:, :, None] + torch.arange(GROUP, device=scores.device) * groups.shape[2]).flatten(1)
    return columns.gather(1, scores.gather(1, columns).topk(k).indices)


def _copy(sources: list[Tensor], targets: list[Tensor]) -> None:
    for source, target in zip(sources, targets, strict=True):
        target.detach().copy_(source.detach())
