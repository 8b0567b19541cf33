"""The compiled kernels, against NumPy in float64 or in exact integers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from elmwood._core.features.hadamard import hadamard_weights
from elmwood._core.features.kernels import Kernel
from elmwood._core.features.layer import Layer
from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.ridge import Readout
from elmwood._native import ACTIVATIONS, KERNELS, PANELS, instruction_set, kernels

FORMULAS = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "square": np.square,
    "fourier": np.cos,
    "step": lambda x: x > 0,
    "gaussian": lambda x: np.exp(np.minimum(x, 0)),
    "multiquadric": lambda x: np.sqrt(np.maximum(x, 0)),
    "linear": lambda x: x,
}
SHAPES = [(1, 1, 1), (1, 3, 17), (513, 5, 1), (513, 2, 17), (1000, 130, 300)]


def layer_of(rng, n_columns, counts, gain=1):
    weights = gain * rng.normal(size=(sum(counts.values()), n_columns + 2)) / np.sqrt(n_columns)
    weights[:, -1] /= n_columns
    scaler = Scaler(rng.normal(size=n_columns), rng.uniform(0.5, 1, n_columns))
    return Layer(scaler, weights, tuple(counts), tuple(counts.values()))


def inputs_of(layer, X):
    z = (X - layer.scaler.offset) * layer.scaler.factor
    return np.column_stack([z, np.ones(len(z)), np.square(z).sum(axis=1)]) @ layer.weights.T


def features_of(native, layer, X):
    return native.features(layer, "float32")(X, np.empty((len(X), layer.n_features), "f4"))


def integer_sums(native, layer, X, scale, tail, roots):
    """Return the lower triangle of the kernels' Gram matrix, without the tail's remainders."""
    packed, panel = native.packed(layer), native.panel
    lanes = np.append(packed.lanes, packed.n_lanes + 2 * np.arange(tail.shape[1]))
    n_panels = lanes[-1] // panel + 1
    tiles = np.zeros((n_panels * (n_panels + 1) // 2, panel, panel), np.int64)
    centre, scale = (packed.spread(np.full(layer.n_features, each)) for each in (0, scale))
    kernels.add_gram(native.name, packed.arrays, X, centre, scale, tail, roots, tiles)
    whole = np.zeros((n_panels, n_panels, panel, panel), np.int64)
    whole[np.tril_indices(n_panels)] = tiles
    return np.tril(whole.transpose(0, 2, 1, 3).reshape(n_panels * panel, -1)[np.ix_(lanes, lanes)])


def test_the_backend_that_was_asked_for_is_there():
    assert instruction_set() in (None, *PANELS)  # it raises if "native" did not build


@pytest.mark.parametrize(("n_rows", "n_columns", "size"), SHAPES)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_features_and_outputs_have_the_accuracy_of_float32(
    native, rng, activation, n_rows, n_columns, size
):
    layer = layer_of(rng, n_columns, {activation: size})
    X = rng.normal(size=(n_rows, n_columns))
    inputs, H = inputs_of(layer, X), features_of(native, layer, X)
    near = np.array([FORMULAS[activation](inputs + each) for each in (-5e-6, 0, 5e-6)], float)
    assert ((near.min(axis=0) - 1e-6 <= H) & (near.max(axis=0) + 1e-6 >= H)).all()
    for n_outputs in (3, 60):  # so many are left to BLAS
        readout = Readout(rng.normal(size=(size, n_outputs)), np.zeros(n_outputs))
        coef = readout.in_precision("float32")[0].astype(float)
        outputs = native.outputs(layer, readout, "float32")(X)
        assert (abs(outputs - H @ coef) <= 1e-6 * (abs(H) @ abs(coef))).all()


@pytest.mark.parametrize(("n_rows", "n_columns", "size"), SHAPES)
@pytest.mark.parametrize("names", [*zip(ACTIVATIONS), ("tanh", "relu", "gaussian")], ids="+".join)
def test_the_sums_equal_numpys_product_of_the_same_integers(
    native, rng, names, n_rows, n_columns, size
):
    layer = layer_of(rng, n_columns, dict.fromkeys(names, -(-size // len(names))))
    X, tail = rng.normal(size=(n_rows, n_columns)), rng.integers(-2047, 2048, (n_rows, 19))
    roots = rng.choice(np.float32([0, 0.25, 1, 1]), n_rows)
    scaled = features_of(native, layer, X) * roots[:, None] * 512  # powers of two are exact
    fits = (roots > 0) & (abs(scaled) <= 2047.5).all(axis=1)
    whole = np.rint(np.hstack([scaled, tail * roots[:, None]])).astype(np.int64)[fits]
    sums = integer_sums(native, layer, X, 512, tail.astype("f4"), roots)
    assert_array_equal(sums, np.tril(whole.T @ whole))
    assert_array_equal(roots > 0, fits)


def test_every_whole_number_is_multiplied_exactly_in_panels_that_outgrow_the_cache(native, rng):
    layer, n_rows = layer_of(rng, 1, {"step": 1}), 1025
    tail = rng.permutation(np.arange(n_rows * 700) % 4095 - 2047).reshape(n_rows, -1)
    ones = np.ones((n_rows, 1), "f4")
    sums = integer_sums(native, layer, ones, 0, tail.astype("f4"), ones.ravel().copy())
    exact = tail.T.astype(float) @ tail  # float64 holds every such sum
    assert_array_equal(sums[1:, 1:], np.tril(exact))


@pytest.mark.parametrize("scale", [2047, 1e30, np.inf])
def test_no_sum_overflows_when_every_activation_is_at_its_limit(native, rng, scale):
    layer, n_rows = layer_of(rng, 1, {"tanh": 17}), 5000
    layer.weights[:] = np.outer(signs := rng.choice([-1, 1], 17), [0, 1e3, 0])
    ones = np.ones((n_rows, 1), "f4")
    sums = integer_sums(native, layer, ones, scale, 2047 * ones, ones.ravel().copy())
    signs = np.append(signs, 1)
    assert_array_equal(sums, np.tril(np.outer(signs, signs) * n_rows * 2047**2))


@pytest.mark.parametrize("beyond", [2047.5, -1e9, np.inf, np.nan])
def test_a_row_whose_tail_is_beyond_the_limit_is_left_out(native, rng, beyond):
    tail, roots = np.float32([[3], [beyond], [4]]), np.ones(3, "f4")
    sums = integer_sums(native, layer_of(rng, 1, {"step": 1}), np.ones((3, 1)), 0, tail, roots)
    assert (sums[1, 1], roots.tolist()) == (25, [1, 0, 1])


@pytest.mark.parametrize(("n_columns", "size"), [(33, 1), (64, 64), (65, 300), (784, 1100)])
def test_hadamard_weights_are_multiplied_by_transforms_as_they_would_be_whole(
    native, rng, n_columns, size
):
    layer = layer_of(rng, n_columns, {"tanh": size, "relu": 5, "linear": size})
    for own, gain in ((slice(size), 1), (slice(-size, None), 0.3)):
        layer.weights[own, :-2] = gain * hadamard_weights(size, n_columns, rng)
        layer.weights[own, -1] = 0
    X, places = rng.normal(size=(101, n_columns)), native.packed(layer).arrays[2][:, 3]
    assert (places < 0).sum() == 1  # only the relu neurons' panel is dense
    expected = layer.fill(X, np.empty((101, layer.n_features)))
    assert_allclose(features_of(native, layer, X), expected, atol=1e-5)


def test_hadamard_weights_that_were_changed_are_multiplied_whole(native, rng):
    layer, X = layer_of(rng, 40, {"linear": 100}), rng.normal(size=(9, 40))
    layer.weights[:, :-2], layer.weights[:, -1] = hadamard_weights(100, 40, rng), 0
    layer.weights[70, 3] += 1e-3
    assert_allclose(features_of(native, layer, X), inputs_of(layer, X), atol=1e-5)


def laid_out(X, layout, folder):
    if layout == "mapped":
        np.save(folder / "rows.npy", X)
        return np.load(folder / "rows.npy", mmap_mode="r")
    if layout == "unaligned":
        return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    return {
        "by column": np.asfortranarray(X),
        "strided": np.repeat(np.repeat(X, 2, axis=0), 3, axis=1)[::2, ::3],
        "backwards": X[::-1, ::-1].copy()[::-1, ::-1],
        "read-only": np.broadcast_to(X, X.shape),
        "big-endian": X.astype(X.dtype.newbyteorder(">")),
    }[layout]


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "f2"])
@pytest.mark.parametrize(
    "layout",
    ["by column", "strided", "backwards", "read-only", "mapped", "unaligned", "big-endian"],
)
def test_the_layout_of_the_rows_changes_nothing(native, rng, tmp_path, layout, dtype):
    layer, X = layer_of(rng, 5, {"tanh": 17}), (3 * rng.normal(size=(513, 5))).astype(dtype)
    other = laid_out(X, layout, tmp_path)
    assert_array_equal(features_of(native, layer, other), features_of(native, layer, X))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_rows_too_far_out_for_the_kernels_are_left_to_numpy(native, rng, activation):
    layer, X = layer_of(rng, 3, {activation: 17}), rng.normal(size=(50, 3))
    X[7], X[49] = 1e12, -1e300
    with np.errstate(all="ignore"):
        expected = layer.fill(X[[7, 49]], np.empty((2, 17), "f4"))
        assert_array_equal(features_of(native, layer, X)[[7, 49]], expected)


@pytest.mark.parametrize(("n_rows", "n_columns", "size"), [*SHAPES[:4], (9, 60, 1100)])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_match_their_formulas(native, rng, name, n_rows, n_columns, size):
    rows, centres = rng.normal(size=(n_rows, n_columns)), rng.normal(size=(size, n_columns))
    kernel, l2 = Kernel(name, 0.1), cdist(rows, centres)
    sizes = {"rbf": l2**2, "laplacian": cdist(rows, centres, "cityblock")}.get(name, l2)
    exponents = kernel.rate * sizes
    expected = np.exp(-exponents) * (1 + exponents * (name == "matern"))
    for dtype, tolerance in (("f8", 1e-13), ("f4", 1e-7)):
        out = np.empty((n_rows, size), dtype)
        assert_allclose(native.kernel(kernel, rows, centres, out), expected, rtol=tolerance)
    both = np.vstack([rows, centres])
    distances = native.distances(name, both, np.empty((len(both),) * 2))
    assert_allclose(distances[:n_rows, n_rows:], sizes, rtol=1e-14)
    assert not distances.diagonal().any()


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_of_infinitely_distant_rows_is_next_to_nothing(native, name):
    rows = np.array([[1e300, -1e300], [-1e300, 1e300]])
    assert_allclose(
        native.kernel(Kernel(name), rows, rows, np.empty((2, 2))), np.eye(2), atol=1e-30
    )


def test_an_argument_of_the_wrong_size_or_type_never_reaches_a_kernel(native, rng):
    packed, X = native.packed(layer_of(rng, 3, {"tanh": 2})), rng.normal(size=(5, 3))
    lanes, panel = np.ones(packed.n_lanes, "f4"), native.panel
    rest = [X, lanes, lanes, np.ones((5, 1), "f4"), np.ones(5, "f4"), np.zeros(3 * panel**2, "i8")]
    good = [*packed.arrays, *rest]
    kernels.add_gram(native.name, tuple(good[:5]), *good[5:])
    for k, array in enumerate(good):
        for wrong in (array[:-1].copy(), array.astype("u1"), array.astype(complex)):
            arguments = [*good[:k], wrong, *good[k + 1 :]]
            with pytest.raises(ValueError, match="was given the wrong"):
                kernels.add_gram(native.name, tuple(arguments[:5]), *arguments[5:])
    for out in (np.empty((5, 1), "f4"), np.empty((4, 2), "f4"), np.empty((2, 5), "f4").T):
        with pytest.raises(ValueError, match="was given the wrong"):
            kernels.features(native.name, packed.arrays, X, out)
    for centres, out in ((X[:, :2], np.empty((5, 5))), (X, np.empty((5, 4)))):
        with pytest.raises(ValueError, match="was given the wrong"):
            kernels.kernel(native.name, 0, 1, X, centres, out)
