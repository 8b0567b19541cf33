"""What the pruned, growing, robust and ranking estimators share."""

from elmwood._core.base import RidgeEstimator
from elmwood._core.features.layer import Layer
from elmwood._core.fitting import require_memory_for_gram
from elmwood._core.problem import Problem
from elmwood._models.elm.hidden_layer import HiddenLayer, copy_columns, layer_for, stated_neurons


class LayerVariant(RidgeEstimator):
    """A ridge estimator whose hidden layer is stored only in its fit."""

    @property
    def n_neurons_(self) -> int:
        """The number of neurons in the model."""
        return self._solution().model.features.n_features

    @property
    def hidden_layer_(self) -> HiddenLayer:
        """The model's neurons, as a fitted transformer."""
        neurons = self._solution().model.features
        assert isinstance(neurons, Layer)
        source = getattr(self, "hidden_layer", None) or self
        names = ("activation", "init", "scaling", "width")
        layer = HiddenLayer(neurons.n_features, **{name: getattr(source, name) for name in names})
        layer._layer = neurons
        copy_columns(self, layer)
        return layer

    def _draw_layer(self, problem: Problem) -> Layer:
        """Draw the layer that the parameters describe, if the sums over its neurons can be held."""
        require_memory_for_gram(stated_neurons(self))
        return layer_for(self, problem.X, problem.weights)._layer
