"""Drawing a hidden layer at random."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy import sparse

from elmwood._core.features.activations import RADIAL, Activation, check_activations
from elmwood._core.features.centres import FEWEST_ROWS, GROUP_ROWS, centres_near
from elmwood._core.features.distances import lift_centres, squared_distances
from elmwood._core.features.hadamard import FEWEST_COLUMNS, hadamard_weights
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import (
    ReferenceSample,
    column_order,
    draw_by_weight,
    draw_reference,
)
from elmwood._core.features.scaler import SCALINGS, Scaler
from elmwood._utils.blas import one_thread_if_short
from elmwood._utils.matrices import (
    append_columns,
    column_ranges,
    dense,
    middle_of,
    row_products,
    scale_rows,
    squared_norms,
    stack_rows,
)
from elmwood._utils.memory import require_memory
from elmwood._utils.options import check_choice, check_flag, check_number, check_size
from elmwood._utils.types import Array, Matrix

USUAL_NEURONS = (1000, 2000)
INITS = ("auto", "gaussian", "uniform", "data", "orthogonal")

# A radial neuron's size follows the distance to this neighbour among the centres: narrow where
# rows are dense, wide where they are few. That also keeps neighbouring neurons far enough from
# collinear for a float32 Gram matrix.
_NEIGHBOUR = 15
_MOST_PAIRED = 10_000  # centres
_GAUSSIAN_REACH = 2.5  # 1/b of exp(−b‖x − a‖²), in squared distances to that neighbour
_MULTIQUADRIC_REACH = 1.0  # b² of √(‖x − a‖² + b²), likewise

_LINEAR_GAIN = 5.0  # a direct link's penalty is α over its square, so it takes a trend first

# How far w·x + b moves between the two rows that a neuron with init="data" separates.
_RISE = {"sigmoid": 2.0, "fourier": np.pi / 2}


@dataclass(frozen=True)
class LayerSpec:
    """The checked parameters of a hidden layer."""

    n_neurons: int | None
    activations: tuple[Activation, ...]
    init: str
    scaling: str | None
    width: float
    store_rows: bool = True  # whether init="auto" may centre neurons on rows
    given: tuple[Array, Array] | None = field(default=None, compare=False)  # weights and biases

    @classmethod
    def check(
        cls,
        n_neurons: Any,
        activation: Any,
        init: Any,
        scaling: Any,
        width: Any,
        store_rows: Any = False,
    ) -> Self:
        """Read the parameters as a user gave them."""
        activations = check_activations(activation)
        size = check_size("n_neurons", n_neurons, minimum=len(activations))
        given = _checked_pair(init, len(activations)) if isinstance(init, tuple | list) else None
        return cls(
            size or (given and len(given[1])),
            activations,
            "gaussian" if given else check_choice("init", init, INITS),
            check_choice("scaling", scaling, SCALINGS),
            check_number("width", width, above=0),
            check_flag("store_rows", store_rows),
            given,
        )

    @property
    def takes_rows(self) -> bool:
        """Whether any neuron is centred on a row, or points from one to another."""
        return any(self._init_of(each) == "data" for each in self.activations if each != "linear")

    def _init_of(self, activation: Activation) -> str:
        if self.init != "auto":
            return self.init
        return "gaussian" if activation not in RADIAL else "data" if self.store_rows else "groups"

    def draw(self, X: Matrix, weights: Array | None, rng: np.random.Generator) -> Layer:
        """Draw a layer for these rows."""
        sample = draw_reference(X, weights, rng, at_least=2 * (self.n_neurons or 0))
        scaler = Scaler.of(sample, self.scaling)
        total = self.n_neurons or max(default_neurons(len(sample.weights)), len(self.activations))
        counts = self._counts(total, X.shape[1])
        blocks = self._given_blocks(counts, X.shape[1]) or [
            self._draw_block(activation, count, sample, scaler, rng)
            for activation, count in zip(self.activations, counts, strict=True)
        ]
        ranges = None if sparse.issparse(sample.rows) else np.array(column_ranges(sample.rows))
        scaler = scaler.ignoring_constants(X, weights) if self.scaling else scaler
        holds_rows = self.takes_rows or X.shape[0] < FEWEST_ROWS
        return Layer(scaler, stack_rows(blocks), self.activations, counts, ranges, holds_rows)

    def _counts(self, total: int, n_columns: int) -> tuple[int, ...]:
        """Split the neurons evenly, but give linear ones no more than there are columns."""
        n_linear, n_kinds = self.activations.count("linear"), len(self.activations)
        if n_linear == n_kinds:
            return (max(1, (self.n_neurons or n_columns) // n_kinds),) * n_kinds
        links = min(n_columns, total // n_kinds)
        least, spare = divmod(total - n_linear * links, n_kinds - n_linear)
        others = (least + (k < spare) for k in range(n_kinds))
        return tuple(links if each == "linear" else next(others) for each in self.activations)

    def _given_blocks(self, counts: tuple[int, ...], n_columns: int) -> list[Matrix]:
        if self.given is None:
            return []
        if (shape := self.given[0].shape) != (n_columns, sum(counts)):
            raise ValueError(
                f"The weights in init have the shape {shape}, but {n_columns:,} columns and "
                f"{sum(counts):,} neurons need ({n_columns}, {sum(counts)})."
            )
        parts = (np.split(each.T, np.cumsum(counts)[:-1]) for each in self.given)
        return list(map(self._block, self.activations, *parts))

    def _block(self, activation: Activation, vectors: Matrix, biases: Array) -> Matrix:
        """Return the weights on ``[z, 1, ‖z‖²]`` of neurons that are written as in the papers."""
        if activation not in RADIAL:
            return append_columns(vectors / self.width, biases, 0)
        if activation == "multiquadric":
            return append_columns(
                -2 * vectors, squared_norms(vectors) + (biases * self.width) ** 2, 1
            )
        if not (biases > 0).all():
            raise ValueError(
                "A gaussian neuron is exp(−b‖x − a‖²), so its bias b must be positive. For neurons "
                'of w·x + b, name their activation, such as "sigmoid".'
            )
        return scale_rows(lift_centres(vectors), -biases / self.width**2)

    def _draw_block(
        self,
        activation: Activation,
        count: int,
        sample: ReferenceSample,
        scaler: Scaler,
        rng: np.random.Generator,
    ) -> Matrix:
        radial, init = activation in RADIAL, self._init_of(activation)
        shape = (count, sample.rows.shape[1])
        if init not in _CENTRES or activation == "linear" or not sparse.issparse(sample.rows):
            require_memory(
                32.0 * count * shape[1],
                f"A layer of {count:,} neurons on {shape[1]:,} columns",
                'Lower n_neurons or, for sparse input, use init="data" or a radial activation.',
            )
        if activation == "linear":  # with fewer than the columns, random mixtures of them all
            links = (
                np.eye(*shape) if count >= shape[1] else rng.normal(size=shape) / shape[1] ** 0.5
            )
            return append_columns(_LINEAR_GAIN * links, 0, 0)
        if init == "uniform":
            vectors, biases = rng.uniform(size=shape), rng.uniform(size=count)
        elif init == "orthogonal":
            vectors = _orthonormal(count, shape[1], rng)[:, column_order(sample.rows).argsort()]
            biases = _orthonormal(count, 1, rng)[:, 0]
            if radial:  # these centres all lie near the mean, so each must reach every row
                biases = _radial_biases(activation, np.full(count, float(shape[1])))
        elif radial:
            place = _CENTRES.get(init)
            vectors = place(sample, scaler, count, rng) if place else rng.normal(size=shape)
            biases = _radial_biases(activation, _neighbour_distances(vectors, len(sample.weights)))
        elif init == "data":
            return _between_rows(
                sample, scaler, count, _RISE.get(str(activation), 1.0) / self.width, rng
            )
        else:
            if self.init == "auto" and shape[1] >= FEWEST_COLUMNS:
                vectors = hadamard_weights(*shape, rng)
            else:
                vectors = rng.normal(size=shape) / np.sqrt(shape[1])
            uniform_phase = activation == "fourier"
            biases = rng.uniform(0, 2 * np.pi, count) if uniform_phase else rng.normal(size=count)
        return self._block(activation, vectors, biases)


def weights_and_biases(layer: Layer) -> tuple[Array, Array]:
    """Undo `LayerSpec._block`: return a column of weights, or a centre, and a bias a neuron."""
    vectors, (biases, squares) = dense(layer.weights[:, :-2]), dense(layer.weights[:, -2:]).T
    vectors = vectors / np.where(layer.uses(*RADIAL), -2 * squares, 1)[:, None]
    reach = np.sqrt(np.maximum(biases - squared_norms(vectors), 0))
    kinds = [layer.uses("gaussian"), layer.uses("multiquadric")]
    return vectors.T, np.select(kinds, [-squares, reach], biases)


def _checked_pair(init: Any, fewest: int) -> tuple[Array, Array]:
    with suppress(TypeError, ValueError):
        weights, biases = (np.array(each, dtype=float) for each in init)
        fits = weights.ndim == 2 and fewest <= weights.shape[1] == biases.size == max(biases.shape)
        if fits and np.isfinite(weights).all() and np.isfinite(biases).all():
            return weights, biases.ravel()
    raise ValueError(
        "init, if not a word, must be a pair of finite arrays: weights of shape "
        "(n_columns, n_neurons), and biases of shape (n_neurons,)."
    )


def _orthonormal(n_rows: int, n_columns: int, rng: np.random.Generator) -> Array:
    """Return a uniformly drawn matrix whose rows or columns, whichever are fewer, are so."""
    q, r = np.linalg.qr(rng.normal(size=(max(n_rows, n_columns), min(n_rows, n_columns))))
    q *= np.sign(r.diagonal())
    return q if n_rows >= n_columns else q.T


def default_neurons(n_distinct_rows: int) -> int:
    """Return a neuron a row up to 1,000, and 2,000 from 4,000 rows on."""
    return min(n_distinct_rows, int(np.clip(n_distinct_rows // 2, *USUAL_NEURONS)))


def _radial_biases(activation: Activation, distances: Array) -> Array:
    """Return the b that suits each neuron's squared distance to its fellows."""
    if activation == "gaussian":
        return 1 / (_GAUSSIAN_REACH * distances)
    return np.sqrt(_MULTIQUADRIC_REACH * distances)


