"""The unsupervised extreme learning machine."""

from dataclasses import KW_ONLY
from typing import Any, Self

from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.features.scaler import SCALINGS
from elmwood._models.elm.hidden_layer import draw_layer
from elmwood._models.embedding.base import RidgeEmbedding
from elmwood._models.embedding.landmarks import graph_of
from elmwood._models.embedding.smoothness import unsupervised_readout
from elmwood._utils.inputs import check_rows
from elmwood._utils.options import check_choice, check_number, check_size, make_rng
from elmwood._utils.types import Table


@estimator
class UnsupervisedELM(RidgeEmbedding):
    """The US-ELM embedding: readouts of a hidden layer that vary most, yet little along a graph.

    With centred hidden outputs H and the graph Laplacian L, it takes the largest solutions of
    ``HᵀHv = μ(I + λHᵀLH)v``. No penalty is chosen, so `alpha_` is always 1.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Coordinates to keep. "auto" is 2.
    {n_neighbors, affinity}
    smoothness : float, default=1e5
        λ, in units of one over the largest eigenvalue of ``HᵀLH``. 0 gives the principal
        components of the hidden outputs.
    {n_neurons, hidden_layer, scaling, store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_components_ : int
        The number of coordinates.
    {graph_, graph_rows_, hidden_layer_, coef_, intercept_, n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from elmwood import UnsupervisedELM
    >>> X, _ = load_wine(return_X_y=True)
    >>> UnsupervisedELM(3, random_state=0).fit_transform(X).shape
    (178, 3)
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    n_neighbors: int | str = "auto"
    affinity: Any = "heat"
    smoothness: float = 100000.0
    n_neurons: int | str = "auto"
    hidden_layer: Any = None
    scaling: str | None = "auto"
    store_rows: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Build the graph, and solve for the readouts.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        wanted = check_size("n_components", self.n_components)
        smoothness = check_number("smoothness", self.smoothness, at_least=0)
        scaling, workers = check_choice("scaling", self.scaling, SCALINGS), self._workers()
        X = check_rows(self, X, reset=True)
        layer, rng = draw_layer(self, self._problem(X, None, None)), make_rng(self.random_state)
        graph = graph_of(X, self.n_neighbors, self.affinity, scaling, rng, workers)
        count = wanted or max(1, min(2, layer.n_features - 1, X.shape[0] - 1))
        model = unsupervised_readout(layer, X, graph, count, smoothness, workers)
        self._predictor = Predictor(model, alpha=1.0)
        self.graph_, self.graph_rows_ = graph.links, graph.rows
        return self
