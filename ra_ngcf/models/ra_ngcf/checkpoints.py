"""A trainer's state in the lake, which any number of workers can take up."""

import contextlib
import platform
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
import psutil
import torch

from ra_ngcf.core.arrays import Array
from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.lake.schemas import VIEWS
from ra_ngcf.models.ra_ngcf.loop import Progress, Trainer


@dataclass
class Checkpoints:
    """In a folder that only this job writes or deletes.

    Each worker saves its users' rows, and the first the rest, in a thread while training goes on. Only when all of
    them have is the manifest replaced.
    """

    folder: Folder
    trainer: Trainer
    started: float = field(default_factory=time.monotonic)  # the last one
    pending: tuple[Future[None], dict[str, Any]] | None = None  # its writing, and its manifest

    def after_epoch(self) -> None:
        is_due = time.monotonic() - self.started >= self.trainer.settings.checkpoint_seconds
        is_writing = self.pending is not None and not self.pending[0].done()
        due, writing = self.trainer.workers.total([is_due, is_writing], "checkpoint due")
        if due or not writing:
            self.complete()
        if due:
            self._start()

    def complete(self) -> None:
        """Waits for the checkpoint that is being written, if any, and makes it the one that counts."""
        if not self.pending:
            return
        (writing, manifest), self.pending = self.pending, None
        writing.result()
        bounds = self._bounds()  # which every worker has then reached
        if self.trainer.workers.rank == 0:
            self.folder.write_json("manifest", manifest | {"bounds": bounds, "owner": _process()})
            for older in self.folder.children():
                if not older.is_file and older.base_name < manifest["name"]:
                    (self.folder / older.base_name).delete()

    def _start(self) -> None:
        name, self.started = self.trainer.workers.first(new_id(), "checkpoint"), time.monotonic()
        copies = {key: tensor.to("cpu", copy=True).numpy() for key, tensor in self.trainer.tensors().items()}
        thread = ThreadPoolExecutor(1)
        writing = thread.submit(self._write, self.folder / name, copies)
        thread.shutdown(wait=False)
        self.pending = writing, {"name": name, "progress": asdict(self.trainer.progress)}

    def _write(self, folder: Folder, arrays: dict[str, Array]) -> None:
        rank, users = self.trainer.workers.rank, self.trainer.network.users
        by_node = [key for key in arrays if key.endswith(".0")]
        folder.write_arrays(f"users-{rank}", {key: arrays[key][:users] for key in by_node})
        if rank == 0:
            folder.write_arrays("shared", arrays | {key: arrays[key][users:] for key in by_node})

    def restore(self) -> bool:
        trainer, workers = self.trainer, self.trainer.workers
        found = workers.rank == 0 and self.folder.has_file("manifest.json")
        if not (manifest := workers.first(found and self.folder.read_json("manifest"), "manifest")):
            return False
        saved, tensors = self.folder / manifest["name"], trainer.tensors()
        low, high = self._bounds()[workers.rank : workers.rank + 2]
        for key, values in saved.read_arrays("shared").items():
            tensors[key][high - low if key.endswith(".0") else 0 :] = torch.from_numpy(values)
        for rank, (start, stop) in enumerate(zip(manifest["bounds"], manifest["bounds"][1:], strict=False)):
            if (first := max(low, start)) < (last := min(high, stop)):
                for key, values in saved.read_arrays(f"users-{rank}").items():
                    tensors[key][first - low : last - low] = torch.from_numpy(values[first - start : last - start])
        trainer.resume(Progress(**manifest["progress"]))
        return True

    def _bounds(self) -> list[int]:
        """Where each worker's users start among all users, who are in one order however they are shared out."""
        workers = self.trainer.workers
        sizes = workers.total(self.trainer.network.users * (np.arange(workers.size) == workers.rank), "shard sizes")
        return [0, *map(int, sizes.cumsum())]


def take_over(checkpoints: Folder, fingerprint: str, own: Folder) -> None:
    """Copies the checkpoint of the last job on the same data and settings, unless that job is seen to be running.

    The original is deleted where its job is seen to have ended. Of a job on another host, clean-up deletes it.
    """
    earlier = [child.base_name for child in checkpoints.children() if child.base_name.startswith(f"{fingerprint}-")]
    for folder in (checkpoints / name for name in reversed(earlier)):
        with contextlib.suppress(FileNotFoundError), own.attempt():  # its job has replaced it meanwhile
            saved = [view for view in VIEWS if (folder / view).has_file("manifest.json")]
            manifests = {view: (folder / view).read_json("manifest") for view in saved}
            owners = [manifest["owner"] for manifest in manifests.values()]
            if not owners or any(_process(owner["pid"]) == owner for owner in owners):
                continue
            for view, manifest in manifests.items():
                parts = ["shared", *(f"users-{rank}" for rank in range(len(manifest["bounds"]) - 1))]
                for file in (f"{view}/{manifest['name']}/{part}.safetensors" for part in parts):
                    own.write_bytes(file, folder.read_bytes(file))
                (own / view).write_json("manifest", manifest | {"owner": _process()})
            if all(owner["host"] == platform.node() for owner in owners):
                folder.delete()
            return


def _process(pid: int | None = None) -> dict[str, object] | None:
    """What tells a running process from any other. The default is this one."""
    with contextlib.suppress(psutil.NoSuchProcess):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return {"host": platform.node(), "pid": process.pid, "started": process.create_time()}
    return None
