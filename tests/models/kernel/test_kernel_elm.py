import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process.kernels import Matern
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import cross_val_score

from elmwood import KernelELMClassifier, KernelELMRegressor

PLAIN = {"scaling": None, "fit_intercept": False, "alpha": 0.1}


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "poly", "linear", "cosine", "chi2"])
def test_matches_kernel_ridge(wave, rng, kernel):
    X, y = abs(wave[0]), wave[1]
    rows, weights = rng.integers(0, 100, 100), rng.uniform(0, 2, 100)  # with copies
    ours = KernelELMRegressor(kernel, gamma=0.3, **PLAIN).fit(X[rows], y[rows], weights)
    theirs = KernelRidge(0.1, kernel=kernel, gamma=0.3).fit(X[rows], y[rows], weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8, rtol=0)


@pytest.mark.parametrize(
    ("kernel", "reference"),
    [
        ("matern", Matern(2, nu=1.5)),
        ("exponential", Matern(2, nu=0.5)),
        (lambda A, B: rbf_kernel(A, B), rbf_kernel),
        (lambda a, b: np.exp(-np.sum((a - b) ** 2) / 4), rbf_kernel),
    ],
)
def test_other_kernels_match_their_precomputed_matrices(wave, kernel, reference):
    X, y = wave
    K = reference(X, X[:60])
    expected = KernelRidge(0.1, kernel="precomputed").fit(K[:60], y[:60]).predict(K)
    named = KernelELMRegressor(kernel, gamma=0.5, **PLAIN).fit(X[:60], y[:60])
    assert_allclose(named.predict(X), expected, atol=1e-8)
    given = KernelELMRegressor("precomputed", **PLAIN).fit(K[:60], y[:60])
    assert_allclose(given.predict(K), expected, atol=1e-8)


def test_the_intercept_is_not_penalised(wave):
    X, y = wave
    K = rbf_kernel(X, gamma=0.3)
    bordered = np.block([[K + 0.1 * np.eye(120), np.ones((120, 1))], [np.ones(120), 0]])
    *coef, intercept = np.linalg.solve(bordered, np.append(y + 500, 0))
    model = KernelELMRegressor(gamma=0.3, alpha=0.1, scaling=None).fit(X, y + 500)
    assert_allclose(model.predict(X), K @ coef + intercept, atol=1e-8, rtol=0)


def test_a_precomputed_kernel_is_split_both_ways_in_cross_validation(blobs):
    X, y = blobs
    assert cross_val_score(KernelELMClassifier("precomputed"), rbf_kernel(X), y).mean() > 0.9
    with pytest.raises(ValueError, match="square"):
        KernelELMClassifier("precomputed").fit(X, y)


@pytest.mark.parametrize("scaling", ["auto", None])
def test_an_offset_in_float32_costs_no_digits(scaling):
    X = np.arange(20.0)[:, None]
    far, y = (X + 10_000).astype(np.float32), np.sin(X[:, 0])
    model = KernelELMRegressor(scaling=scaling)
    assert_allclose(model.fit(far, y).predict(far), model.fit(X, y).predict(X), atol=1e-4)


@pytest.mark.parametrize("frequency", [1, 20, 80])
def test_the_chosen_width_is_as_good_as_any_on_a_fine_grid(rng, frequency):
    X = rng.uniform(-1, 1, (400, 1))
    y = np.sin(frequency * X[:, 0]) + 0.1 * rng.normal(size=400)
    grid = [KernelELMRegressor(gamma=gamma).fit(X, y) for gamma in np.logspace(-2, 3, 16)]
    model = KernelELMRegressor().fit(X, y)
    assert model.loo_errors_.min() < 1.02 * min(each.loo_errors_.min() for each in grid)
    assert model.score(X, np.sin(frequency * X[:, 0])) > 0.99


def test_a_kernel_too_large_for_memory_is_refused(rng):
    X = rng.normal(size=(400_000, 2))
    with pytest.raises(MemoryError, match=r"400,000 rows needs about [\d,.]+ GB.*ELMRegressor"):
        KernelELMRegressor().fit(X, X[:, 0])
