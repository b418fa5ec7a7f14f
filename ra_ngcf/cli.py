"""The command line. Each command imports its stage when it runs, so that help and config errors are instant."""

import atexit
import dataclasses
import functools
import gc
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from datetime import date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ra_ngcf.core import allocator
from ra_ngcf.data import dates
from ra_ngcf.errors import UserError, printable, reported, require

if TYPE_CHECKING:
    from ra_ngcf.config.settings import Config

app = typer.Typer(
    help="A location-aware recommender. Start with `ra-ngcf demo`, or with `ra-ngcf init FILE...` and `ra-ngcf run`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

PAIRS_FOR_ONE_USER = 20_000
DEFAULT_CONFIG = Path("config.yaml")
File = Annotated[Path, typer.Option("--config", metavar="FILE", help="The YAML config.")]
Sets = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting: scoring.k=10.")]
BuildId = Annotated[str | None, typer.Option(help="Default: the latest complete build.")]
ModelId = Annotated[str | None, typer.Option(help="Default: the latest model.")]
Workers = Annotated[int | None, typer.Option(help="Horovod workers. Default: train.workers.")]
Day = Annotated[
    datetime | None,
    typer.Option("--date", formats=["%Y-%m-%d"], help="Know nothing after this day, in UTC. Default: today."),
]
ListName = Annotated[str | None, typer.Option("--list", metavar="NAME", help="A named list of the config.")]
Items = Annotated[list[str] | None, typer.Option(metavar="ITEM", help="Repeat it, or use commas.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
IdFile = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the new id here, for a scheduler.")]


def main(*words: str) -> None:
    """The entry point. The files in jobs/ give their command's name."""
    arguments = [*words, *sys.argv[1:]]
    if arguments[:1] in (["train"], ["run"], ["demo"], ["experiment"], ["backtest"], ["tune"]):
        allocator.restart_tuned()
    if words and "PYSPARK_GATEWAY_PORT" in os.environ:  # a job under spark-submit
        threading.Thread(target=_exit_with, args=[os.getppid()], daemon=True).start()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]  # ids outside the locale's letters
    allocator.limit_spinning()
    allocator.collect_seldom()
    atexit.register(gc.freeze)  # or Python would spend a second on the cycles of a process that is ending
    app(arguments, prog_name="ra-ngcf")


def _exit_with(parent: int) -> None:
    """Killing spark-submit kills only the JVM. Left alive, this process could still commit."""
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def command(function: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(function)
    def guarded(**options: Any) -> None:
        with reported():
            function(**options)

    return app.command()(guarded)


def _load(file: Path, sets: list[str] | None, workers: int | None = None) -> Config:
    from ra_ngcf.config.loading import load

    return load(file, [*(sets or []), *([] if workers is None else [f"train.workers={workers}"])])


def _day(given: datetime | None) -> date:
    return dates.checked(given.date() if given else None)


@command
def demo(folder: Annotated[Path, typer.Argument()] = Path("demo"), sets: Sets = None) -> None:
    """Generate a dataset, and run everything on it."""
    from ra_ngcf.demo import demo

    demo(folder, sets or [], _day(None))


@command
def init(files: list[str], output: Annotated[Path, typer.Option("--output", "--config")] = DEFAULT_CONFIG) -> None:
    """Look at your files, and write a config to start from."""
    from ra_ngcf.stages.init import init

    init(files, output)


@command
def run(file: File = DEFAULT_CONFIG, sets: Sets = None, day: Day = None, workers: Workers = None) -> None:
    """All five stages, from files to recommendations."""
    config, as_of = _load(file, sets, workers), _day(day)
    from ra_ngcf.stages.run import run

    run(config, as_of)


@command
def build_graph(file: File = DEFAULT_CONFIG, sets: Sets = None, day: Day = None, id_file: IdFile = None) -> None:
    """Inputs to regions, edge lists and the location-item matrix."""
    config, as_of = _load(file, sets), _day(day)
    from ra_ngcf.stages.build_graph import build_graph

    build = build_graph(config, as_of)
    if id_file:
        id_file.write_text(build.build_id)


@command
def train(
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    workers: Workers = None,
    build_id: BuildId = None,
    id_file: IdFile = None,
) -> None:
    """Train the graph model. After a kill, the same command resumes."""
    config = _load(file, sets, workers)
    from ra_ngcf.stages.launch import launch

    model_id = launch(config, build_id)
    if id_file:
        id_file.write_text(model_id)


@command
def build_item_models(
    file: File = DEFAULT_CONFIG, sets: Sets = None, build_id: BuildId = None, model_id: ModelId = None
) -> None:
    """Cluster the locations, and fit an item-item model for each."""
    config = _load(file, sets)
    from ra_ngcf.stages.build_item_models import build_item_models

    build_item_models(config, build_id, model_id)


@command
def evaluate(
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    build_id: BuildId = None,
    model_id: ModelId = None,
    publish: Annotated[bool, typer.Option(help="Publish the model if it passes the gate.")] = True,
) -> None:
    """Fit and measure the ranker, write the report, and publish."""
    config = _load(file, sets)
    from ra_ngcf.stages.evaluate import evaluate

    evaluate(config, model_id, build_id, publish)


@command
def score(
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    day: Day = None,
    model_id: Annotated[str | None, typer.Option(help="Default: the published one, or one that fits the date.")] = None,
) -> None:
    """Write every user's list for a date."""
    config, as_of = _load(file, sets), _day(day)
    from ra_ngcf.stages.score import score

    score(config, as_of, model_id)


@command
def publish(model_id: str, file: File = DEFAULT_CONFIG, sets: Sets = None) -> None:
    """Go back to an earlier model, or use one that was refused."""
    config = _load(file, sets)
    from ra_ngcf.lake.catalog import Catalog

    Catalog(config).publish(model_id)
    print(f"Published {model_id}")


@command
def recommend(
    user: Annotated[str | None, typer.Argument()] = None,
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    list_name: ListName = None,
    visited: Items = None,
    exclude: Items = None,
    near: Annotated[str | None, typer.Option(metavar="LAT,LON", help="Where the user stands.")] = None,
    radius_km: Annotated[float | None, typer.Option(help="Only items this near there, or their home.")] = None,
    as_json: AsJson = False,
) -> None:
    """A user's latest list; with --visited, --exclude, --near or --radius-km, one ranked now."""
    config = _load(file, sets)
    from ra_ngcf.api import Recommender

    logging.getLogger("ra_ngcf").setLevel(logging.ERROR)
    model = Recommender(config, pairs_at_once=PAIRS_FOR_ONE_USER)
    if visited or exclude or near is not None or radius_km is not None:
        visits, barred = model.item_ids(visited or []), model.item_ids(exclude or [])
        found = model.rank(user, visits, near, radius_km=radius_km, exclude=barred, list=list_name)
        if found and found[0].unknown_user:
            print(printable(f"User {user!r} is unknown to the model, and is ranked as a new one."), file=sys.stderr)
        for item in found[0].unknown_items if found else ():
            print(printable(f"The published model has no item {item!r}, so that is skipped."), file=sys.stderr)
        _show("Ranked now", found, as_json)
    elif user:
        found = model.latest(user, list_name)
        _show(f"The list of {found[0].run_date}", found, as_json)
    else:
        raise UserError("Name a user, or give --visited or --near.")


@command
def similar(
    item: str, file: File = DEFAULT_CONFIG, sets: Sets = None, list_name: ListName = None, as_json: AsJson = False
) -> None:
    """Items like this one."""
    config = _load(file, sets)
    from ra_ngcf.api import Recommender

    _show(f"Like {item}", Recommender(config).similar(item, list=list_name), as_json)


def _show(title: str, found: list[Any], as_json: bool) -> None:
    from ra_ngcf.core import console

    if as_json:
        return print(json.dumps([dataclasses.asdict(each) for each in found], default=str, indent=2))
    if not found:
        return console.out.print("No item passes the scoring filters.")
    columns = ["rank", "item_id", "name", "score", "distance_km", "source", "reason"]
    shown = [column for column in columns if any(getattr(each, column) is not None for each in found)]
    console.table(title, shown, [[getattr(each, column) for column in shown] for each in found])


@command
def serve(
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    host: Annotated[str, typer.Option(help="There is no authentication, so keep it private.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
) -> None:
    """Answer /recommend, /similar and /health over HTTP, and follow each newly published model."""
    config = _load(file, sets)
    require("serve", "fastapi", "uvicorn")
    from ra_ngcf.server import serve

    serve(config, host, port)


@command
def predict(
    pairs: Annotated[str, typer.Argument(help="A file with user_id and item_id.")],
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    output: Annotated[Path | None, typer.Option(help="A .csv or .parquet file. Default: print CSV.")] = None,
) -> None:
    """Predict the ratings of given pairs."""
    config = _load(file, sets)
    from ra_ngcf.stages.predict import predict

    predict(config, pairs, output)


@command
def backtest(
    day: Annotated[datetime, typer.Option("--date", formats=["%Y-%m-%d"], help="The last day to train on.")],
    days: Annotated[int, typer.Option(min=1, help="How many days after it to judge on.")] = 30,
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Default: backtest-DATE.html, beside the config.")
    ] = None,
) -> None:
    """Train on the past, and count the visits that the lists would have found. Publishes nothing."""
    config = _load(file, sets)
    from ra_ngcf.experiments.backtest import backtest

    output = output or file.with_name(f"backtest-{day.date()}.html")
    output.parent.mkdir(parents=True, exist_ok=True)
    backtest(config, day.date(), days).report.save(output)
    print(f"\nReport: {output}")


@command
def tune(
    file: File = DEFAULT_CONFIG,
    sets: Sets = None,
    trials: Annotated[int | None, typer.Option(min=1, help="In all, with those of earlier calls. Default: 20.")] = None,
    minutes: Annotated[float | None, typer.Option(min=0.001, help="Start no trial after this long.")] = None,
    space: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Dotted settings, each with values to try.")
    ] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Default: tuned.yaml, beside the config.")] = None,
) -> None:
    """Search for better settings, judged on validation rows. The same command resumes. Publishes nothing."""
    _load(file, sets)
    require("tune", "optuna")
    from ra_ngcf.experiments.tune import tune

    tune(file, sets or [], space, trials, minutes, output or file.with_name("tuned.yaml"))


@command
def experiment(file: Path, sets: Sets = None) -> None:
    """Run variants over seeds, into tables and figures."""
    from ra_ngcf.experiments.plan import load

    plan = load(file, sets or [])
    from ra_ngcf.experiments.run import experiment

    experiment(plan)


@command
def status(file: File = DEFAULT_CONFIG, sets: Sets = None) -> None:
    """The set-up's health, and what the lake holds."""
    from ra_ngcf.stages.status import status

    status(_load(file, sets) if file.exists() or file != DEFAULT_CONFIG else None)
