"""What the pruned, growing, robust and ranking estimators share."""

from dataclasses import KW_ONLY
from typing import Any

from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.ridge import RidgeEstimator
from elmwood._core.features.layer import Layer
from elmwood._core.ridge.fitting import require_memory_for_gram
from elmwood._core.ridge.problem import Problem
from elmwood._models.elm.hidden_layer import draw_layer, fitted_layer, layer_source

_LARGE_LAYER = 10_000


@estimator
class LayerVariant(RidgeEstimator):
    """A ridge estimator on a hidden layer, which it may shrink, grow or reweight."""

    _: KW_ONLY
    activation: Any = "gaussian"
    init: Any = "auto"
    scaling: str | None = "auto"
    width: float = 1.0
    alpha: Any = "auto"
    store_rows: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    hidden_layer_ = property(fitted_layer)

    @property
    def n_neurons_(self) -> int:
        """The number of neurons in the model."""
        return self._function.features.n_features

    def _draw_layer(self, problem: Problem) -> Layer:
        size, n_rows = layer_source(self)[0].n_neurons or 0, problem.X.shape[0]
        require_memory_for_gram(size)
        if size > max(_LARGE_LAYER, 10 * n_rows):
            raise ValueError(
                f"{type(self).__name__} forms the Gram matrix of its {size:,} neurons, which takes "
                f"gigabytes, and {n_rows:,} rows have no use for so many. Lower n_neurons."
            )
        return draw_layer(self, problem)