def _pairs(
    sample: ReferenceSample, scaler: Scaler, count: int, rng: np.random.Generator
) -> list[Matrix]:
    """Return the scaled ends of `count` pairs of rows, which differ if the sample allows."""
    size = len(sample.weights)
    first = rng.choice(size, count, p=sample.weights / sample.weights.sum())
    second = (first + rng.integers(1, max(size, 2), count)) % size
    return [scaler(sample.rows[ends]) for ends in (first, second)]


def _on_rows(
    sample: ReferenceSample, scaler: Scaler, count: int, rng: np.random.Generator
) -> Matrix:
    """Return different rows and, once they run out, points between two of them."""
    centres = scaler(sample.rows[draw_by_weight(sample.weights, count, rng)])
    if missing := count - centres.shape[0]:
        start, end = _pairs(sample, scaler, missing, rng)
        centres = stack_rows([centres, start + scale_rows(end - start, rng.uniform(size=missing))])
    return centres


def _in_groups(
    sample: ReferenceSample, scaler: Scaler, count: int, rng: np.random.Generator
) -> Matrix:
    """Return a centre in the group of each row that `_on_rows` might have taken."""
    rows = draw_by_weight(sample.weights, max(count, 8 * GROUP_ROWS), rng)
    shares = sample.weights[rows] / sample.weights[rows].sum()
    again = rng.choice(len(rows), max(0, count - len(rows)), p=shares)
    return centres_near(
        scaler(sample.rows[rows]), np.append(np.arange(len(rows))[:count], again), rng
    )


