"""Spectral regression: an embedding that also places new rows."""

from copy import copy
from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np

from elmwood._core.calibration.coding import CodedRows
from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.features.layer import Layer
from elmwood._core.features.maps import LinearMap
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.samples import draw_reference, subsample
from elmwood._core.features.scaler import Scaler
from elmwood._core.ridge.fitting import fit_features, require_memory_to_fit
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._models.elm.hidden_layer import draw_layer, layer_source
from elmwood._models.embedding.base import RidgeEmbedding
from elmwood._models.embedding.collapse import is_localised, warn_if_collapsed
from elmwood._models.embedding.graph import AFFINITIES, link_afar, link_codes
from elmwood._models.embedding.landmarks import MAX_GRAPH_ROWS, graph_of
from elmwood._models.embedding.regression import hard_rows, regress_on_classes
from elmwood._models.embedding.responses import graph_responses
from elmwood._models.kernel.estimators import fitted_gamma
from elmwood._models.kernel.solve import KernelSpec
from elmwood._utils.inputs import check_rows
from elmwood._utils.labels import Labels, check_partial_labels, looks_continuous
from elmwood._utils.matrices import column_ranges
from elmwood._utils.options import check_choice, check_size, make_rng
from elmwood._utils.types import Array, Matrix, Table

_MAPPINGS = ("elm", "kernel", "linear")
_SUPERVISED_NEURONS = 3000
_HARD_WIDTH = 0.7  # a group of hard rows mixes classes, and sharper neurons make up for that
_SHOWN_ROWS = 1000


