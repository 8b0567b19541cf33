"""A picture of a table, that also places new rows."""

from dataclasses import KW_ONLY, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood._core.estimator.base import training
from elmwood._core.estimator.declaration import estimator
from elmwood._core.estimator.predictor import Predictor
from elmwood._core.features.hashing import hash_rows
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.samples import draw_reference, subsample
from elmwood._core.features.scaler import SCALINGS
from elmwood._core.ridge.fitting import fit_features, require_memory_to_fit
from elmwood._core.ridge.problem import Problem
from elmwood._models.embedding.base import Embedding
from elmwood._models.embedding.layout import lay_out, tsne_affinities
from elmwood._models.embedding.placement import Anchors, Placement
from elmwood._models.embedding.space import N_AXES, Space
from elmwood._models.table.raw_columns import ReadsRawColumns
from elmwood._utils.blas import limit_blas
from elmwood._utils.inputs import check_rows
from elmwood._utils.options import check_choice, check_count, check_size, make_rng
from elmwood._utils.types import Array, Matrix, Table

MAX_LAYOUT_ROWS = 10_000  # the layout's cost stops growing here; the regression places the rest
_NEIGHBOURS, _MOST_NEIGHBOURS = 30, 1000
_DIGITS = 5  # of a deviation, beyond which no neuron could tell two rows apart
_NEURONS = 2000
_WIDTH = 0.8
# A layout has no noise to smooth away, and on a few rows leave-one-out error would shrink it.
_ALPHA = 0.01


@estimator
class NeighborEmbedding(Embedding, ReadsRawColumns):
    """A picture that keeps neighbours together, and places new rows at once.

    It has the two stages of spectral regression, with a t-SNE layout for the responses. `transform`
    is the regression, for fitted and new rows alike.

    Parameters
    ----------
    n_components : int, default=2
        Coordinates for each row, up to 50.
    n_neighbors : int or "auto", default="auto"
        Rows that attract each row, up to 1,000. More give fewer, larger clusters. "auto" is 30, or
        a third of the rows if that is fewer. The perplexity is a third of it.
    n_neurons : int or "auto", default="auto"
        The size of the hidden layer. "auto" is one neuron for each distinct row, up to 2,000.
        More place rows more finely, and more slowly.
    scaling : {"auto", "standard", "minmax", "common", None}, default="auto"
        How columns are scaled. "auto" keeps many columns of similar range, such as pixels, in one
        unit. In other tables it lets no column take over: long tails are drawn in, and another
        category is about as far away as a neighbour.
    {store_rows, n_jobs, verbose, random_state}

    Attributes
    ----------
    n_components_ : int
        The number of coordinates.
    {n_features_in_, feature_names_in_}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> from elmwood import NeighborEmbedding
    >>> X, _ = load_digits(return_X_y=True)
    >>> NeighborEmbedding(random_state=0).fit(X[:500]).transform(X[500:]).shape
    (1297, 2)
    """

    n_components: int = 2
    _: KW_ONLY
    n_neighbors: int | str = "auto"
    n_neurons: int | str = "auto"
    scaling: str | None = "auto"
    store_rows: bool = False
    n_jobs: int | None = None
    verbose: bool = False
    random_state: Any = None

    _function_kind = Placement

    _detailed = False

    @training
    def fit(self, X: Table, y: Table = None) -> Self:
        """Lay out up to 10,000 distinct rows, and learn the map onto that layout.

        Parameters
        ----------
        X : data frame, array or sparse matrix, of shape (n_rows, n_columns)
            Numbers, categories, dates, text and missing values.
        y : ignored
            Accepted for pipelines.

        Returns
        -------
        self
        """
        n_components = check_count("n_components", self.n_components)
        _require_at_most("n_components", n_components, N_AXES)
        asked, n_neurons = (check_size(n, getattr(self, n)) for n in ("n_neighbors", "n_neurons"))
        scaling, rng = check_choice("scaling", self.scaling, SCALINGS), make_rng(self.random_state)
        X, workers = self._learn_rows(X), self._workers()
        encoding = self._predictor.encoding

        sample = draw_reference(X, None, rng, MAX_LAYOUT_ROWS)
        with limit_blas(1):  # the layout magnifies any difference in rounding
            space = Space.of(sample, scaling, encoding and encoding.sources)
            points = _distinct(space(sample.rows, float).astype(np.float32), X.shape[0])
            points = points[subsample(len(points), None, MAX_LAYOUT_ROWS, rng)]
            affinities = tsne_affinities(points, _neighbours(asked, len(points)), workers)
            layout = lay_out(points, affinities, n_components, rng, workers.verbose)

        anchors, size = Anchors.on(layout, rng), n_neurons or min(_NEURONS, len(points))
        problem = Problem(points, anchors.responses(layout), None, _ALPHA, workers=workers)
        require_memory_to_fit(problem, size)
        spec = LayerSpec.check(size, "gaussian", "auto", None, _WIDTH, self.store_rows)
        layer = spec.draw(points, None, rng)
        placement = Placement(space, fit_features(layer, problem, rng).model, anchors)
        self._predictor = replace(self._predictor, function=placement)
        return self

    def _learn_rows(self, X: Table, sample_weight: Table = None) -> Matrix:
        if not sparse.issparse(X):
            return super()._learn_rows(X)
        self._predictor = Predictor()
        return check_rows(self, X, reset=True)


def _distinct(points: Array, n_rows: int) -> Array:
    """Keep one of each point, since copies would fill each other's neighbourhoods."""
    first = np.sort(np.unique(hash_rows(points.round(_DIGITS)), return_index=True)[1])
    if len(first) == 1:
        raise ValueError(
            f"All rows are identical (n_samples={n_rows}), so none is nearer than another. A "
            "picture needs at least two different rows."
        )
    return points[first]


def _neighbours(asked: int | None, n_points: int) -> int:
    if asked is None:
        return min(_NEIGHBOURS, max(1, n_points // 3))
    if asked >= n_points:
        raise ValueError(
            f"n_neighbors={asked} is too many for {n_points} distinct rows. Lower it to "
            f"{n_points - 1} or less."
        )
    _require_at_most("n_neighbors", asked, _MOST_NEIGHBOURS)
    return asked


def _require_at_most(name: str, value: int, limit: int) -> None:
    if value > limit:
        raise ValueError(f"{name}={value} is too many: the limit is {limit:,}. Lower it.")
