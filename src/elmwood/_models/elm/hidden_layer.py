"""The random feature map, as a transformer."""

from copy import copy
from dataclasses import KW_ONLY, fields
from typing import Any, Self, cast

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags

from elmwood._core.backends.passes import features_of
from elmwood._core.estimator.base import Estimator, training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerSpec, weights_and_biases
from elmwood._core.ridge.fitting import require_memory_to_fit
from elmwood._core.ridge.model import Hidden
from elmwood._core.ridge.problem import Problem
from elmwood._utils.inputs import check_rows, check_weights
from elmwood._utils.options import is_auto, make_rng
from elmwood._utils.types import Array, Table


class LayerTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A transformer whose features are the neurons of one layer."""

    _function_kind = Hidden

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
        layer, X = self._layer, check_rows(self, X, reset=False)
        precision = "float32" if X.dtype == np.float32 else "float64"
        return features_of(layer, X, precision, self._workers())

    @property
    def n_neurons_(self) -> int:
        """The number of neurons."""
        return self._layer.n_features

    @property
    def _n_features_out(self) -> int:
        return self.n_neurons_

    @property
    def _layer(self) -> Layer:
        return cast(Hidden, self._function).features

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@estimator
class HiddenLayer(LayerTransformer):
    """The random hidden layer of an extreme learning machine.

    Parameters
    ----------
    {n_neurons, activation, init, scaling, width, store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_neurons_ : int
        The number of neurons drawn.
    weights_ : ndarray of shape (n_features_in_, n_neurons_)
        Each neuron's weights w, or its centre a, on the scaled columns.
    biases_ : ndarray of shape (n_neurons_,)
        Each neuron's b.
    offset_, scale_ : ndarray of shape (n_features_in_,)
        The neurons take ``(X - offset_) * scale_``.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import HiddenLayer
    >>> X, _ = load_wine(return_X_y=True)
    >>> HiddenLayer(50, activation=("square", "gaussian")).fit_transform(X).shape
    (178, 50)

    Your own weights, on the columns as they are:

    >>> pair = [[1.0, 0.0], [1.0, -1.0]], [0.0, 5.0]
    >>> HiddenLayer(activation="relu", init=pair, scaling=None).fit_transform([[1, 2]])
    array([[3., 3.]])
    """

    n_neurons: int | str = "auto"
    _: KW_ONLY
    activation: Any = "gaussian"
    init: Any = "auto"
    scaling: str | None = "auto"
    width: float = 1.0
    store_rows: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    @training
    def fit(self, X: Table, y: Table = None, sample_weight: Table = None) -> Self:
        """Learn the columns' scales, and draw the neurons.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : ignored
            Accepted for pipelines.
        sample_weight : array-like of shape (n_rows,), optional
            A weight of k counts as k copies of the row.

        Returns
        -------
        self
        """
        X = check_rows(self, X, reset=True)
        weights = self._in_weight_unit(check_weights(sample_weight, X.shape[0]), reset=True)
        self._predictor = Predictor(
            Hidden(self._spec().draw(X, weights, make_rng(self.random_state)))
        )
        return self

    @property
    def weights_(self) -> Array:
        """Each neuron's weights or centre, as a column."""
        return weights_and_biases(self._layer)[0]

    @property
    def biases_(self) -> Array:
        """Each neuron's b."""
        return weights_and_biases(self._layer)[1]

    @property
    def offset_(self) -> Array:
        """What is taken from each column."""
        return self._layer.scaler.origin.copy()

    @property
    def scale_(self) -> Array:
        """What each column is then multiplied by."""
        return self._layer.scaler.factor.copy()

    def _spec(self) -> LayerSpec:
        return LayerSpec.check(
            self.n_neurons, self.activation, self.init, self.scaling, self.width, self.store_rows
        )


def layer_source(owner: Any) -> tuple[Layer | LayerSpec, Any]:
    """Return the fitted layer that an estimator was given or else how to draw one, and the seed."""
    layer = described_layer(owner)
    if hasattr(layer, "n_features_in_"):
        require_same_columns(layer, owner, "The fitted hidden_layer", "X")
        return layer._layer, layer.random_state
    return layer._spec(), owner.random_state if layer.random_state is None else layer.random_state


def draw_layer(owner: Any, problem: Problem) -> Layer:
    """Return the layer that an estimator's parameters describe, if a fit on it can be held."""
    source, random_state = layer_source(owner)
    require_memory_to_fit(problem, source.n_neurons or 0)
    return source.draw(problem.X, problem.weights, make_rng(random_state))


def fitted_layer(owner: Any) -> HiddenLayer:
    """Return the model's neurons, as a fitted transformer."""
    if not isinstance(neurons := owner._function.features, Layer):
        raise AttributeError("This model has no hidden layer.")
    layer = copy(described_layer(owner)).set_params(n_neurons=neurons.n_features)
    layer._predictor = Predictor(Hidden(neurons))
    layer.n_features_in_ = len(neurons.scaler.factor)
    if not owner._predictor.encoding:
        copy_columns(owner, layer)
    return layer


def described_layer(owner: Any) -> HiddenLayer:
    """Return the transformer that an estimator's parameters describe."""
    layer = _as_given(owner)
    if hasattr(layer, "n_features_in_"):
        return layer
    if is_auto(getattr(owner, "forgetting", 1)):
        if layer._spec().given:
            raise ValueError(
                'forgetting="auto" draws its own layer. To use your weights, fit a HiddenLayer '
                "with them, and pass it as hidden_layer."
            )
        return layer.set_params(init="gaussian")
    return layer.set_params(store_rows=True) if owner._stores_rows else layer


def _as_given(owner: Any) -> HiddenLayer:
    given = getattr(owner, "hidden_layer", None)
    given = given.estimator if isinstance(given, FrozenEstimator) else given
    if given is None:
        names = (each.name for each in fields(HiddenLayer) if hasattr(owner, each.name))
        return HiddenLayer(**{name: getattr(owner, name) for name in names})
    if not isinstance(given, HiddenLayer):
        raise ValueError(f"hidden_layer must be a HiddenLayer or None; got {given!r}.")
    return given if hasattr(given, "n_features_in_") else clone(given)


def copy_columns(source: Any, target: Any) -> None:
    """Tell one estimator the number and names of the columns that another has seen."""
    for name in ("n_features_in_", "feature_names_in_", "_column_labels"):
        if hasattr(source, name):
            setattr(target, name, getattr(source, name))


def require_same_columns(first: Any, second: Any, first_name: str, second_name: str) -> None:
    """Raise an error unless two estimators have seen the same columns."""
    kind = "feature_names_in_" if hasattr(first, "feature_names_in_") else "_column_labels"
    seen = [getattr(each, kind, None) for each in (first, second)]
    if any(names is None for names in seen):
        columns = [f"{each.n_features_in_} columns" for each in (first, second)]
    else:
        columns = [f"the columns {np.asarray(names).tolist()}" for names in seen]
    if columns[0] != columns[1]:
        raise ValueError(
            f"{first_name} has {columns[0]}, but {second_name} has {columns[1]}. They must match."
        )
