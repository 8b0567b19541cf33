import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from elmwood import ELMRegressor, HiddenLayer

RIDGE_FUNCTIONS = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda u: np.maximum(u, 0),
    "square": np.square,
    "step": lambda u: u > 0,
}
ACTIVATIONS = [*RIDGE_FUNCTIONS, "fourier", "gaussian", "multiquadric"]


def hidden(X, n_neurons=30, **options):
    return HiddenLayer(n_neurons, random_state=0, **options).fit_transform(X)


@pytest.mark.parametrize("name", RIDGE_FUNCTIONS)
def test_activations_match_their_formulas(wave, name):
    X = 300 * wave[0] ** 3  # far into the tails
    inputs = hidden(X, activation=lambda u: u, scaling=None)
    assert_allclose(
        hidden(X, activation=name, scaling=None), RIDGE_FUNCTIONS[name](inputs), atol=1e-14
    )


@pytest.mark.parametrize("asked", [{"store_rows": True}, {"init": "data"}])
def test_radial_neurons_are_centred_on_rows_if_asked(wave, asked):
    X = wave[0]
    H = hidden(X, scaling=None, **asked)
    squared = cdist(X, X[H.argmax(axis=0)], "sqeuclidean")
    widths = -np.log(H).sum(axis=0) / squared.sum(axis=0)
    assert_allclose(H, np.exp(-widths * squared), atol=1e-12)
    M = hidden(X, scaling=None, activation="multiquadric", **asked)
    assert_allclose(M, np.sqrt(squared + M.min(axis=0) ** 2), atol=1e-12)
    assert_allclose(hidden(X, scaling=None, width=2, **asked), H**0.25)


def test_fourier_neurons_approach_the_gaussian_kernel(wave):
    X = wave[0][:20]
    H = hidden(X, 40_000, activation="fourier", scaling=None)
    assert_allclose(2 * H @ H.T / 40_000, rbf_kernel(X, gamma=1 / 8), atol=0.03)


def test_uniform_init_draws_every_parameter_from_the_unit_interval():
    corners = np.vstack([np.zeros(3), np.eye(3)])
    H = hidden(corners, 5000, activation=lambda u: u, init="uniform", scaling=None)
    parameters = np.vstack([H[0], H[1:] - H[0]])
    assert_allclose(np.quantile(parameters, [0, 0.5, 1], axis=1).T, [[0, 0.5, 1]] * 4, atol=0.03)


def test_data_init_puts_each_bend_among_the_rows(wave):
    H = hidden(wave[0] + 100, 500, activation="step", init="data", scaling=None)
    assert (np.ptp(H, axis=0) == 1).all()


@pytest.mark.parametrize(
    ("scaling", "scaler"), [("standard", StandardScaler), ("minmax", MinMaxScaler)]
)
def test_scalings_match_scikit_learn(wave, scaling, scaler):
    X = wave[0] * [1, 10, 100, 1000] + 7
    expected = hidden(scaler().fit_transform(X), activation="tanh", scaling=None)
    assert_allclose(hidden(X, activation="tanh", scaling=scaling), expected, atol=1e-12)


def test_pixels_get_one_common_scale_and_tables_do_not(rng):
    pixels = rng.integers(0, 256, (100, 64)) * (rng.random((100, 64)) < np.linspace(0.1, 1, 64))
    centred = (pixels - pixels.mean(axis=0)) / np.sqrt(pixels.var(axis=0).mean())
    assert_allclose(hidden(pixels), hidden(centred, scaling=None), atol=1e-12)
    table = pixels * np.logspace(0, 3, 64)
    assert_allclose(hidden(table), hidden(table, scaling="standard"))


def test_one_wild_row_does_not_squash_the_others(wave):
    X, y = wave
    model = ELMRegressor(random_state=0).fit(
        np.vstack([X[:90], [1e12, 0, 0, 0]]), np.append(y[:90], 0)
    )
    assert model.score(X[90:], y[90:]) > 0.8


def test_a_mixture_splits_the_neurons(wave):
    H = hidden(wave[0], 31, activation=("step", "gaussian"))
    assert np.isin(H, [0, 1]).all(axis=0).tolist() == [True] * 16 + [False] * 15


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("init", ["gaussian", "uniform", "data"])
def test_every_layer_learns_a_curve(activation, init):
    X = np.linspace(-3, 3, 200)[:, None]
    scaling = "standard" if activation in ("relu", "step") else "auto"
    model = ELMRegressor(100, activation=activation, init=init, scaling=scaling, random_state=0)
    target = np.minimum(X[:, 0], 0) ** 2
    assert model.fit(X[::2], target[::2]).score(X[1::2], target[1::2]) > 0.85


