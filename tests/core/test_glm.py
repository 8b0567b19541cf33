"""The solver against explicit matrices."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor

from elmwood._core.backends.workers import Workers
from elmwood._core.glm.evidence import State, maximise_evidence, without_each_fold
from elmwood._core.glm.links import LINKS
from elmwood._core.glm.losses import LEAST_SQUARES, Family, SquaredError, Tweedie, log_loss_for
from elmwood._core.glm.newton import Objective, Posterior
from elmwood._core.glm.response import Response
from elmwood._models.additive.axes import Knots, Levels
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.neurons import INTERCEPT, main_effect, pair_effect, pair_side

FAMILIES = {
    "identity": LEAST_SQUARES,
    "poisson": Family(Tweedie(1), LINKS["log"]),
    "tweedie": Family(Tweedie(1.5), LINKS["log"]),
    "gamma": Family(Tweedie(2), LINKS["log"]),
    "gaussian with log": Family(SquaredError(), LINKS["log"]),
    "logistic": log_loss_for(1),
    "softmax": log_loss_for(3),
}
POWERS = {"gaussian with log": 0, "poisson": 1, "tweedie": 1.5, "gamma": 2}
ROWS = 600


@pytest.fixture
def layer(rng):
    """A curve, a small category, their pair, and a category too large for the Gram matrix."""
    X = np.column_stack([rng.normal(size=ROWS), *rng.integers([[4], [200]], size=(2, ROWS))])
    axes = [Knots.at_quantiles(0, X[:, 0], 6), Levels(1, 4), Levels(2, 200)]
    shares = [np.full(axis.size, 1 / axis.size) for axis in axes]
    pair = pair_effect((axes[1], axes[0]), *(pair_side(axes[k], shares[k]) for k in (1, 0)), (0, 0))
    return AdditiveLayer([INTERCEPT, *map(main_effect, axes, shares), pair], X, Workers())


def posterior_and_features(layer, weights):
    variances = np.ones(layer.spectra.shape[0]) @ layer.spectra
    posterior = Posterior.of(layer, variances, *layer.gram(weights), 1.0)
    H = (layer.grids.matrix(slice(None)) @ layer.basis).toarray()
    return posterior, H * posterior.deviations


@pytest.mark.parametrize("name", FAMILIES)
def test_newton_steps_reach_scikit_learns_solution(rng, layer, name):
    weights, y = rng.uniform(0.5, 2, ROWS), rng.integers(2 if name == "logistic" else 3, size=ROWS)
    y = y + 1 if name in ("gamma", "gaussian with log") else y
    posterior, H = posterior_and_features(layer, weights)
    exact = {"fit_intercept": False, "tol": 1e-12}
    peer = (
        Ridge(1, **exact) if name == "identity" else LogisticRegression(solver="newton-cg", **exact)
    )
    if name in POWERS:
        peer = TweedieRegressor(power=POWERS[name], link="log", alpha=1 / weights.sum(), **exact)
        peer.set_params(solver="newton-cholesky" if POWERS[name] else "lbfgs", max_iter=5000)
    Y = (np.eye(3)[y] if name == "softmax" else y[:, None] * 1.0)[:, None]
    objective = Objective(layer, posterior, FAMILIES[name], Response(Y, weights[:, None]))
    coef = np.zeros((H.shape[1], *Y.shape[1:]))
    for _ in range(40 if name == "gaussian with log" else 10):
        coef = objective.step(coef, 1e-18, 200)[0]
    assert_allclose(coef[:, 0].T, np.atleast_2d(peer.fit(H, y, weights).coef_), atol=1e-5)


def test_freedom_is_the_diagonal_of_the_hat_matrix(rng, layer):
    dense = AdditiveLayer(layer.parts[:3], rng.integers(4, size=(ROWS, 2)) * 1.0, Workers())
    posterior, H = posterior_and_features(dense, np.ones(ROWS))
    gram = H.T @ H
    assert_allclose(
        posterior.freedom(), np.linalg.solve(gram + np.eye(len(gram)), gram).diagonal(), atol=1e-9
    )


def test_cross_fitted_scores_are_those_of_refits(rng, layer):
    weights, folds, y = np.ones(ROWS), np.arange(ROWS) % 4, 1e4 * rng.normal(size=ROWS)
    posterior, H = posterior_and_features(layer, weights)
    full = Ridge(1, fit_intercept=False).fit(H, y)
    coef, scores = (
        (posterior.deviations * full.coef_)[:, None, None],
        full.predict(H)[:, None, None],
    )
    response = Response(y[:, None, None], weights[:, None])
    state = State(LEAST_SQUARES, response, coef, None, scores, posterior=posterior)
    ((left, _, found),) = without_each_fold(layer, state, folds, weights)
    for fold, rows in enumerate(left.T):
        refit = Ridge(1, fit_intercept=False).fit(H[folds != fold], y[folds != fold])
        assert_allclose(found[rows, fold, 0], refit.predict(H[folds == fold]), atol=5)


@pytest.mark.parametrize("name", FAMILIES)
def test_the_gradient_and_the_hessian_of_many_rows_are_the_slopes_every_time(name, rng):
    family = FAMILIES[name]
    scores, step = rng.normal(size=(2, 40_000, 1, 3 if name == "softmax" else 1))
    Y = family.link.mean(rng.normal(size=scores.shape))
    here, there = (family.expand(scores + each * step, Y) for each in (0, 1e-7))
    slope = (here.losses - there.losses) / 1e-7
    assert_allclose((here.residuals * step).sum(axis=2), slope, rtol=1e-4, atol=1e-4)
    for _ in range(0 if name == "gaussian with log" else 2):  # whose Hessian is Gauss and Newton's
        slope = (here.residuals - there.residuals) / 1e-7
        assert_allclose(here.times_hessian(step), slope, rtol=1e-4, atol=1e-5)


class Partitions:
    """A design whose rows lie in several matrices. Each neuron is its own group."""

    def __init__(self, H, count):
        self.parts, self.n_rows, self.workers = np.array_split(H, count), len(H), Workers()
        self.spectra = np.eye(H.shape[1])
        self.in_gram = self.in_dense_term = np.ones(H.shape[1], bool)

    def outputs(self, coef):
        return np.concatenate([np.tensordot(part, coef, 1) for part in self.parts])

    def sums(self, values):
        pairs = zip(self.parts, np.array_split(values, len(self.parts)), strict=True)
        return sum(np.tensordot(part.T, own, 1) for part, own in pairs)

    def gram(self, weights):
        gram = self.sums(weights[:, None] * np.concatenate(self.parts))
        return gram, gram.diagonal()


@pytest.mark.parametrize("count", [1, 7])
def test_counts_with_an_offset_on_any_design_are_rates_weighted_by_exposure(rng, count):
    X, years = rng.normal(size=(20_000, 2)), rng.uniform(0.1, 3, 20_000)
    claims = rng.poisson(years * np.exp(X @ [0.5, -0.3]))
    design = Partitions(np.column_stack([np.ones(len(X)), X]), count)
    offset = np.log(years)[:, None, None]
    state = State.constant(FAMILIES["poisson"], 1.0 * claims[:, None], np.ones(len(X)), offset)
    state = maximise_evidence(design, state.widened(design, np.ones(2)), 6, rng)
    peer = TweedieRegressor(power=1, alpha=0, tol=1e-10).fit(X, claims / years, years)
    assert_allclose(state.coef.ravel(), [peer.intercept_, *peer.coef_], atol=1e-3)
    assert state.dispersion == pytest.approx(1, abs=0.05)
