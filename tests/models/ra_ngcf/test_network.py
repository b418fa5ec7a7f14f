"""The fast model against the paper's equations, written out node by node."""

import itertools
from math import sqrt

import numpy as np
import pytest
import torch
from torch.nn import functional

from ra_ngcf.config.settings import GraphModel, Train
from ra_ngcf.errors import UserError
from ra_ngcf.models.ra_ngcf import losses
from ra_ngcf.models.ra_ngcf.loop import Trainer
from ra_ngcf.models.ra_ngcf.network import Network
from ra_ngcf.models.ra_ngcf.objectives import Bpr, Softmax
from ra_ngcf.models.ra_ngcf.scores import all_scores
from ra_ngcf.models.ra_ngcf.workers import WorkerGroup
from tests.models.ra_ngcf.graphs import random_graph


def naive_vectors(graph, model, vectors, weights):
    users, items, regions = graph.sizes
    nodes = range(users + items + regions)
    edges = [(u, users + i) for u, i in zip(*graph.visits.nonzero(), strict=True)]
    edges += [(users + i, users + items + r) for i, r in zip(*graph.regions.nonzero(), strict=True)]
    near = {n: [b for a, b in edges if a == n] + [a for a, b in edges if b == n] for n in nodes}
    own_regions = {n: [m for m in near[n] if m >= users + items] for n in nodes}

    def layer(e, n, w):
        if model.kind == "lightgcn":
            return sum(e[m] / sqrt(len(near[n]) * len(near[m])) for m in near[n])
        total = e[n] @ w[2]
        if model.operator == "printed" and own_regions[n]:  # equation 4
            (r,) = own_regions[n]
            for u in set(near[n]) - {r}:
                message = (e[u] + e[r]) @ w[0] + (e[n] * e[u] + e[n] * e[r]) @ w[1]
                total = total + message / sqrt(len(near[u]) * len(near[n]) * len(near[r]))
        else:  # equations 6 and 8
            total = total + sum(
                (e[m] @ w[0] + (e[m] * e[n]) @ w[1]) / sqrt(len(near[n]) * len(near[m])) for m in near[n]
            )
        return torch.maximum(total, model.slope * total)  # equations 5, 7 and 9

    layers = [list(vectors)]
    for number in range(0 if model.kind in ("mf", "neumf") else model.layers):
        layers.append([layer(layers[-1], n, weights[number] if weights else None) for n in nodes])
    if model.kind == "lightgcn":
        final = [sum(e[n] for e in layers) / len(layers) for n in nodes]
    else:  # equations 10 to 12
        final = [torch.cat([layers[0][n], *(e[n] / e[n].norm() for e in layers[1:])]) for n in nodes]

    def fused(n):  # equation 13
        if not own_regions[n] or model.fusion == "none":
            return final[n]
        region = sum(final[r] for r in own_regions[n]) / len(own_regions[n])
        return {"add": final[n] + region, "subtract": final[n] - region, "multiply": final[n] * region}[model.fusion]

    return final[:users], [fused(users + i) for i in range(items)]


def naive_score(model, weights, user, item):
    if model.kind != "neumf":
        return user @ item  # equation 14
    product, from_user, from_item, bias, second, second_bias, last = weights
    (p, deep_p), (q, deep_q) = user.chunk(2), item.chunk(2)
    hidden = functional.relu(torch.cat([deep_p, deep_q]) @ torch.cat([from_user, from_item]) + bias)
    return (p * q) @ product + functional.relu(hidden @ second + second_bias) @ last


VARIANTS = [
    *(
        ({"operator": o, "fusion": f}, 1)
        for o, f in itertools.product(["printed", "symmetric"], ["add", "subtract", "multiply", "none"])
    ),
    ({}, 3),
    ({"kind": "ngcf", "operator": "printed"}, 0),
    *(({"kind": kind}, 0) for kind in ("ngcf", "lightgcn", "mf", "neumf")),
]


CASES = [(*case, loss) for case in VARIANTS for loss in ("bpr", "softmax")][:-1]  # NeuMF has no cosine


