"""Readouts of a hidden layer that vary little along a graph: US-ELM and SS-ELM."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg, sparse

from elmwood.backends.rows import features_of
from elmwood.backends.threads import Workers
from elmwood.common.matrices import row_products
from elmwood.common.memory import require_memory
from elmwood.common.types import Array, Matrix
from elmwood.engine.distinct import distinct_rows
from elmwood.engine.model import Fit, HeldOut, Model, Problem
from elmwood.engine.solve import fit_features, precisions_for, solve_dual
from elmwood.features.maps import FeatureMap
from elmwood.linalg.ridge import Readout
from elmwood.spectral.landmarks import RowGraph
from elmwood.spectral.responses import graph_responses, signs_of

# Strengths are relative: at 1, the graph's penalty on the roughest direction equals the ridge's.
STRENGTHS = (0.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6)

_SELECTION_ROWS = 600
_DOUBT = 1.1  # a loss within this factor of the least counts as a tie
_RESPONSES_PER_CLASS = 3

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
    whitened = whitening.T @ (hidden.T @ hidden).astype(float) @ whitening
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
    count = min(_RESPONSES_PER_CLASS * n_classes, len(graph.rows) - 1)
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
    """Fit the labelled rows at the strength that leave-one-out outputs favour; return it too."""
    strength = strengths[0]
    if len(strengths) > 1:
        few = distinct_rows(
            problem.X, problem.Y, problem.weights, _SELECTION_ROWS, rng, problem.workers
        )
        hidden = features_of(layer, problem.X[few.indices], "float64", problem.workers)
        hidden -= hidden.mean(axis=0)

        def loss_at(strength: float) -> float:
            projected = hidden @ family(strength)
            *_, held_out = solve_dual(projected @ projected.T, problem, few, rng)
            assert held_out is not None
            return loss_of(held_out)

        # A few labels estimate the loss roughly, and the graph helps more often than it harms.
        losses = {each: loss_at(each) for each in strengths}
        strength = max(each for each in strengths if losses[each] <= _DOUBT * min(losses.values()))
    matrix = family(strength)
    fit = fit_features(_Projected(layer, matrix), replace(problem, precision="float64"), rng)
    readout = Readout(matrix @ fit.model.readout.coef, fit.model.readout.intercept)
    return replace(fit, model=Model(layer, readout, "float64"), moments=None), strength
