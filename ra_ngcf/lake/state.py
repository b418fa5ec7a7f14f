"""Saves a dataclass of arrays as one safetensors file, so that nothing is a pickle."""

import json
from dataclasses import fields
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.arrays import Array
from ra_ngcf.lake.folder import Folder

MATRIX_PARTS = ("data", "indices", "indptr", "shape")


def save(folder: Folder, name: str, state: Any) -> None:
    save_values(folder, name, {field.name: getattr(state, field.name) for field in fields(state)})


def load[State](folder: Folder, name: str, kind: type[State], mapped: bool = False) -> State:
    return kind(**load_values(folder, name, mapped))


def save_values(folder: Folder, name: str, values: dict[str, Any]) -> None:
    """Each is an array or a list of them, a CSR matrix or a dict of them, Arrow text, or what JSON holds."""
    arrays: dict[str, Array] = {}
    index: dict[str, tuple[str, Any]] = {}
    for key, value in values.items():
        if isinstance(value, np.ndarray):
            arrays[key] = value
            index[key] = ("array", None)
        elif isinstance(value, sparse.csr_array):
            arrays |= _parts(key, value)
            index[key] = ("matrix", None)
        elif isinstance(value, dict) and all(isinstance(each, sparse.csr_array) for each in value.values()):
            for at, matrix in enumerate(value.values()):
                arrays |= _parts(f"{key}.{at}", matrix)
            index[key] = ("matrices", list(value))
        elif isinstance(value, list) and value and isinstance(value[0], np.ndarray):
            arrays |= {f"{key}.{at}": each for at, each in enumerate(value)}
            index[key] = ("arrays", len(value))
        else:
            index[key] = ("texts", value.to_pylist()) if isinstance(value, pa.Array) else ("json", value)
    folder.write_arrays(name, arrays | {"index": np.frombuffer(json.dumps(index).encode(), np.uint8)})


def load_values(folder: Folder, name: str, mapped: bool = False) -> dict[str, Any]:
    arrays = folder.read_arrays(name, mapped)

    def restored(key: str, form: str, value: Any) -> Any:
        if form == "matrix":
            *parts, shape = (arrays[f"{key}.{part}"] for part in MATRIX_PARTS)
            return sparse.csr_array(tuple(parts), tuple(shape))
        if form == "matrices":
            return {own: restored(f"{key}.{at}", "matrix", None) for at, own in enumerate(value)}
        if form == "arrays":
            return [arrays[f"{key}.{at}"] for at in range(value)]
        if form == "texts":
            return pa.array(value, pa.string())
        return arrays[key] if form == "array" else value

    return {key: restored(key, *saved) for key, saved in json.loads(arrays["index"].tobytes()).items()}


def exists(folder: Folder, name: str) -> bool:
    return folder.has_file(f"{name}.safetensors")


def _parts(key: str, matrix: sparse.csr_array) -> dict[str, Array]:
    return {f"{key}.{part}": np.asarray(getattr(matrix, part)) for part in MATRIX_PARTS}
