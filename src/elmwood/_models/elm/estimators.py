"""The regularised extreme learning machine."""

from typing import Any

from elmwood._core.docs import with_shared_docs
from elmwood._models.elm.online import OnlineClassifier, OnlineRegressor


@with_shared_docs
class ELMClassifier(OnlineClassifier):
    """A classifier made of a random hidden layer and one ridge solve.

    It handles two classes, many classes and multi-label data. Its memory does not grow with the
    number of rows.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {forgetting, class_weight, encoding, device, n_jobs, verbose, random_state}

    Attributes
    ----------
    {classes_, hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import ELMClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> model = ELMClassifier(random_state=0).fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.97
    True
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        activation: Any = "gaussian",
        init: str = "auto",
        scaling: str | None = "auto",
        width: float = 1.0,
        hidden_layer: Any = None,
        alpha: Any = "auto",
        fit_intercept: bool = True,
        precision: str = "auto",
        forgetting: float = 1.0,
        class_weight: Any = None,
        encoding: str = "one_hot",
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.init = init
        self.scaling = scaling
        self.width = width
        self.hidden_layer = hidden_layer
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precision = precision
        self.forgetting = forgetting
        self.class_weight = class_weight
        self.encoding = encoding
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state


@with_shared_docs
class ELMRegressor(OnlineRegressor):
    """A regressor made of a random hidden layer and one ridge solve.

    It handles one target or several. Its memory does not grow with the number of rows.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, hidden_layer, alpha, fit_intercept, precision}
    {forgetting, device, n_jobs, verbose, random_state}

    Attributes
    ----------
    {hidden_layer_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from elmwood import ELMRegressor
    >>> X, y = make_friedman1(1000, random_state=0)
    >>> model = ELMRegressor(random_state=0).fit(X[:800], y[:800])
    >>> model.score(X[800:], y[800:]) > 0.95
    True
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        activation: Any = "gaussian",
        init: str = "auto",
        scaling: str | None = "auto",
        width: float = 1.0,
        hidden_layer: Any = None,
        alpha: Any = "auto",
        fit_intercept: bool = True,
        precision: str = "auto",
        forgetting: float = 1.0,
        device: str | None = None,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.init = init
        self.scaling = scaling
        self.width = width
        self.hidden_layer = hidden_layer
        self.alpha = alpha
        self.fit_intercept = fit_intercept
        self.precision = precision
        self.forgetting = forgetting
        self.device = device
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state