@estimator
class SpectralRegression(RidgeEmbedding):
    """An embedding learnt in two stages: responses from a graph, then a ridge regression.

    ``fit(X, y)`` is supervised, ``fit(X)`` unsupervised, and ``fit(X, y)`` with labels missing from
    `y` semi-supervised. `transform` is the regression, so it places new rows too.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        Coordinates to keep. "auto" is one less than the classes, or 2 without labels.
    mapping : {"elm", "kernel", "linear"}, default="elm"
        Regress on a hidden layer (extreme spectral regression), a kernel, or the columns. With
        labels for all of 4,000 rows or more, the default layer has up to 3,000 neurons, centred
        among rows that a small first fit finds hard.
    {n_neurons, hidden_layer, kernel, gamma, scaling, alpha, fit_intercept}
    n_neighbors : int or "auto", default="auto"
        Rows that each row is linked to in the graph. "auto" is 5, and adds weak links to farther
        rows if a component would be spent on a stray clump. A number gives the plain graph.
    {affinity}
    supervision : {"auto", "none"}, default="auto"
        "none" ignores `y`, for use in a pipeline. "auto" uses it, and refuses a continuous one.
    unlabeled : object, optional
        A value of `y` that means no label, as None and NaN always do.
    {store_rows, device, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_components_ : int
        The number of coordinates.
    responses_ : ndarray of shape (n_graph_rows, n_components_)
        What the regression was fitted to.
    {graph_, graph_rows_, hidden_layer_, gamma_, alpha_, alphas_, loo_errors_, coef_, intercept_}
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import SpectralRegression
    >>> X, y = load_digits(return_X_y=True)
    >>> SpectralRegression(random_state=0).fit(X[:500], y[:500]).transform(X[500:]).shape
    (1297, 9)
    >>> SpectralRegression(random_state=0).fit(X[:500]).transform(X[500:]).shape
    (1297, 2)
    """

    n_components: int | str = "auto"
    _: KW_ONLY
    mapping: str = "elm"
    n_neurons: int | str = "auto"
    hidden_layer: Any = None
    kernel: Any = "rbf"
    gamma: float | str = "auto"
    scaling: str | None = "auto"
    alpha: Any = "auto"
    fit_intercept: bool = True
    n_neighbors: int | str = "auto"
    affinity: Any = "heat"
    supervision: str = "auto"
    unlabeled: Any = None
    store_rows: bool = False
    device: str | None = None
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    gamma_ = property(fitted_gamma)

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Find the responses, and learn the map onto them.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_rows, n_columns)
            Numbers on any scale, none missing.
        y : array-like of shape (n_rows,), optional
            Class labels for all of the rows, or for some.

        Returns
        -------
        self
        """
        wanted = check_size("n_components", self.n_components)
        self._check_options()
        X = check_rows(self, X, reset=True)
        n_rows, labels = X.shape[0], self._labels(y, X.shape[0])
        problem = self._problem(X, None, None)
        if labels is not None and labels.codes.min() >= 0:
            most = _check_classes(X, labels, wanted)
            fit, table = regress_on_classes(self._solve, problem, labels.codes, wanted or most)
            self.graph_: Matrix | None = None
            self.graph_rows_: Array | None = None
            self.responses_ = table[labels.codes]
        else:
            default = min(2, n_rows - 1) if labels is None else len(labels.classes) - 1
            fit = self._regress_on_graph(problem, labels, wanted or default)
        self._keep(problem, fit)
        return self

    def _regress_on_graph(self, problem: Problem, labels: Labels | None, count: int) -> Fit:
        X, workers, rng = problem.X, problem.workers, make_rng(self.random_state)
        if self.mapping == "kernel":
            if self.kernel == "precomputed" and isinstance(self.affinity, str):
                raise ValueError("A precomputed kernel gives no distances: pass affinity=graph.")
            self._check_options().require_memory(min(X.shape[0], MAX_GRAPH_ROWS))
        labelled = None if labels is None else labels.codes >= 0
        graph = graph_of(X, self.n_neighbors, self.affinity, self.scaling, rng, workers, labelled)

        def respond(links: Matrix) -> None:
            self.graph_ = links if labels is None else link_codes(links, labels.codes[graph.rows])
            self.graph_rows_, self.responses_ = graph.rows, graph_responses(self.graph_, count)

        respond(graph.links)
        is_default = graph.nodes is not None and check_size("n_neighbors", self.n_neighbors) is None
        if is_default and is_localised(self.responses_):
            respond(link_afar(graph.links, graph.nodes, count, workers))
        nodes = X if len(graph.rows) == X.shape[0] else X[graph.rows]
        fit = self._solve(replace(problem, X=nodes, Y=self.responses_))
        if labels is None and count in (2, 3):  # more are for clustering, which likes specks
            shown = subsample(X.shape[0], None, _SHOWN_ROWS, rng)
            warn_if_collapsed(fit.model.outputs(X[shown], workers.quiet()))
        return fit

    def _check_options(self) -> KernelSpec:
        """Check every option, even those that this fit will not use."""
        check_choice("mapping", self.mapping, _MAPPINGS)
        check_choice("supervision", self.supervision, ("auto", "none"))
        check_size("n_neighbors", self.n_neighbors)
        if isinstance(self.affinity, str) and self.affinity != "precomputed":
            check_choice("affinity", self.affinity, AFFINITIES)
        return KernelSpec.check(self.kernel, self.gamma, self.scaling)

    def _labels(self, y: Table, n_rows: int) -> Labels | None:
        if y is None or self.supervision == "none":
            return None
        try:
            return check_partial_labels(y, n_rows, self.unlabeled)
        except ValueError as error:
            raise ValueError(f'{error} To embed without labels, use supervision="none".') from None

    def _draw_layer(self, problem: Problem) -> Layer:
        n_rows, size = problem.X.shape[0], check_size("n_neurons", self.n_neurons)
        # With no graph to build, there is time for more neurons than usual.
        size = size or min(_SUPERVISED_NEURONS, n_rows // 2)
        supervised = isinstance(problem.Y, CodedRows)
        if self.hidden_layer is not None or not supervised or n_rows < max(4000, 2 * size):
            return draw_layer(self, problem)
        require_memory_to_fit(problem, size)
        rows = hard_rows(problem, size, self.scaling, make_rng(self.random_state))
        source, random_state = layer_source(copy(self).set_params(n_neurons=size))
        assert isinstance(source, LayerSpec)
        source = source if source.store_rows else replace(source, width=_HARD_WIDTH)
        return source.draw(problem.X[rows], None, make_rng(random_state))

    def _solve(self, problem: Problem) -> Fit:
        if self.mapping == "elm":
            return fit_features(self._draw_layer(problem), problem, make_rng(self.random_state))
        if self.mapping == "kernel":
            return self._check_options().fit(problem)
        rng = make_rng(self.random_state)
        scaler = Scaler.of(draw_reference(problem.X, None, rng), self.scaling)
        return fit_features(LinearMap(scaler), problem, rng)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.mapping == "kernel" and self.kernel == "precomputed"
        return tags


def _check_classes(X: Matrix, labels: Labels, wanted: int | None) -> int:
    """Return the number of components that these classes allow."""
    most = len(labels.classes) - 1
    if looks_continuous(labels.classes[labels.codes]):
        raise ValueError(
            f"y looks continuous: it holds {most + 1:,} numbers, many of them only once. Use "
            'supervision="none" or, if they are classes, turn them into text.'
        )
    if wanted is not None and wanted > most:
        raise ValueError(
            f"n_components={wanted} is too many for {most + 1} classes: the limit is {most}. Lower "
            'it, or use supervision="none".'
        )
    if all(np.array_equal(*column_ranges(rows)) for rows in (X[:100], X)):
        raise ValueError("All rows are identical, so no map can tell their classes apart.")
    return most
