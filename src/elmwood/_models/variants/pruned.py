"""The extreme learning machine that keeps only its most useful neurons."""

from dataclasses import KW_ONLY
from typing import Any

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.targets import Classifier, Regressor
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.variants.base import LayerVariant
from elmwood._models.variants.pruning import prune
from elmwood._utils.options import check_count, check_number, make_rng


@estimator
class PrunedEstimator(LayerVariant):
    """A ridge estimator on the best neurons of a random layer."""

    n_neurons: int | str = "auto"
    _: KW_ONLY
    max_neurons: int | None = None
    tol: float = 0.01
    hidden_layer: Any = None
    fit_intercept: bool = True
    precision: str = "auto"

    def _solve(self, problem: Problem) -> Fit:
        most = None if self.max_neurons is None else check_count("max_neurons", self.max_neurons)
        tol = check_number("tol", self.tol, at_least=0)
        layer = self._draw_layer(problem)
        fit, self.neuron_indices_ = prune(layer, problem, most, tol, make_rng(self.random_state))
        return fit


@estimator
class PrunedELMClassifier(PrunedEstimator, Classifier):
    """An ELM classifier that draws many neurons and keeps the few that it needs.

    Neurons are ranked by how much each lowers the error that those before it leave. The model is
    smaller and predicts faster than a plain ELM of the same accuracy.

    Parameters
    ----------
    {n_neurons}
    max_neurons : int, optional
        The most of those candidates to keep.
    tol : float, default=0.01
        The share by which the estimated RMSE may exceed its least value, for fewer neurons.
    {activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {store_rows, class_weight, encoding, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The number of neurons kept.
    neuron_indices_ : ndarray of shape (n_neurons_,)
        Their positions among the candidates.
    {classes_, hidden_layer_, alpha_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from elmwood import PrunedELMClassifier
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> model = PrunedELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.n_neurons_ < 60, model.score(X[1::2], y[1::2]) > 0.93
    (True, True)
    """

    _: KW_ONLY
    class_weight: Any = None
    encoding: str = "one_hot"


@estimator
class PrunedELMRegressor(PrunedEstimator, Regressor):
    """An ELM regressor that draws many neurons and keeps the few that it needs.

    Neurons are ranked by how much each lowers the error that those before it leave. Several
    targets share one choice of neurons.

    Parameters
    ----------
    {n_neurons}
    max_neurons : int, optional
        The most of those candidates to keep.
    tol : float, default=0.01
        The share by which the estimated RMSE may exceed its least value, for fewer neurons.
    {activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The number of neurons kept.
    neuron_indices_ : ndarray of shape (n_neurons_,)
        Their positions among the candidates.
    {hidden_layer_, alpha_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import PrunedELMRegressor
    >>> X, y = make_friedman1(1000, n_features=5, random_state=0)
    >>> model = PrunedELMRegressor(max_neurons=40, random_state=0).fit(X[:800], y[:800])
    >>> model.n_neurons_, model.score(X[800:], y[800:]) > 0.95
    (40, True)
    """
