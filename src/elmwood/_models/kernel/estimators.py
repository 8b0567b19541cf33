"""The exact kernel extreme learning machine."""

from typing import Any

from sklearn.utils import Tags

from elmwood._core.base import RidgeClassifier, RidgeEstimator, RidgeRegressor
from elmwood._core.docs import with_shared_docs
from elmwood._core.features.kernels import KernelMap
from elmwood._core.problem import Fit, Problem
from elmwood._models.kernel.solve import KernelRecipe


class KernelEstimator(RidgeEstimator):
    """A ridge estimator on the kernel between a row and every distinct training row."""

    @property
    def gamma_(self) -> float:
        """The inverse width that was used."""
        features = self._solution().model.features
        if isinstance(features, KernelMap) and features.kernel.has_width:
            return features.kernel.gamma
        raise AttributeError("This model has no kernel with a width, and so no gamma_.")

    def _recipe(self) -> KernelRecipe:
        return KernelRecipe.check(self.kernel, self.gamma, self.scaling, self.degree, self.coef0)

    def _solve(self, problem: Problem) -> Fit:
        return self._recipe().fit(problem)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        return tags


@with_shared_docs
class KernelELMClassifier(RidgeClassifier, KernelEstimator):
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

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float | str = "auto",
        degree: float = 3,
        coef0: float = 1,
        scaling: str | None = "auto",
        alpha: Any = "auto",
        fit_intercept: bool = True,
        class_weight: Any = None,
        encoding: str = "one_hot",
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scaling = scaling
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.encoding = encoding
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose


@with_shared_docs
class KernelELMRegressor(RidgeRegressor, KernelEstimator):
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

    def __init__(
        self,
        kernel: Any = "rbf",
        *,
        gamma: float | str = "auto",
        degree: float = 3,
        coef0: float = 1,
        scaling: str | None = "auto",
        alpha: Any = "auto",
        fit_intercept: bool = True,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.kernel = kernel
        self.gamma = gamma
        self.degree = degree
        self.coef0 = coef0
        self.scaling = scaling
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
