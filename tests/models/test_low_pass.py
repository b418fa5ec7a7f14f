import numpy as np
from scipy import sparse

from ra_ngcf.models.low_pass import LowPass


def test_it_is_the_projection_on_the_leading_singular_vectors():
    random = np.random.default_rng(0)
    chances = np.kron(np.eye(4) * [0.9, 0.8, 0.7, 0.6] + [0.02, 0.04, 0.06, 0.08], np.ones((50, 40)))
    likes = (random.random(chances.shape) < chances).astype(np.float32)
    users, sizes = likes.sum(axis=0), likes.sum(axis=1, keepdims=True)
    vectors = np.linalg.svd(likes / np.sqrt(users * sizes))[2]

    with_unliked = sparse.csr_array(np.pad(likes, ((0, 0), (0, 1))))
    items = np.tile(np.array([*range(161), -1], np.int32), (200, 1))
    for rank, found in zip((1, 4), LowPass.of(with_unliked).scores(with_unliked, items), strict=True):
        expected = likes / np.sqrt(users) @ vectors[:rank].T @ vectors[:rank] * np.sqrt(users)
        np.testing.assert_allclose(found[:, :160], expected, atol=5e-3)
        assert not found[:, 160:].any()


def test_a_small_catalog_has_no_filter():
    likes = sparse.csr_array(np.ones((9, 9), np.float32))
    assert LowPass.of(likes).scores(likes, np.zeros((9, 1), np.int32)) == []