@pytest.mark.parametrize(("variant", "levels", "loss"), CASES, ids=str)
def test_loss_and_gradients_match_the_equations(variant, levels, loss):
    model = GraphModel(dimensions=4, layers=3, initialisation="xavier", slope=0.2, dropout=0, **variant)
    graph, train = random_graph(levels=levels), Train(steps_per_epoch=1, batch_size=1000, l2=0.01, temperature=0.2)
    network = Network(graph, model, 0, torch.empty(0), None)
    objective = (Bpr if loss == "bpr" else Softmax)(network, graph, train)
    parameters = [network.vectors, *network.weights]
    exact = [parameter.detach().double().requires_grad_() for parameter in parameters]
    users, items = naive_vectors(graph, model, exact[0], exact[1:])

    expected = 0
    if loss == "bpr":  # equation 15
        for u, i, j in objective.batches(0)[0].T:
            assert graph.visits[u, i] and not graph.visits[u, j]
            gap = naive_score(model, exact[1:], users[u], items[i]) - naive_score(model, exact[1:], users[u], items[j])
            expected += -gap.sigmoid().log() + 0.01 * exact[0][[u, len(users) + i, len(users) + j]].square().sum()
    else:
        for u, i in zip(*graph.visits.nonzero(), strict=True):
            expected -= (functional.cosine_similarity(users[u][None], torch.stack(items)) / 0.2).log_softmax(0)[i]
    expected = expected / graph.visits.nnz

    (found,) = objective.epoch(0)
    torch.testing.assert_close(found.double(), expected, rtol=1e-5, atol=1e-6)
    for ours, theirs in zip(torch.autograd.grad(found, parameters), torch.autograd.grad(expected, exact), strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-3, atol=2e-5)
    scores = torch.stack([torch.stack([naive_score(model, exact[1:], user, item) for item in items]) for user in users])
    with torch.no_grad():
        ours = all_scores(*network(torch.arange(len(users))), network.tower)
    torch.testing.assert_close(ours.double(), scores, rtol=1e-4, atol=1e-5)


def test_a_huge_gap_has_a_finite_loss_and_gradient():
    positive = torch.tensor([-200.0], requires_grad=True)
    loss = losses.bpr(positive, torch.zeros(1), torch.zeros(1), 0)
    assert (loss.item(), torch.autograd.grad(loss, positive)[0].item()) == (200, -1)


def test_a_nan_loss_stops_training():
    trainer = Trainer(random_graph(), GraphModel(), Train(), 0, WorkerGroup())
    trainer.network.vectors.data[0] = torch.nan
    with pytest.raises(UserError, match="loss became nan"):
        trainer.fit(3, None, lambda: None)


def test_a_user_who_has_seen_everything_gets_no_negative():
    graph = random_graph(users=1, items=3)
    trainer = Trainer(graph, GraphModel(), Train(loss="bpr"), 0, WorkerGroup())
    assert trainer.objective.batches(0)[0].size == 0
    assert trainer.train_epoch(0) == 0


def test_groups_of_users_share_out_all_the_items_as_negatives():
    graph, model = random_graph(), GraphModel(kind="mf", dimensions=4)
    network = Network(graph, model, 0, torch.empty(0), None)
    objective = Softmax(network, graph, Train(steps_per_epoch=1, negatives=network.items // 2 + 1))
    users, _, _, sizes = objective.blocks[0]
    assert sorted(users.tolist()) == list(range(network.users))
    assert len(sizes) == 2
    assert min(sizes)

    vectors, negatives = torch.randn(7, 4, requires_grad=True), torch.randn(3, 5, 4, requires_grad=True)
    weights, group = torch.rand(7), torch.tensor([0, 0, 0, 2, 2, 2, 2])
    expected = weights @ (torch.einsum("ud,und->un", vectors, negatives[group]) / 0.5).logsumexp(1)
    found = losses.softmax(vectors, torch.zeros(7, 4), weights, negatives, [3, 0, 4], 0.5)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, [vectors, negatives]) for each in (found, expected)))


def test_dropout_is_for_training_only():
    network = Network(random_graph(), GraphModel(dropout=0.5), 0, torch.empty(0), None)
    users = torch.arange(7)
    assert torch.equal(network(users)[0], network(users)[0])
    assert (network(users, step=1)[0][:, 64:] == 0).float().mean() == pytest.approx(0.5, abs=0.05)
    assert not torch.equal(network(users, step=1)[0], network(users, step=2)[0])


def test_bfloat16_follows_float32():
    graph = random_graph(200, 50, levels=2)
    trainers = [
        Trainer(graph, GraphModel(), Train(precision=precision), 0, WorkerGroup())
        for precision in ("float32", "bfloat16")
    ]
    np.testing.assert_allclose(*([trainer.train_epoch(epoch) for epoch in range(3)] for trainer in trainers), rtol=0.01)
