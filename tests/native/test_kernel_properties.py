"""The compiled kernels at random sizes around their vectors, tiles and blocks, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from elmwood._core.backends.native import native_backend
from elmwood._core.features.grids import NO_SIDE, SHARE_UNIT
from elmwood._core.features.layer import Layer
from elmwood._core.features.scaler import Scaler
from elmwood._native import ACTIVATIONS, DEPTHS, KERNELS, PANELS, kernels

pytestmark = pytest.mark.parametrize("name", PANELS)
seeded = settings(max_examples=40, derandomize=True, deadline=None, database=None)

# Float32 rounds these correctly, so NumPy gives the very same bits.
EXACT = {
    "relu": lambda x: np.maximum(x, 0),
    "square": np.square,
    "step": lambda x: np.heaviside(x, 0),
    "multiquadric": lambda x: np.sqrt(np.maximum(x, 0)),
    "linear": lambda x: x,
}
FORMULAS = EXACT | {
    "sigmoid": expit,
    "tanh": np.tanh,
    "fourier": np.cos,
    "gaussian": lambda x: np.exp(np.minimum(x, 0)),
}
LAYOUTS = {
    "by row": np.ascontiguousarray,
    "by column": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}
UNTOUCHED = -7

generators = st.integers(0, 2**32).map(np.random.default_rng)


def around(*widths, least=0):
    """Draw a small size, or one within one of a width or of twice it."""
    edges = {k * width + step for width in widths for k in (1, 2) for step in (-1, 0, 1)}
    return st.sampled_from(sorted(edges | {least, 1})) | st.integers(least, 20)


def stored(data, X):
    dtype, layout = (data.draw(st.sampled_from(each)) for each in (["f4", "f8"], list(LAYOUTS)))
    return LAYOUTS[layout](X.astype(dtype))


def written_by(kernel, shape, dtype, *arguments):
    """Return the array that a kernel takes last, having checked that it wrote nothing around it."""
    whole = np.full(np.prod(shape) + 128, UNTOUCHED, dtype)
    kernel(*arguments, out := whole[64:-64].reshape(shape))
    assert_array_equal([whole[:64], whole[-64:]], UNTOUCHED)
    return out


def layer_and_rows(data, rng, name, activations, n_rows):
    """Return a packed layer, some rows, and its features of them in a given type.

    Every number is a short binary fraction, so the neurons' inputs are exact in float32.
    """
    panel = PANELS[name]
    names = data.draw(st.lists(st.sampled_from(activations), min_size=1, max_size=3))
    counts = [data.draw(around(panel // 2, panel, 8 * panel, least=1)) for _ in names]
    n_columns = data.draw(around(panel // 4, panel // 2))
    X, offset = (rng.integers(-4, 5, shape) / 2 for shape in ((n_rows, n_columns), n_columns))
    factor = rng.choice([0, 0.5, 1], n_columns)
    weights = rng.integers(-8, 9, (sum(counts), n_columns + 2)) / 16
    weights[:, -1] /= 16
    z = (X - offset) * factor
    inputs = z @ weights[:, :-2].T + weights[:, -2] + np.outer((z**2).sum(axis=1), weights[:, -1])

    def features(dtype):
        parts = np.split(inputs.astype(dtype), np.cumsum(counts)[:-1], axis=1)
        return np.hstack([FORMULAS[each](x) for each, x in zip(names, parts, strict=True)])

    layer = Layer(Scaler(offset, factor), weights, tuple(names), tuple(counts))
    return native_backend(name).packed(layer), stored(data, X), features


@seeded
@given(data=st.data(), rng=generators, n_rows=around(6, 8, 48))
def test_features_follow_their_formulas(name, data, rng, n_rows):
    packed, X, features = layer_and_rows(data, rng, name, ACTIVATIONS, n_rows)
    H = features("f8")
    found = written_by(kernels.features, H.shape, "f4", name, packed.arrays, X)
    assert_allclose(found, H, rtol=1e-6, atol=2e-6)


@seeded
@given(data=st.data(), rng=generators, n_rows=around(6, 8, 48), n_outputs=st.integers(0, 5))
def test_outputs_are_the_features_times_the_weights(name, data, rng, n_rows, n_outputs):
    packed, X, features = layer_and_rows(data, rng, name, ACTIVATIONS, n_rows)
    H = features("f8")
    coef = rng.normal(size=(H.shape[1], n_outputs)).astype("f4")
    arguments = name, packed.arrays, X, packed.spread(coef.T)
    found = written_by(kernels.outputs, (n_rows, n_outputs), "f4", *arguments)
    assert (abs(found - H @ coef) <= 2e-6 * (1 + abs(H)) @ abs(coef)).all()


@seeded
@given(data=st.data(), rng=generators, n_flushes=st.integers(0, 2))
def test_the_gram_matrix_is_the_exact_product_of_the_rows_that_fit(name, data, rng, n_flushes):
    n_rows = max(1, DEPTHS[name] * n_flushes + data.draw(around(6, 48, 64)))
    packed, X, features = layer_and_rows(data, rng, name, list(EXACT), n_rows)
    H, panel = features("f4"), PANELS[name]
    tail = rng.uniform(-2047, 2047, (n_rows, data.draw(around(panel // 2)))).astype("f4")
    centre, roots = rng.random(H.shape[1], "f4"), rng.choice(np.float32([0, 0.25, 1, 1]), n_rows)
    # Powers of two scale exactly. They are such that some rows overflow, but not all.
    largest = max(np.median(abs(H - centre).max(axis=1)), 1)
    scale = np.float32(2 ** (np.floor(np.log2(2047 / largest)) - rng.integers(2, size=len(centre))))
    scaled = (H - centre) * scale * roots[:, None]
    fits = (roots > 0) & (abs(scaled) <= 2047.5).all(axis=1)
    nearest = np.rint(weighted := tail * roots[:, None])
    parts = np.dstack([nearest, np.rint((weighted - nearest) * 4094)]).reshape(n_rows, -1)
    lanes = np.append(packed.lanes, packed.n_lanes + np.arange(parts.shape[1]))
    n_panels = lanes[-1] // panel + 1
    whole = np.zeros((fits.sum(), n_panels * panel))  # float64 holds every such sum exactly
    whole[:, lanes] = np.hstack([np.rint(scaled).clip(-2047, 2047), parts])[fits]
    blocks = (whole.T @ whole).reshape(n_panels, panel, n_panels, panel).transpose(0, 2, 1, 3)
    expected = blocks[np.tril_indices(n_panels)].astype("i8")

    arguments = name, packed.arrays, X, packed.spread(centre), packed.spread(scale), tail, roots
    tiles = written_by(kernels.add_gram, expected.shape, "i8", *arguments)
    assert_array_equal(tiles - UNTOUCHED, expected)
    assert_array_equal(roots > 0, fits)


def kernel_of(kind, exponents):
    exponents = np.minimum(exponents, 80)
    return np.exp(-exponents) * (1 + exponents * (kind == "matern"))


@seeded
@given(
    data=st.data(),
    rng=generators,
    kind=st.sampled_from(KERNELS),
    rate=st.sampled_from([0.1, 0, 30]),  # 0 asks for the distances
    dtype=st.sampled_from(["f8", "f4"]),
)
def test_a_kernel_follows_its_formula(name, data, rng, kind, rate, dtype):
    n_rows, n_centres = data.draw(around(4)), data.draw(around(PANELS[name] // 2, 512))
    n_columns = data.draw(around(32))  # from 32 on, fewer than 512 centres fit in the cache
    rows, centres = (stored(data, rng.normal(size=(n, n_columns))) for n in (n_rows, n_centres))
    differences = rows.astype(float)[:, None] - centres
    squares = np.square(differences).sum(axis=2)
    distances = {"rbf": squares, "laplacian": abs(differences).sum(axis=2)}.get(kind, squares**0.5)
    arguments = name, KERNELS.index(kind), rate, rows, centres
    found = written_by(kernels.kernel, distances.shape, dtype, *arguments)
    expected = kernel_of(kind, rate * distances) if rate else distances
    assert_allclose(found, expected, rtol=1e-12 if dtype == "f8" else 1e-7)


@seeded
@given(data=st.data(), rng=generators, kind=st.sampled_from(KERNELS), power=st.integers(-3, 6))
def test_a_kernel_of_known_distances_follows_its_formula(name, data, rng, kind, power):
    distances = rng.exponential(size=data.draw(around(PANELS[name] // 2, 100))).astype("f4")
    arguments = name, KERNELS.index(kind), 2.0**power, distances
    found = written_by(kernels.of_distances, distances.shape, "f4", *arguments)
    assert_allclose(found, kernel_of(kind, 2.0**power * distances.astype(float)), rtol=1e-5)


def grids_and_neurons(data, rng, n_rows):
    """Return rows from the middle of a table on random grids, and each grid's dense neurons."""
    side = st.tuples(st.integers(1, 4), st.just(1)) | st.tuples(st.integers(2, 4), st.just(2))
    axes = [(k, *each) for k, each in enumerate(data.draw(st.lists(side, min_size=2, max_size=4)))]
    pairs = st.tuples(st.sampled_from([*axes, NO_SIDE]), st.sampled_from(axes))
    sides = [
        sorted(pair, key=lambda each: each[2])  # no grid is wider down than across
        for pair in data.draw(st.lists(pairs, min_size=1, max_size=5))
    ]
    start = data.draw(st.integers(0, 3))
    stop, shares = start + n_rows, rng.uniform(-0.2, 1.2, (len(axes), start + n_rows + 2))
    reach = [[(size - 1) * SHARE_UNIT if width == 2 else size + 1] for _, size, width in axes]
    positions = (shares.clip(0, 1) * reach).astype(np.uint32)

    def hats(axis, size, width):
        at = positions[axis, start:stop, None] / (SHARE_UNIT if width == 2 else 1)
        return np.maximum(1 - abs(np.minimum(at, size - 1) - np.arange(size)), 0)

    blocks = [np.einsum("ij,ik->ijk", hats(*down), hats(*across)) for down, across in sides]
    grids = positions, np.array(sides, np.int32), start, stop
    return grids, [each.reshape(n_rows, -1) for each in blocks]


