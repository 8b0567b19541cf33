"""Readouts of a hidden layer that vary little along a graph: US-ELM and SS-ELM."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from scipy import linalg, sparse
from scipy.special import softmax

from elmwood._core.backends.passes import features_of
from elmwood._core.backends.workers import Workers
from elmwood._core.features.maps import FeatureMap
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.fitting import fit_features, solve_kernel
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit, Problem
from elmwood._core.ridge.solve import precisions_for
from elmwood._core.validation.held_out import HeldOut
from elmwood._models.embedding.landmarks import RowGraph
from elmwood._models.embedding.responses import graph_responses, signs_of
from elmwood._utils.matrices import gram_of, row_products
from elmwood._utils.memory import require_memory
from elmwood._utils.options import draw_seed
from elmwood._utils.types import Array, Matrix

# Strengths are relative: at 1, the graph's penalty on the roughest direction equals the ridge's.
STRENGTHS = (0.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6)

_SELECTION_ROWS = 600
# A strength's share is its leave-one-out likelihood to this power. Below 1, since those outputs
# come from nearly the same fit, and are not independent evidence.
_TEMPERING = 0.3
_LEAST_SHARE = 0.02
_MOST_SPARE_RESPONSES = 60  # beyond one a class; their cost grows with the square of their number

# From a strength to the matrix by which hidden outputs are multiplied before the ridge solve.
Family = Callable[[float], Array]


@dataclass(frozen=True, eq=False)
class _Projected:
    features: FeatureMap
    matrix: Array

    @property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    def fill(self, rows: Matrix, out: Array) -> Array:
        inner = self.features.fill(rows, np.empty((rows.shape[0], self.features.n_features)))
        out[...] = inner @ self.matrix
        return out


def _on_graph(
    layer: FeatureMap, X: Matrix, graph: RowGraph, workers: Workers
) -> tuple[Array, Array, Array]:
    """Return the centred H of the graph's rows, its mean, and Hᵀ𝐋H for the Laplacian 𝐋 = D − W."""
    n_rows, size = len(graph.rows), layer.n_features
    require_memory(
        8.0 * size * (2 * n_rows + 6 * size),  # Hᵀ𝐋H couples the rows, so H is held
        f"A graph penalty on {n_rows:,} rows and {size:,} neurons",
        "Lower n_neurons.",
    )
    precision = precisions_for("auto", n_rows, size)[0]
    hidden = features_of(layer, X[graph.rows], precision, workers)
    mean = hidden.mean(axis=0, dtype=float)
    hidden -= mean.astype(precision)
    laplacian = (sparse.diags_array(graph.links.sum(axis=1)) - graph.links).astype(precision)
    roughness = (hidden.T @ (laplacian @ hidden)).astype(float)
    return hidden, mean, (roughness + roughness.T) / 2


def _whitening(roughness: Array) -> Family:
    """Return the matrices P with ``PPᵀ = (I + λHᵀ𝐋H)⁻¹``, which turn that penalty into a ridge."""
    values, vectors = np.linalg.eigh(roughness)
    values = np.maximum(values, 0) / (values[-1] or 1)
    return lambda strength: vectors / np.sqrt(1 + strength * values)


def unsupervised_readout(
    layer: FeatureMap,
    X: Matrix,
    graph: RowGraph,
    n_components: int,
    strength: float,
    workers: Workers,
) -> Model:
    """Solve ``HᵀHv = μ(I + λHᵀ𝐋H)v`` for the largest μ, with each ``‖Hv‖ = 1``."""
    hidden, mean, roughness = _on_graph(layer, X, graph, workers)
    whitening = _whitening(roughness)(strength)
    whitened = whitening.T @ gram_of(hidden).astype(float) @ whitening
    size = len(whitened)
    values, vectors = linalg.eigh(whitened, subset_by_index=(max(0, size - n_components), size - 1))
    if (rank := np.count_nonzero(values > 1e-12 * values[-1])) < n_components:
        raise ValueError(
            f"n_components={n_components} is too many: the hidden outputs vary in only {rank} "
            "directions. Lower it, or add neurons or rows."
        )
    coef = (whitening @ vectors / np.sqrt(values))[:, ::-1]
    coef = coef * signs_of(hidden @ coef.astype(hidden.dtype))
    return Model(layer, Readout(coef, -mean @ coef), "float64")