_CENTRES = {"data": _on_rows, "groups": _in_groups}


def _neighbour_distances(centres: Matrix, n_rows: int) -> Array:
    """Return each centre's squared distance to its `_NEIGHBOUR`-th nearest fellow.

    In a huge layer only the first `n_rows` are fellows, since all pairs would outcost the fit.
    """
    count, n_columns = centres.shape
    if not sparse.issparse(centres):
        centres = centres - middle_of(centres)
    rank = min(_NEIGHBOUR, count - 1)
    fellows = centres if count <= _MOST_PAIRED else centres[: max(n_rows, rank + 1)]
    distances = np.empty(count)
    with one_thread_if_short(2 * fellows.shape[0] * centres.size):
        for k in range(0, count, 256):
            block = squared_distances(centres[k : k + 256], fellows)
            distances[k : k + 256] = np.partition(block, rank)[:, rank]
    # A tight cluster of near copies must not make neurons so narrow that rounding shapes them.
    distances = np.maximum(distances, 1e-4 * squared_norms(centres))
    return np.where(distances > 0, distances, distances.max() or n_columns)


def _between_rows(
    sample: ReferenceSample, scaler: Scaler, count: int, rise: float, rng: np.random.Generator
) -> Matrix:
    """Return neurons that each point from one row to another, and bend between the two."""
    start, end = _pairs(sample, scaler, count, rng)
    differences = end - start
    lengths = squared_norms(differences)
    vectors = scale_rows(differences, rise / np.where(lengths > 0, lengths, 1))
    bends = start + scale_rows(differences, rng.uniform(size=count))
    return append_columns(vectors, -row_products(vectors, bends), 0)
