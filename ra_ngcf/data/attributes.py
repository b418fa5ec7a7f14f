"""Items' categories, brands and names as sparse matrices."""

import json
import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from scipy import sparse

from ra_ngcf.core.sparse import ones

# The first attribute column gives `category`, and `parent` where its values are paths. The others give `brand`.
GROUPS = ("category", "parent", "brand", "chain", "word")
SEVERAL = re.compile(r"\s*[,;|]\s*")
PATH = re.compile(r"\s*>\s*")
WORD = re.compile(r"[^\W\d_]{3,}")
BRACKETS = "[]\"' "
MOST_VALUES = 30  # of one item in one group


def by_group(attributes: pa.ChunkedArray, names: pa.ChunkedArray) -> dict[str, sparse.csr_array]:
    """[items, values] of ones, from each item's JSON array of its texts in the attribute columns, and its name.

    A value that only one item has says nothing of any other, and is left out.
    """
    texts = [[text or "" for text in json.loads(own or "[null]")] for own in attributes.to_pylist()]
    paths = _all_paths([own[0] for own in texts])
    spelt = [(name or "").casefold() for name in names.to_pylist()]
    values: dict[str, Iterable[list[str]]] = {
        "category": ([">".join(path) for path in own] for own in paths),
        "parent": ([">".join(path[:depth]) for path in own for depth in range(1, len(path))] for own in paths),
        "brand": ([f"{at}:{value}" for at, text in enumerate(own[1:]) for value in _values(text)] for own in texts),
        "chain": ([chain] if (chain := re.sub(r"[\W_]+", "", name)) else [] for name in spelt),
        "word": map(WORD.findall, spelt),
    }
    return {group: _matrix(values[group]) for group in GROUPS}


def by_value(texts: pa.Array | pa.ChunkedArray) -> sparse.csr_array:
    """[items, values] of any one column, read as a category is."""
    return _matrix([">".join(path) for path in own] for own in _all_paths([text or "" for text in texts.to_pylist()]))


def _all_paths(texts: list[str]) -> list[list[list[str]]]:
    distinct = set(texts)
    roots = {PATH.split(text.casefold())[0].strip(BRACKETS) for text in distinct}
    paths = {text: _paths(text, roots) for text in distinct}
    return [paths[text] for text in texts]


def _paths(text: str, roots: set[str]) -> list[list[str]]:
    """A comma within a path, as in `Food > Tea, Coffee > Café`, starts another only before a known first level."""
    paths: list[list[str]] = []
    for levels in map(PATH.split, _values(text)):
        if paths and len(paths[-1]) > 1 and levels[0] not in roots:
            paths[-1] = [*paths[-1][:-1], f"{paths[-1][-1]}, {levels[0]}", *levels[1:]]
        else:
            paths.append(levels)
    return paths


def _values(text: str) -> list[str]:
    """A list may be written as JSON or as Spark spells an array."""
    return [value for part in SEVERAL.split(text.casefold()) if (value := part.strip(BRACKETS))]


def _matrix(values: Iterable[list[str]]) -> sparse.csr_array:
    lists = pa.array([list(dict.fromkeys(own))[:MOST_VALUES] for own in values], pa.list_(pa.string()))
    encoded = lists.flatten().dictionary_encode()
    matrix = ones(
        lists.value_parent_indices().to_numpy(), encoded.indices.to_numpy(), (len(lists), len(encoded.dictionary))
    )
    return matrix[:, np.flatnonzero(matrix.sum(axis=0) > 1)]
