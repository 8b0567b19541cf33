"""The extreme learning machine that finds its own size."""

from dataclasses import KW_ONLY, replace
from typing import Any

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.targets import Classifier, Regressor
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.variants.base import LayerVariant
from elmwood._models.variants.growth import grow
from elmwood._utils.options import check_count, check_number, fixed_seed, make_rng


@estimator
class GrowingEstimator(LayerVariant):
    """A ridge estimator on a layer that doubles until that stops helping."""

    max_neurons: int = 4000
    _: KW_ONLY
    tol: float = 0.005
    fit_intercept: bool = True
    precision: str = "auto"

    def _solve(self, problem: Problem) -> Fit:
        spec = LayerSpec.check(
            None, self.activation, self.init, self.scaling, self.width, self.store_rows
        )
        if spec.given:
            raise ValueError("A growing layer draws its own neurons, so init must be a word.")
        most = check_count("max_neurons", self.max_neurons, minimum=len(spec.activations))
        tol = check_number("tol", self.tol, at_least=0, at_most=0.5)
        seed = fixed_seed(self.random_state)

        def draw(size: int) -> Layer:
            return replace(spec, n_neurons=size).draw(problem.X, problem.weights, make_rng(seed))

        fit, self.sizes_, self.size_errors_ = grow(draw, problem, most, tol, seed)
        return fit


@estimator
class GrowingELMClassifier(GrowingEstimator, Classifier):
    """An ELM classifier that doubles its layer until more neurons stop helping.

    The result is the `ELMClassifier` of `n_neurons_` neurons and the same integer `random_state`.

    Parameters
    ----------
    max_neurons : int, default=4000
        The largest layer to try. Growth also ends just short of the number of distinct rows.
    tol : float, default=0.005
        Growth stops once a doubling lowers the leave-one-out RMSE by less than this share.
        With ``alpha="auto"``, it goes on while the model does no better than a constant.
    {activation, init, scaling, width, alpha, fit_intercept, precision}
    {store_rows, class_weight, encoding, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The size kept: the last tried, unless it was worse by more than `tol`.
    sizes_ : ndarray of shape (n_sizes,)
        The sizes tried.
    size_errors_ : ndarray of shape (n_sizes,)
        The leave-one-out mean squared error of each, at its best penalty.
    {classes_, hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from elmwood import GrowingELMClassifier
    >>> X, y = make_moons(3000, noise=0.3, random_state=0)
    >>> model = GrowingELMClassifier(random_state=0).fit(X[:2000], y[:2000])
    >>> model.n_neurons_ < 300, model.score(X[2000:], y[2000:]) > 0.89
    (True, True)
    """

    _: KW_ONLY
    class_weight: Any = None
    encoding: str = "one_hot"


@estimator
class GrowingELMRegressor(GrowingEstimator, Regressor):
    """An ELM regressor that doubles its layer until more neurons stop helping.

    The result is the `ELMRegressor` of `n_neurons_` neurons and the same integer `random_state`.

    Parameters
    ----------
    max_neurons : int, default=4000
        The largest layer to try. Growth also ends just short of the number of distinct rows.
    tol : float, default=0.005
        Growth stops once a doubling lowers the leave-one-out RMSE by less than this share.
        With ``alpha="auto"``, it goes on while the model does no better than a constant.
    {activation, init, scaling, width, alpha, fit_intercept, precision}
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The size kept: the last tried, unless it was worse by more than `tol`.
    sizes_ : ndarray of shape (n_sizes,)
        The sizes tried.
    size_errors_ : ndarray of shape (n_sizes,)
        The leave-one-out mean squared error of each, at its best penalty.
    {hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import GrowingELMRegressor
    >>> X, y = make_friedman1(3000, n_features=5, noise=1, random_state=0)
    >>> model = GrowingELMRegressor(random_state=0).fit(X[:2500], y[:2500])
    >>> model.n_neurons_ < 1000, model.score(X[2500:], y[2500:]) > 0.93
    (True, True)
    """
