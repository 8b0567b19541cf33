"""The exact kernel extreme learning machine."""

from dataclasses import KW_ONLY
from typing import Any

from sklearn.utils import Tags

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.ridge import RidgeEstimator
from elmwood._core.estimator.targets import Classifier, Regressor
from elmwood._core.features.kernels import KernelMap
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.kernel.solve import KernelSpec


def fitted_gamma(model: RidgeEstimator) -> float:
    """Return the inverse width that was used."""
    features = model._function.features
    if isinstance(features, KernelMap) and features.kernel.has_width:
        return features.kernel.gamma
    raise AttributeError("This model has no kernel with a width, and so no gamma_.")


@estimator
class KernelEstimator(RidgeEstimator):
    """A ridge estimator on the kernel between a row and every distinct training row."""

    kernel: Any = "rbf"
    _: KW_ONLY
    gamma: float | str = "auto"
    degree: float = 3
    coef0: float = 1
    scaling: str | None = "auto"
    alpha: Any = "auto"
    n_jobs: int | None = None
    verbose: bool = False

    gamma_ = property(fitted_gamma)

    def _spec(self) -> KernelSpec:
        return KernelSpec.check(self.kernel, self.gamma, self.scaling, self.degree, self.coef0)

    def _solve(self, problem: Problem) -> Fit:
        return self._spec().fit(problem)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@estimator
class KernelELMClassifier(KernelEstimator, Classifier):
    """The limit of an ELM classifier with infinitely many neurons: ``k(x, X)(K + αI)⁻¹Y``.

    Memory grows with the square of the rows and time with their cube, so it suits tables of up to
    about 20,000 rows. The model holds its training rows.

    Parameters
    ----------
    {kernel, gamma, degree, coef0, scaling, alpha, fit_intercept, class_weight, encoding}
    {device, n_jobs, verbose}

    Attributes
    ----------
    {classes_, gamma_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import KernelELMClassifier
    >>> X, y = load_wine(return_X_y=True)
    >>> KernelELMClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.95
    True
    """

    _: KW_ONLY
    fit_intercept: bool = True
    device: str | None = None
    class_weight: Any = None
    encoding: str = "one_hot"


@estimator
class KernelELMRegressor(KernelEstimator, Regressor):
    """The limit of an ELM regressor with infinitely many neurons: ``k(x, X)(K + αI)⁻¹Y``.

    With ``scaling=None`` and ``fit_intercept=False`` it is scikit-learn's `KernelRidge`. Memory
    grows with the square of the rows and time with their cube, so it suits tables of up to about
    20,000 rows. The model holds its training rows.

    Parameters
    ----------
    {kernel, gamma, degree, coef0, scaling, alpha, fit_intercept, device, n_jobs, verbose}

    Attributes
    ----------
    {gamma_, alpha_, alphas_, loo_errors_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import KernelELMRegressor
    >>> X, y = make_friedman1(500, random_state=0)
    >>> model = KernelELMRegressor(kernel="matern").fit(X[:400], y[:400])
    >>> model.score(X[400:], y[400:]) > 0.9
    True
    """

    _: KW_ONLY
    fit_intercept: bool = True
    device: str | None = None