def test_the_layer_ignores_row_order_and_reads_weights_as_copies(wave, rng):
    X, counts = wave[0], rng.integers(0, 4, 120)
    weighted = HiddenLayer(random_state=0).fit(X, sample_weight=counts)
    repeated = HiddenLayer(random_state=0).fit(rng.permutation(np.repeat(X, counts, axis=0)))
    assert weighted.n_neurons_ == np.count_nonzero(counts)
    assert_allclose(weighted.transform(X), repeated.transform(X), atol=1e-12)


@pytest.mark.parametrize("activation", ["gaussian", "multiquadric", "tanh"])
def test_very_wide_sparse_rows_give_the_same_outputs_as_their_dense_form(activation):
    X = sparse.random(60, 5000, density=0.01, random_state=0, format="csr")
    layer = HiddenLayer(80, activation=activation, init="data", random_state=0).fit(X)
    assert sparse.issparse(layer._layer.weights)
    assert_allclose(layer.transform(X), layer.transform(X.toarray()), atol=1e-12)


@pytest.mark.parametrize("offset", [0, 10, 10_000])
@pytest.mark.parametrize("shape", [(9000, 40), (3000, 100)])
def test_float32_rows_lose_no_digits_to_their_offset(rng, offset, shape):
    X = (rng.normal(size=shape) + offset).astype(np.float32)
    layer = HiddenLayer(150, activation=("tanh", "gaussian"), random_state=0).fit(X)
    np.testing.assert_allclose(layer.transform(X), layer.transform(X.astype(float)), atol=1e-5)


@pytest.mark.parametrize(("n_columns", "count"), [(64, 64), (50, 128), (200, 40)])
def test_wide_rows_get_orthogonal_weights_of_the_usual_variance(rng, n_columns, count):
    layer = HiddenLayer(count, activation="relu", scaling=None, random_state=0)
    weights = layer.fit(rng.normal(size=(20, n_columns)))._function.features.weights[:, :-2]
    assert np.mean(weights**2) * n_columns == pytest.approx(1, rel=count**-0.5)
    if count % 64 == 0:  # whole blocks
        assert np.allclose(weights.T @ weights, np.eye(n_columns) * count / n_columns)


FORMULAS = {name: lambda Z, W, b, f=f: f(Z @ W + b) for name, f in RIDGE_FUNCTIONS.items()} | {
    "fourier": lambda Z, W, b: np.cos(Z @ W + b),
    "gaussian": lambda Z, W, b: np.exp(-b * cdist(Z, W.T, "sqeuclidean")),
    "multiquadric": lambda Z, W, b: np.sqrt(cdist(Z, W.T, "sqeuclidean") + b**2),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_the_weights_that_it_shows_are_those_that_it_uses_and_takes(wave, name):
    X = wave[0] * [1, 10, 100, 1000] + 5
    layer = HiddenLayer(9, activation=name, width=2, random_state=0).fit(X)
    Z, pair = (X - layer.offset_) * layer.scale_, (layer.weights_, layer.biases_)
    assert_allclose(layer.transform(X), FORMULAS[name](Z, *pair), atol=1e-9)
    copy = HiddenLayer(activation=name, init=pair, scaling=None)
    assert_allclose(copy.fit_transform(Z), layer.transform(X), atol=1e-9)


@pytest.mark.parametrize("count", [3, 10])
def test_orthogonal_weights_are_orthonormal(wave, count):
    layer = HiddenLayer(count, activation="tanh", init="orthogonal").fit(wave[0])
    assert_allclose(np.linalg.svd(layer.weights_, compute_uv=False), 1)
    assert np.linalg.norm(layer.biases_) == pytest.approx(1)


def test_an_elm_on_given_weights_is_the_published_formula(wave, rng):
    (X, y), W, b = wave, rng.uniform(-1, 1, (4, 20)), rng.uniform(size=20)
    options = {"activation": "sigmoid", "scaling": None, "alpha": 0, "fit_intercept": False}
    model, H = ELMRegressor(init=(W, b), **options).fit(X, y), expit(X @ W + b)
    assert_allclose(model.predict(X), H @ np.linalg.pinv(H) @ y, atol=1e-5)


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ((np.ones((3, 5)), np.ones(5)), r"shape \(3, 5\), but 4 columns"),
        ((np.ones((4, 5)), np.ones(4)), "pair of finite arrays"),
        ((np.full((4, 5), np.nan), np.ones(5)), "pair of finite arrays"),
        ((np.ones((4, 5)), -np.ones(5)), "must be positive"),
    ],
)
def test_weights_that_do_not_fit_are_refused(wave, pair, words):
    with pytest.raises(ValueError, match=words):
        HiddenLayer(init=pair).fit(wave[0])
