"""A trainer's state in the lake, which any number of workers can take up."""

from dataclasses import asdict, dataclass

import numpy as np
import torch

from ra_ngcf.lake.folder import Folder, new_id
from ra_ngcf.training.loop import Progress, Trainer


@dataclass(frozen=True)
class Checkpoints:
    """The folder is named after the data and the settings, so nothing else is ever resumed from it.

    Each worker saves its users' rows, and the first the rest. Only then is the manifest replaced.
    """

    folder: Folder
    trainer: Trainer

    def save(self) -> None:
        trainer, team, users = self.trainer, self.trainer.team, self.trainer.network.users
        name, tensors = team.first(new_id(), "checkpoint"), {k: v.cpu().numpy() for k, v in trainer.tensors().items()}
        by_node = [key for key in tensors if key.endswith(".0")]
        (self.folder / name).write_arrays(f"users-{team.rank}", {key: tensors[key][:users] for key in by_node})
        if team.rank == 0:
            (self.folder / name).write_arrays("shared", tensors | {key: tensors[key][users:] for key in by_node})
        bounds = self._bounds()
        if team.rank == 0:
            self.folder.write_json("manifest", {"name": name, "bounds": bounds, "progress": asdict(trainer.progress)})
            for older in self.folder.children():
                if not older.is_file and older.base_name < name:
                    (self.folder / older.base_name).delete()

    def restore(self) -> bool:
        trainer, team = self.trainer, self.trainer.team
        found = team.rank == 0 and any(child.base_name == "manifest.json" for child in self.folder.children())
        if not (manifest := team.first(found and self.folder.read_json("manifest"), "manifest")):
            return False
        saved, tensors = self.folder / manifest["name"], trainer.tensors()
        low, high = self._bounds()[team.rank : team.rank + 2]
        for key, values in saved.read_arrays("shared").items():
            tensors[key][high - low if key.endswith(".0") else 0 :] = torch.from_numpy(values)
        for rank, (start, stop) in enumerate(zip(manifest["bounds"], manifest["bounds"][1:], strict=False)):
            if (first := max(low, start)) < (last := min(high, stop)):
                for key, values in saved.read_arrays(f"users-{rank}").items():
                    tensors[key][first - low : last - low] = torch.from_numpy(values[first - start : last - start])
        trainer.progress = Progress(**manifest["progress"])
        return True

    def _bounds(self) -> list[int]:
        """Where each worker's users start among all users, who are in one order however they are shared out."""
        team = self.trainer.team
        sizes = team.total(self.trainer.network.users * (np.arange(team.size) == team.rank), "shard sizes")
        return [0, *map(int, sizes.cumsum())]
