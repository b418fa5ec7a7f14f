"""Which device a worker trains on, and why a GPU that is there cannot be used."""

import os
import re
import warnings
from dataclasses import dataclass

import torch

from ra_ngcf.core.machine import has_nvidia_driver
from ra_ngcf.errors import UserError

OTHER_TORCH = "install a torch that is built for it, and then Horovod again"


@dataclass(frozen=True)
class Card:
    name: str
    capability: tuple[int, int]
    uuid: str


@dataclass(frozen=True)
class Gpus:
    """What this host has, and what the installed torch can make of it."""

    has_driver: bool
    cards: list[Card]  # that torch can reach
    cuda: str | None  # the version that torch is built for
    architectures: list[str]  # that it has kernels for, such as sm_90 and compute_120
    complaint: str = ""  # what torch said on finding no card

    @classmethod
    def here(cls) -> "Gpus":
        with warnings.catch_warnings(record=True, action="always") as said:
            found = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
            cards = [
                Card(p.name, (p.major, p.minor), str(p.uuid)) for p in map(torch.cuda.get_device_properties, found)
            ]
        is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        complaint = str(said[0].message) if said else ""
        return cls(
            has_nvidia_driver() and not is_hidden, cards, torch.version.cuda, torch.cuda.get_arch_list(), complaint
        )

    def problem(self, index: int = 0) -> str | None:
        """Why a card cannot be used, where there is a driver."""
        if self.cards:
            card = self.cards[index % len(self.cards)]
            if any(_runs_on(architecture, card) for architecture in self.architectures):
                return None
            capability = "{}.{}".format(*card.capability)
            return f"this torch has no kernels for the {card.name} (compute capability {capability}); {OTHER_TORCH}"
        if not self.has_driver:
            return None
        if not self.cuda:
            return "this torch is built without CUDA"
        if "too old" in self.complaint or "insufficient" in self.complaint:
            return f"the NVIDIA driver is too old for this torch's CUDA {self.cuda}; update it, or {OTHER_TORCH}"
        return f"there is an NVIDIA driver, but torch reaches no card. {self.complaint}".strip()

    def choose(self, wanted: str, index: int) -> int | None:
        """The card for `train.device`, or None for the CPU. Workers beyond the number of cards share them."""
        if self.cards and not self.problem(index):
            return index % len(self.cards)
        if wanted == "cuda":
            raise UserError(f"train.device is cuda, but {self.problem(index) or 'torch finds no GPU'}.")
        return None


def _runs_on(architecture: str, card: Card) -> bool:
    """Machine code runs on its own generation, from its minor version up. PTX runs on anything later."""
    if not (parts := re.match(r"(sm|compute)_(\d+)(\d)", architecture)):
        return False
    built_for = int(parts[2]), int(parts[3])
    return built_for <= card.capability and (parts[1] == "compute" or built_for[0] == card.capability[0])
