"""Starts `train`'s workers: in this process, under Horovod on this machine, or on Spark's executors."""

import contextlib
import importlib.util
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ra_ngcf.config.settings import Config
from ra_ngcf.core import allocator, console
from ra_ngcf.errors import UserError
from ra_ngcf.lake.catalog import Catalog
from ra_ngcf.lake.folder import new_id
from ra_ngcf.lake.records import Build

MODEL_ID = "RA_NGCF_MODEL_ID"  # how workers on this machine are told it


def launch(config: Config, build_id: str | None = None, model_id: str | None = None) -> str:
    """Returns the model's id."""
    settings = config.train
    if "HOROVOD_RANK" in os.environ or (settings.workers == 1 and settings.launcher == "local"):
        from ra_ngcf.stages.train import train

        return train(config, build_id, model_id or os.environ.get(MODEL_ID))
    if not importlib.util.find_spec("horovod"):
        raise UserError(
            "More than one worker needs Horovod, compiled against this torch. In a clone of ra-ngcf, run `make setup`; "
            "or `pip install '.[horovod-build]'` and then `infra/setup/horovod.sh` for this environment."
        )
    build_id = Catalog(config).latest(Build, build_id).build_id
    model_id, start = model_id or new_id(), _on_spark if settings.launcher == "spark" else _on_this_machine
    with console.step(f"train on {settings.workers} workers") as advance:
        start(config, build_id, model_id, _Relay(advance))
    return model_id


class _Relay(io.TextIOBase):
    """Shows the first worker's progress and summary, and keeps the rest of what Horovod prints for a failure."""

    def __init__(self, advance: console.Advance) -> None:
        self.advance, self.partial = advance, ""
        self.others: list[str] = []

    def write(self, text: str) -> int:
        *lines, self.partial = (self.partial + text).split("\n")
        for line in lines:
            prefix, _, said = line.partition(">:")
            if prefix == "[0]<stdout":
                console.out.print(said)
            elif prefix.endswith("<stderr") and said.startswith("train on the CPU"):
                console.err.print(f"Worker {prefix.removesuffix('<stderr')} will {said}")
            elif prefix == "[0]<stderr" and said.startswith("train "):
                self.advance(said.removeprefix("train "))
            else:
                self.others.append(said or line)
        return len(text)

    def failure(self) -> UserError:
        explained = [line.removeprefix("Error: ") for line in self.others if line.startswith("Error: ")]
        died = "A training worker died, so no model was written. The same command resumes from the last checkpoint.\n"
        return UserError(explained[0] if explained else died + "\n".join(self.others[-12:]))


def _on_this_machine(config: Config, build_id: str, model_id: str, relay: _Relay) -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "config.yaml")
        file.write_text(config.model_dump_json(exclude={"spark", "tracking"}), encoding="utf-8")
        worker = [sys.executable, "-m", "ra_ngcf", "train", "--config", str(file), "--build-id", build_id]
        command = [sys.executable, "-m", "ra_ngcf.models.ra_ngcf.horovodrun", "-np", str(config.train.workers), *worker]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            command, **pipes, text=True, env=os.environ | {"RA_NGCF_END_WITH_STDIN": "1", MODEL_ID: model_id}
        ) as launcher:
            for line in launcher.stdout or ():
                relay.write(line)
            if launcher.wait():
                raise relay.failure()


def _on_spark(config: Config, build_id: str, model_id: str, relay: _Relay) -> None:
    import horovod.spark
    from horovod.runner.common.util.timeout import TimeoutException

    from ra_ngcf.spark.session import session

    context = session(config).sparkContext
    if str(context.master).startswith("local") and config.train.workers > context.defaultParallelism:
        raise UserError(
            f"{config.train.workers} workers need as many Spark task slots; there are {context.defaultParallelism}."
        )
    with _loopback_where_local(context.getConf().get("spark.driver.host") == "127.0.0.1") as nics:
        try:
            horovod.spark.run(
                _work,
                (config, build_id, model_id),
                num_proc=config.train.workers,
                use_gloo=True,
                nics=nics,
                executable=context.pythonExec,
                env=allocator.ENVIRONMENT,
                stdout=relay,
                stderr=relay,
            )
        except TimeoutException:
            raise UserError(f"Spark did not free {config.train.workers} task slots in time for the workers.") from None
        except RuntimeError:
            raise relay.failure() from None


def _work(config: Config, build_id: str, model_id: str) -> None:
    from ra_ngcf.errors import reported
    from ra_ngcf.stages.train import train

    with reported():
        train(config, build_id, model_id, assigned_gpu())


def assigned_gpu() -> int | None:
    """The GPU that Spark gave this worker's task, under `spark.task.resource.gpu.amount`."""
    from horovod.spark.task import get_available_devices

    return next(map(int, get_available_devices()), None)


@contextlib.contextmanager
def _loopback_where_local(local: bool) -> Iterator[set[str] | None]:
    """Yields the interfaces to use. Horovod starts a server in each Spark task too, so those are wrapped as well."""
    from horovod.runner.util.network import get_local_intfs
    from horovod.spark import runner

    from ra_ngcf.models.ra_ngcf.horovodrun import keep_to_loopback

    original = runner._make_mapper

    def make_mapper(*settings: Any, **named: Any) -> Callable[..., Any]:
        mapper = original(*settings, **named)
        return lambda *task: keep_to_loopback() or mapper(*task)  # type: ignore[func-returns-value]

    if local:
        keep_to_loopback()
        runner._make_mapper = make_mapper
    try:
        yield get_local_intfs() if local else None
    finally:
        runner._make_mapper = original
