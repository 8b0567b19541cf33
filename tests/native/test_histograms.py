import numpy as np
import pytest
from numpy.testing import assert_allclose

from elmwood._core.backends.backend import NUMPY
from elmwood._core.backends.histograms import grid_gram, grid_outputs, grid_sums
from elmwood._core.backends.native import native_backend
from elmwood._core.backends.workers import Workers
from elmwood._core.features.grids import NO_SIDE, SHARE_UNIT, Grids
from elmwood._core.features.kernels import Kernel
from elmwood._native import KERNELS, PANELS, kernels

BACKENDS = {"numpy": NUMPY} | {name: native_backend(name) for name in PANELS}
HATS, MORE_HATS, LEVELS, MORE_LEVELS = (0, 5, 2), (1, 2, 2), (2, 3, 1), (3, 7, 1)
SIDES = np.array(
    [
        (NO_SIDE, NO_SIDE),
        (HATS, MORE_HATS),
        (NO_SIDE, HATS),
        (LEVELS, HATS),
        (NO_SIDE, MORE_LEVELS),
        (LEVELS, MORE_LEVELS),
        (MORE_HATS, HATS),
    ],
    np.int32,
)


def grids_and_neurons(rng, n_rows):
    hats = rng.uniform(-0.5, 1.2, (2, n_rows)).clip(0, 1) * [[4], [1]] * SHARE_UNIT
    positions = np.vstack([hats, rng.integers(9, size=(2, n_rows))]).astype(np.uint32)

    def along(axis, size, width):
        at = positions[axis, :, None] / (SHARE_UNIT if width == 2 else 1)
        return np.maximum(1 - abs(np.minimum(at, size - 1) - np.arange(size)), 0)

    blocks = [along(*down)[:, :, None] * along(*across)[:, None] for down, across in SIDES]
    return Grids(positions, SIDES), np.hstack([each.reshape(n_rows, -1) for each in blocks])


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize(
    ("n_rows", "depth"), [(1, 1), (9001, 1), (50, 2), (50, 4), (1100, 8), (50, 15)]
)
def test_passes_match_the_dense_neurons(rng, name, n_rows, depth):
    (grids, H), workers = grids_and_neurons(rng, n_rows), Workers(backend=BACKENDS[name])
    at_rows, at_nodes = (rng.normal(size=(size, depth)) for size in H.shape)
    weights = rng.random(n_rows)
    assert_allclose(grid_outputs(grids, at_nodes, workers), H @ at_nodes, atol=1e-12)
    assert_allclose(grid_sums(grids, at_rows, workers), H.T @ at_rows, atol=1e-10)
    assert_allclose(
        np.tril(grid_gram(grids, weights, workers)), np.tril(H.T * weights @ H), atol=1e-9
    )


@pytest.mark.parametrize("name", BACKENDS)
def test_threads_share_a_gram_matrix_without_changing_it(rng, name, monkeypatch):
    monkeypatch.setattr("elmwood._core.backends.histograms._BLOCK_TOUCHES", 100)
    grids, weights = grids_and_neurons(rng, 500)[0], rng.random(500)
    one, three = (grid_gram(grids, weights, Workers(n, backend=BACKENDS[name])) for n in (1, 3))
    assert np.array_equal(one, three)


@pytest.mark.parametrize("name", PANELS)
def test_no_position_or_size_leads_outside_the_arrays(name):
    positions, n_nodes = np.full((4, 3), 2**32 - 1, np.uint32), SIDES[:, :, 1].prod(axis=1).sum()
    guarded = np.zeros(n_nodes + 99)
    kernels.grid_sums(name, (positions, SIDES, 0, 3), guarded[:n_nodes], np.ones(3))
    assert not guarded[n_nodes:].any()
    for grids in [
        (positions, SIDES, 0, 4),
        (positions[:3], SIDES, 0, 3),
        (positions, SIDES[:, ::-1].copy(), 0, 3),
        (positions, SIDES[1:], 0, 3),
        (positions.astype(float), SIDES, 0, 3),
    ]:
        with pytest.raises(ValueError, match="wrong"):
            kernels.grid_outputs(name, grids, np.zeros(n_nodes), np.zeros(3))
        with pytest.raises(ValueError, match="wrong"):
            kernels.grid_gram(name, grids, np.ones(3), 0, 1, np.zeros((n_nodes, n_nodes)))


@pytest.mark.parametrize("name", BACKENDS)
@pytest.mark.parametrize("kind", KERNELS)
def test_a_kernel_of_float32_distances(rng, name, kind):
    distances = rng.exponential(5, (13, 13)).astype(np.float32)
    x = distances * (0.7 * np.sqrt(3) if kind == "matern" else np.float64(0.7))
    found = BACKENDS[name].of_distances(Kernel(kind, 0.7), distances)
    assert_allclose(found, np.exp(-x) * (1 + x * (kind == "matern")), rtol=1e-5)
