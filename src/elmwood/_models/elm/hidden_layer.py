"""The random feature map, as a transformer."""

from copy import copy
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from elmwood._core.backends.passes import features_of
from elmwood._core.base import Estimator, RidgeEstimator, training
from elmwood._core.docs import with_shared_docs
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerRecipe
from elmwood._core.fitting import fit_features, require_memory_to_fit
from elmwood._core.problem import Fit, Problem
from elmwood._utils.inputs import check_rows, check_weights
from elmwood._utils.options import make_rng
from elmwood._utils.types import Array, Matrix, Table


@with_shared_docs
class HiddenLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The random hidden layer of an extreme learning machine.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The number of neurons drawn.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import HiddenLayer
    >>> X, _ = load_wine(return_X_y=True)
    >>> HiddenLayer(50, activation=("square", "gaussian")).fit_transform(X).shape
    (178, 50)
    """

    def __init__(
        self,
        n_neurons: int | str = "auto",
        *,
        activation: Any = "gaussian",
        init: str = "auto",
        scaling: str | None = "auto",
        width: float = 1.0,
        n_jobs: int | None = None,
        verbose: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_neurons = n_neurons
        self.activation = activation
        self.init = init
        self.scaling = scaling
        self.width = width
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.random_state = random_state

    @training
    def fit(self, X: Table, y: Table = None, sample_weight: Table = None) -> Self:
        """Learn the columns' scales, and draw the neurons.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, without gaps.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True)
        return self._draw(X, check_weights(sample_weight, X.shape[0]))

    def transform(self, X: Table) -> Array:
        """Return the output of every neuron.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            The rows to map.

        Returns
        -------
        ndarray of shape (n_rows, n_neurons_)
            Float32 for float32 input, otherwise float64.
        """
        self._require_fit()
        X = check_rows(self, X, reset=False)
        precision = "float32" if X.dtype == np.float32 else "float64"
        return features_of(self._layer, X, precision, self._workers())

    @property
    def n_neurons_(self) -> int:
        """The number of neurons drawn."""
        self._require_fit()
        return self._layer.n_features

    @property
    def _n_features_out(self) -> int:
        return self.n_neurons_

    def _recipe(self) -> LayerRecipe:
        return LayerRecipe.check(
            self.n_neurons, self.activation, self.init, self.scaling, self.width
        )

    def _draw(self, X: Matrix, weights: Array | None) -> Self:
        self._layer = self._recipe().draw(X, weights, make_rng(self.random_state))
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class LayerEstimator(RidgeEstimator):
    """A ridge estimator on a random hidden layer."""

    def _draw_layer(self, problem: Problem) -> Layer:
        require_memory_to_fit(problem, stated_neurons(self))
        self.hidden_layer_ = layer_for(self, problem.X, problem.weights)
        return self.hidden_layer_._layer

    def _solve(self, problem: Problem) -> Fit:
        return fit_features(self._draw_layer(problem), problem, make_rng(self.random_state))


def stated_neurons(owner: Any) -> int:
    """Return the size asked for, or 0, so that a huge layer can be refused before it is drawn."""
    size = getattr(owner.hidden_layer or owner, "n_neurons", None)
    return int(size) if isinstance(size, Integral) else 0


def layer_for(owner: Any, X: Matrix, weights: Array | None) -> HiddenLayer:
    """Return the fitted layer that an estimator's parameters describe, for its checked rows."""
    layer = described_layer(owner)
    return layer if hasattr(layer, "_layer") else layer._draw(X, weights)


def described_layer(owner: Any) -> HiddenLayer:
    """Return a copy of the fitted layer that an estimator was given, or one yet to be drawn."""
    given = owner.hidden_layer
    given = given.estimator if isinstance(given, FrozenEstimator) else given
    if given is None:
        shared = owner.get_params(deep=False).keys() & HiddenLayer().get_params().keys()
        layer = HiddenLayer(**{name: getattr(owner, name) for name in shared})
    elif not isinstance(given, HiddenLayer):
        raise ValueError(f"hidden_layer must be a HiddenLayer or None; got {given!r}.")
    elif hasattr(given, "n_features_in_"):
        require_same_columns(given, owner, "The fitted hidden_layer", "X")
        return copy(given)  # refitting the user's layer must not change this model
    else:
        layer = clone(given)
        if layer.random_state is None:
            layer.random_state = owner.random_state
    copy_columns(owner, layer)
    return layer


def copy_columns(source: Any, target: Any) -> None:
    """Tell one estimator the number and names of the columns that another has seen."""
    for name in ("n_features_in_", "feature_names_in_"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def require_same_columns(first: Any, second: Any, first_name: str, second_name: str) -> None:
    """Raise an error unless two estimators have seen the same columns."""
    seen = [getattr(each, "feature_names_in_", None) for each in (first, second)]
    if any(names is None for names in seen):
        columns = [f"{each.n_features_in_} columns" for each in (first, second)]
    else:
        columns = [f"the columns {np.asarray(names).tolist()}" for names in seen]
    if columns[0] != columns[1]:
        raise ValueError(
            f"{first_name} has {columns[0]}, but {second_name} has {columns[1]}. They must match."
        )