@seeded
@given(data=st.data(), rng=generators, depth=around(2, 4, least=1))
def test_values_pass_between_rows_and_nodes_as_through_the_dense_neurons(name, data, rng, depth):
    n_rows = data.draw(around(8192 // depth + 1, least=1))
    grids, blocks = grids_and_neurons(data, rng, n_rows)
    H = np.hstack(blocks)
    at_rows, at_nodes = (rng.normal(size=(size, depth)) for size in H.shape)
    outputs = written_by(kernels.grid_outputs, at_rows.shape, "f8", name, grids, at_nodes)
    assert_allclose(outputs - UNTOUCHED, H @ at_nodes, rtol=0, atol=1e-12)
    sums = written_by(
        lambda out: kernels.grid_sums(name, grids, out, at_rows), at_nodes.shape, "f8"
    )
    assert_allclose(sums - UNTOUCHED, H.T @ at_rows, rtol=0, atol=1e-9)


@seeded
@given(data=st.data(), rng=generators, n_rows=around(8000, least=1), parts=st.integers(1, 3))
def test_each_part_adds_only_its_own_lines_of_a_grids_gram_matrix(name, data, rng, n_rows, parts):
    grids, blocks = grids_and_neurons(data, rng, n_rows)
    roots, sizes = rng.random(n_rows), [each.shape[1] for each in blocks]
    H, owners = np.hstack(blocks) * roots[:, None], np.repeat(np.arange(len(sizes)), sizes)
    gram = np.tril(H.T @ H)
    for part in range(parts):
        found = written_by(kernels.grid_gram, gram.shape, "f8", name, grids, roots, part, parts)
        own = owners % parts == part
        assert_allclose(np.tril(found - UNTOUCHED)[own], gram[own], rtol=1e-11, atol=1e-10)
        assert_array_equal(found[~own], UNTOUCHED)
