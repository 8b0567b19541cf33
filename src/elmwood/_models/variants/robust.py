"""The extreme learning machine for targets with outliers."""

from dataclasses import KW_ONLY
from typing import Any

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.targets import Regressor
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.elm.hidden_layer import draw_layer
from elmwood._models.variants.base import LayerVariant
from elmwood._models.variants.reweighting import fit_robust
from elmwood._utils.options import check_count, check_number, fixed_seed


@estimator
class RobustELMRegressor(LayerVariant, Regressor):
    """An ELM regressor that grossly wrong targets do not drag.

    The loss is squared for small residuals and logarithmic for large ones, so the further out a
    target lies, the less it pulls. Up to about a fifth of the targets may be wrong. With several
    targets, a row is doubted as a whole.

    Parameters
    ----------
    {n_neurons}
    threshold : float, default=2.0
        The residual, in units of `scale_`, beyond which a row loses weight.
    max_iter : int, default=50
        The most rounds of reweighting. Each is one ridge fit.
    tol : float, default=0.01
        Rounds end once the fitted values move by less than this, in units of `scale_`, or by
        rounding alone.
    {activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    scale_ : ndarray of shape (n_targets,)
        The standard deviation of the noise, estimated so that outliers hardly affect it.
    trust_ : ndarray of shape (n_rows,)
        The share of its weight that each training row kept: near 0 for an outlier.
    n_iter_ : int
        The number of rounds.
    {hidden_layer_, alpha_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import RobustELMRegressor
    >>> X, y = make_friedman1(600, n_features=5, noise=0.5, random_state=0)
    >>> y[:40] = 999
    >>> model = RobustELMRegressor(random_state=0).fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.95
    True
    >>> int((model.trust_ < 0.01).sum())
    40
    """

    n_neurons: int | str = "auto"
    _: KW_ONLY
    threshold: float = 2.0
    max_iter: int = 50
    tol: float = 0.01
    hidden_layer: Any = None
    fit_intercept: bool = True
    precision: str = "auto"

    _resists_outliers = True

    def _solve(self, problem: Problem) -> Fit:
        threshold = check_number("threshold", self.threshold, above=0)
        max_iter = check_count("max_iter", self.max_iter)
        tol = check_number("tol", self.tol, above=0)
        layer, seed = draw_layer(self, problem), fixed_seed(self.random_state)
        fit, self.scale_, self.trust_, self.n_iter_ = fit_robust(
            layer, problem, threshold, max_iter, tol, seed
        )
        return fit
