"""`run`: all five stages, in one Spark session."""

import importlib
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date

from ra_ngcf.config.settings import Config
from ra_ngcf.core import console
from ra_ngcf.data import dates
from ra_ngcf.errors import UserError
from ra_ngcf.evaluation import tracking
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.stages.build_graph import build_graph
from ra_ngcf.stages.models import fit_both, make_room
from ra_ngcf.stages.score import score


def run(config: Config, day: date | None = None) -> None:
    """Each stage is pinned to what the one before it made, so runs that overlap do not mix."""
    day = dates.checked(day)
    if not config.train.refit:
        raise UserError("train.refit: false leaves no model to publish. It is for `ra-ngcf experiment`.")
    tracking.check(config)
    seconds: dict[str, float] = {}

    def timed[Result](name: str, stage: Callable[[], Result]) -> Result:
        start = time.monotonic()
        result = stage()
        seconds[name] = time.monotonic() - start
        return result

    with ThreadPoolExecutor(1) as meanwhile:  # torch loads while Spark starts
        meanwhile.submit(importlib.import_module, "torch")
        build = timed("build-graph", lambda: build_graph(config, day))
    from ra_ngcf.evaluation import gate
    from ra_ngcf.stages.evaluate import evaluate

    if reason := gate.shrinkage(Catalog(config), build, config):
        raise UserError(f"Nothing was trained or published. {reason}")
    model_id = timed("train, build-item-models", lambda: fit_both(config, build)).model_id
    timed("evaluate", lambda: evaluate(config, model_id))
    make_room(config, build)
    timed("score", lambda: score(config, day, model_id, is_build_fresh=True))
    console.facts(f"Ran in {sum(seconds.values()):.0f} s", {name: f"{spent:.1f} s" for name, spent in seconds.items()})
