import json

import pyarrow as pa

from ra_ngcf.data.attributes import by_group


def shared(group, attributes, names=None):
    """The pairs of items that have a value of the group in common."""
    matrix = by_group(
        pa.chunked_array([[own and json.dumps(own) for own in attributes]]),
        pa.chunked_array([names or [""] * len(attributes)]),
    )[group]
    return {(int(a), int(b)) for a, b in zip(*(matrix @ matrix.T).nonzero(), strict=True) if a < b}


def test_paths_and_several_values():
    texts = ["Food > Tea, Coffee > Café", "food>tea, coffee>CAFÉ", "Food > Bar", "Shops > Books, Food > Bar", "Coffee"]
    attributes = [[text] for text in texts]
    assert shared("category", attributes) == {(0, 1), (2, 3)}
    assert shared("parent", attributes) == {(a, b) for b in range(4) for a in range(b)}
    assert shared("category", [["a|b"], ['["b", "c"]'], ["c; d"], [None], None]) == {(0, 1), (1, 2)}


def test_brands_chains_and_words():
    attributes, names = [["a", "Acme"], ["b", "acme"], ["Acme", "x"]], ["Joe's Pizza", "Pizza Hut", "JOES PIZZA"]
    assert shared("brand", attributes, names) == {(0, 1)}
    assert shared("chain", attributes, names) == {(0, 2)}
    assert shared("word", attributes, names) == {(0, 1), (0, 2), (1, 2)}
