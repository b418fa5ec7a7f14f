"""Named arrays in a safetensors file."""

import json
import mmap
from pathlib import Path

import numpy as np
import safetensors.numpy

from ra_ngcf.core.arrays import Array


def save(arrays: dict[str, Array], file: Path) -> None:
    file.touch()
    mode = file.stat().st_mode  # the library's own file would be readable by its owner alone
    try:
        safetensors.numpy.save_file({key: np.require(array, requirements="C") for key, array in arrays.items()}, file)
    except safetensors.SafetensorError as error:
        raise OSError(f"Cannot write {file}: {error}") from None
    file.chmod(mode)


def parsed(content: bytes) -> dict[str, Array]:
    return safetensors.numpy.load(content)


def mapped(path: Path) -> dict[str, Array]:
    """The library copies each array out of its mapping. These stay in it, and are copied only where written to."""
    with path.open("rb") as file:
        content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
    start = 8 + int.from_bytes(content[:8], "little")
    return {
        key: np.ndarray(entry["shape"], _dtype(entry["dtype"]), content, start + entry["data_offsets"][0])
        for key, entry in json.loads(content[8:start]).items()
    }


def _dtype(name: str) -> str:
    return "?" if name == "BOOL" else f"<{name[0].lower()}{int(name[1:]) // 8}"
