"""RecBole's NGCF with its defaults: FOLDER step|fit. The folder's matrices are train, validation and test."""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
import torch
from recbole.config import Config
from recbole.data import create_dataset, data_preparation
from recbole.model.general_recommender import NGCF
from recbole.utils import init_seed
from scipy import sparse

folder, mode = sys.argv[1:]
sys.argv[1:] = []
os.chdir(folder)
names, splits = ["train", "valid", "test"], [sparse.load_npz(f"{number}.npz") for number in range(3)]
Path("data").mkdir()
for name, matrix in zip(names, splits, strict=True):
    header = "user_id:token\titem_id:token"
    np.savetxt(f"data/data.{name}.inter", np.transpose(matrix.nonzero()), "%d", "\t", header=header, comments="")

config = Config("NGCF", "data", config_dict={"data_path": ".", "benchmark_filename": names, "use_gpu": False})
init_seed(0, False)
dataset = create_dataset(config)
batches = data_preparation(config, dataset)[0]
model = NGCF(config, batches.dataset)
optimizer = torch.optim.Adam(model.parameters(), config["learning_rate"])


def step_times():
    """One epoch. Making the batches is not timed."""
    model.train()
    for batch in batches:
        start = time.perf_counter()
        optimizer.zero_grad()
        model.calculate_loss(batch).backward()
        optimizer.step()
        yield time.perf_counter() - start


@torch.no_grad()
def recall(known, relevant):
    model.eval()
    # RecBole makes its dropout anew in each call, so that it stays on in evaluation. Off, it scores better.
    dropout, model.message_dropout = model.message_dropout, 0
    users, items = (vectors[1:] for vectors in model.forward())
    model.message_dropout = dropout
    rows, columns = (dataset.field2id_token[field][1:].astype(int) for field in ("user_id", "item_id"))
    known, relevant = known[rows][:, columns], relevant[rows][:, columns]
    scores = users @ items.T
    scores[known.nonzero()] = -torch.inf
    hits = relevant[np.arange(len(rows))[:, None], scores.topk(20).indices.numpy()].sum(axis=1).A1
    totals = relevant.sum(axis=1).A1
    return float(np.mean(hits[totals > 0] / totals[totals > 0]))


if mode == "step":
    times = [seconds for _, seconds in zip(range(35), step_times(), strict=False)]
    figures = {"step": float(np.median(times[5:]))}
else:
    figures, spent = {"validation": 0}, 0
    for epoch in range(1, config["epochs"] + 1):
        spent += sum(step_times())
        if (found := recall(splits[0], splits[1])) > figures["validation"]:
            test = recall(splits[0] + splits[1], splits[2])
            figures = {"validation": found, "test": test, "best epoch": epoch, "training seconds": spent}
        print(epoch, found, spent, flush=True)
        if epoch - figures["best epoch"] >= config["stopping_step"]:
            break
print("FIGURES", json.dumps(figures))