def laplacian_family(layer: FeatureMap, X: Matrix, graph: RowGraph, workers: Workers) -> Family:
    """Return the family under which a ridge solve is ``(HₗᵀHₗ + λHᵀ𝐋H + αI)B = HₗᵀY``."""
    return _whitening(_on_graph(layer, X, graph, workers)[2])


def spectral_family(
    layer: FeatureMap,
    X: Matrix,
    graph: RowGraph,
    n_classes: int,
    rng: np.random.Generator,
    workers: Workers,
) -> Family:
    """Return the family that sets a spectral embedding, ever heavier, beside the hidden outputs.

    The labels are kept out of the graph, or leave-one-out errors could not tell when it does harm.
    """
    count = min(n_classes + min(2 * n_classes, _MOST_SPARE_RESPONSES), len(graph.rows) - 1)
    responses, nodes = graph_responses(graph.links, count), X[graph.rows]
    embedding = fit_features(layer, Problem(nodes, responses, workers=workers), rng).model.readout
    few = nodes[:: 1 + len(responses) // 1000]
    spread = features_of(layer, few, "float64", workers).var(axis=0)
    # The smoother a response, the more it weighs. Its roughness is 1 − λ.
    roughness = np.maximum(1 - row_products(responses.T, (graph.links @ responses).T), 1e-12)
    shares = 1 / (roughness + 0.1 * roughness[min(n_classes, count) - 1])
    unit = embedding.coef * np.sqrt(1e-3 * spread.sum() * shares / (responses.var(axis=0) @ shares))
    return lambda strength: np.hstack([np.eye(len(unit)), np.sqrt(strength) * unit])


def fit_smoothly(
    layer: FeatureMap,
    family: Family,
    strengths: tuple[float, ...],
    problem: Problem,
    loss_of: Callable[[HeldOut], float],
    rng: np.random.Generator,
) -> tuple[Fit, float]:
    """Fit the labelled rows at each strength, and average the fits by how well each predicts.

    A few labels cannot single out the best strength. Also returns the one with the largest share.
    """
    shares = {strengths[0]: 1.0}
    if len(strengths) > 1:
        shares = _shares_of(layer, family, strengths, problem, loss_of, rng)
    seed, fits = draw_seed(rng), {}
    for strength in shares:
        matrix, exact = family(strength), replace(problem, precision="float64")
        fit = fit_features(_Projected(layer, matrix), exact, np.random.default_rng(seed))
        readout = Readout(matrix @ fit.model.readout.coef, fit.model.readout.intercept)
        fits[strength] = replace(fit, model=Model(layer, readout, "float64"), moments=None)

    def mean(part: str) -> Array:
        parts = [attrgetter(part)(fit) for fit in fits.values()]
        return np.average(parts, axis=0, weights=list(shares.values()))

    main = max(shares, key=shares.__getitem__)
    held_out = fits[main].held_out
    assert held_out is not None
    readout = Readout(mean("model.readout.coef"), mean("model.readout.intercept"))
    held_out = replace(held_out, outputs=mean("held_out.outputs"))
    return replace(fits[main], model=Model(layer, readout, "float64"), held_out=held_out), main


def _shares_of(
    layer: FeatureMap,
    family: Family,
    strengths: tuple[float, ...],
    problem: Problem,
    loss_of: Callable[[HeldOut], float],
    rng: np.random.Generator,
) -> dict[float, float]:
    """Return the strengths worth fitting, each with its share."""
    X, workers = problem.X, problem.workers
    few = problem.validation_rows(_SELECTION_ROWS, rng)
    hidden = features_of(layer, X[few.indices], "float64", workers)
    hidden -= hidden.mean(axis=0)

    def loss_at(strength: float) -> float:
        projected = hidden @ family(strength)
        _, held_out = solve_kernel(projected @ projected.T, problem, few, rng)
        assert held_out is not None
        return loss_of(held_out)

    shares = softmax([-_TEMPERING * len(few) * loss_at(each) for each in strengths])
    # With more labels than were compared, each fit is costly and the choice matters less.
    least = _LEAST_SHARE if few.complete else shares.max()
    return {each: share for each, share in zip(strengths, shares, strict=True) if share >= least}
