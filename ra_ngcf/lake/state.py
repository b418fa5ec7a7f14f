"""Saves a dataclass of arrays as one safetensors file, so that nothing is a pickle."""

import json
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.lake.folder import Folder

State = TypeVar("State")
MATRIX_PARTS = ("data", "indices", "indptr", "shape")


def save(folder: Folder, name: str, state: Any) -> None:
    """A field is an array, a list of them, a CSR matrix, an Arrow array of text, or something that JSON holds."""
    arrays: dict[str, Array] = {}
    index: dict[str, tuple[str, Any]] = {}
    for key, value in ((field.name, getattr(state, field.name)) for field in fields(state)):
        if isinstance(value, np.ndarray):
            arrays[key] = value
            index[key] = ("array", None)
        elif isinstance(value, sparse.csr_array):
            arrays |= {f"{key}.{part}": np.asarray(getattr(value, part)) for part in MATRIX_PARTS}
            index[key] = ("matrix", None)
        elif isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            arrays |= {f"{key}.{at}": each for at, each in enumerate(value)}
            index[key] = ("arrays", len(value))
        else:
            index[key] = ("texts", value.to_pylist()) if isinstance(value, pa.Array) else ("json", value)
    # In one write, since a live catalog is replaced while it is being read.
    folder.write_arrays(name, arrays | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)})


def load(folder: Folder, name: str, kind: type[State]) -> State:
    arrays = folder.read_arrays(name)

    def restored(key: str, form: str, value: Any) -> Any:
        if form == "matrix":
            *parts, shape = (arrays[f"{key}.{part}"] for part in MATRIX_PARTS)
            return sparse.csr_array(tuple(parts), tuple(shape))
        if form == "arrays":
            return [arrays[f"{key}.{at}"] for at in range(value)]
        if form == "texts":
            return pa.array(value, pa.string())
        return arrays[key] if form == "array" else value

    return kind(**{key: restored(key, *saved) for key, saved in json.loads(arrays["index"].tobytes()).items()})


def exists(folder: Folder, name: str) -> bool:
    return folder.has_file(f"{name}.safetensors")
