"""`python -m benchmarks [NAME...]` prints each benchmark's figures, and keeps them in results/benchmarks/."""

import json
import sys
from pathlib import Path

from benchmarks import accuracy, backtests, commands, live, neighbors, scoring, training, workers

BENCHMARKS = {
    "step": training.step,
    "training": training.time_to_accuracy,
    "graph": accuracy.graph_alone,
    "lightgcn": lambda: accuracy.graph_alone("model.kind=lightgcn", "model.dimensions=256", "train.temperature=0.09"),
    "workers": workers.scaling,
    "similarity": neighbors.similarity,
    "skew": neighbors.skew,
    "ratings": accuracy.ratings,
    "lists": accuracy.lists,
    "lists-alone": lambda: accuracy.lists(with_peers=False),
    "backtests": backtests.backtests,
    "backtests-alone": lambda: backtests.backtests(with_peers=False),
    "openings": backtests.openings,
    "scoring": scoring.scoring,
    "catalogs": scoring.catalogs,
    "live": live.live,
    "live-large": live.large,
    "scale": commands.scale,
    "pipeline": commands.against_als,
    "small-city": commands.small_city,
    "release": commands.against_release,
    "costs": commands.fixed_costs,
    "sizes": commands.sizes,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(BENCHMARKS):
        sys.exit(f"No benchmark is called {unknown.pop()}. There are: {', '.join(BENCHMARKS)}.")
    results = Path("results/benchmarks")
    results.mkdir(parents=True, exist_ok=True)
    for name in sys.argv[1:] or BENCHMARKS:
        figures = json.dumps(BENCHMARKS[name](), indent=1, default=float)
        (results / f"{name}.json").write_text(figures)
        print(name, figures, flush=True)
