import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from sklearn.datasets import make_moons
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import SVC, LinearSVC

from elmwood._models.variants.sparse import SparseELMClassifier


def test_it_equals_the_dual_solved_by_scipy(wave, rng):
    X, signs, weights = wave[0][:50], np.sign(wave[1][:50]), rng.uniform(0.5, 2, 50)
    matrix = (rbf_kernel(X, gamma=0.2) + 1) * np.outer(signs, signs)
    sizes = minimize(
        lambda a: (a @ matrix @ a / 2 - a.sum(), matrix @ a - 1),
        np.zeros(50),
        jac=True,
        bounds=[(0, each / 0.25) for each in weights],
        method="SLSQP",
        options={"ftol": 1e-14, "maxiter": 1000},
    ).x
    model = SparseELMClassifier(gamma=0.2, alpha=0.25, scaling=None).fit(X, signs, weights)
    assert_array_equal(model.support_, np.flatnonzero(sizes > 1e-8))
    assert_allclose(model.coef_[0], (signs * sizes)[model.support_], atol=1e-4)
    assert_allclose(model.decision_function(X), signs * (matrix @ sizes), atol=1e-5)


def test_a_linear_kernel_equals_liblinear_class_by_class(blobs):
    X, y = blobs
    model = SparseELMClassifier("linear", alpha=2, scaling=None).fit(X, y)
    svm = LinearSVC(loss="hinge", C=0.5, tol=1e-9, max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(model.decision_function(X), svm.decision_function(X), atol=1e-5)


def test_a_precomputed_kernel_with_copies_gives_the_same_model(blobs):
    X, y = (np.concatenate([each[:5], each]) for each in blobs)
    named = SparseELMClassifier(gamma=0.1, scaling=None).fit(X, y)
    matrix = rbf_kernel(X, gamma=0.1)
    given = SparseELMClassifier("precomputed").fit(matrix, y)
    assert_array_equal(given.support_, named.support_)
    assert_allclose(given.predict_proba(matrix), named.predict_proba(X), atol=1e-6)


def test_many_rows_match_svc_without_their_kernel_matrix():
    X, y = make_moons(9000, noise=0.2, random_state=0)
    tracemalloc.start()
    try:
        model = SparseELMClassifier(gamma=1, alpha=1, scaling=None).fit(X[:6000], y[:6000])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    svc = SVC(gamma=1).fit(X[:6000], y[:6000])
    assert peak < 8 * 6000**2 / 5
    assert len(model.support_) < 1.05 * len(svc.support_) < 900
    assert np.mean(model.predict(X[6000:]) == svc.predict(X[6000:])) > 0.998


def test_probabilities_are_not_fooled_by_a_perfect_training_fit(rng):
    X, y = rng.normal(size=(600, 10)), rng.integers(2, size=600)
    model = SparseELMClassifier(gamma=0.2, alpha=0.01).fit(X[:300], y[:300])
    assert model.score(X[:300], y[:300]) == 1
    assert log_loss(y[300:], model.predict_proba(X[300:])) < 1.03 * np.log(2)


def test_too_few_working_sets_warn():
    X, y = make_moons(1000, noise=0.3, random_state=0)
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        SparseELMClassifier(gamma=1, alpha=1, max_iter=1).fit(X, y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"alpha": 0}, "alpha must be above 0"),
        ({"kernel": "precomputed"}, "square"),
        ({"kernel": "sigmoid", "gamma": 5, "alpha": 0.01}, "not positive semi-definite"),
        ({"kernel": "additive_chi2"}, "not positive semi-definite"),
    ],
)
def test_what_cannot_be_solved_is_named(blobs, parameters, message):
    with pytest.raises(ValueError, match=message):
        SparseELMClassifier(**parameters).fit(abs(blobs[0]), blobs[1])
