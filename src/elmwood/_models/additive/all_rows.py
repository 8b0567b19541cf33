"""The additive model's response on a table that lies in partitions.

Each partition's rows are placed on the grids once, and kept. A pass sends them the nodes' values,
and adds up what the in-memory `Point` gives for each. The sample supplies the preconditioner, and
the rows that are held out: those are taken off the sums again.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from elmwood._core.backends.histograms import grid_outputs, grid_sums
from elmwood._core.backends.partitions import Partitions
from elmwood._core.backends.workers import Workers
from elmwood._core.features.grids import Grids
from elmwood._core.features.hashing import find_known, hash_rows
from elmwood._core.glm.evidence import State
from elmwood._core.glm.losses import Family
from elmwood._core.glm.response import Point, Response
from elmwood._core.validation.whole import Block
from elmwood._models.additive.axes import Term, place_rows
from elmwood._models.additive.layer import AdditiveLayer
from elmwood._models.additive.observations import Observations
from elmwood._utils.types import Array

_ONE_THREAD = 1  # for each partition, since several are worked on at once
_SLACK = 0.01  # of the degrees of freedom. Noise costs half of those in log-likelihood
_MISSED = 8  # a neuron with so many times the weight that the sample suggests gets its own


@dataclass(frozen=True, eq=False)
class _Part:
    """One partition's rows on the grids: a design whose neurons are the nodes."""

    grids: Grids
    response: Response
    copies: tuple[Array, Array]  # the places of the sample's hashes that it has, and their weights

    def outputs(self, coef: Array) -> Array:
        return grid_outputs(self.grids, coef, Workers(_ONE_THREAD))

    def sums(self, values: Array) -> Array:
        return grid_sums(self.grids, values, Workers(_ONE_THREAD))


@dataclass(frozen=True, eq=False)
class AllRows(Response):
    """Its own targets and weights are the sample's. Its sums are those of every row."""

    _: KW_ONLY
    parts: Partitions
    at_nodes: Array  # the rows' weight at each node, of which the first is the intercept's
    removed: Array  # the weight that leaves the table with each row of the sample
    scale: float  # what a weight counts for, now that the table's copies are known
    leaving: Array | None = None

    @property
    def count(self) -> float:
        return self.scale * float(self.at_nodes[0])

    def at(self, design: Any, family: Family, coef: Array) -> Point:
        return _SummedPoint(self, design, family, coef)

    def without(self, leaving: Array) -> Self:
        return replace(self, leaving=leaving)

    def resumed(self, state: State, layer: AdditiveLayer) -> State:
        """Return the sample's fit, in which groups that were too faint get another chance."""
        faint = state.dispersion / state.point(layer).curvatures.sum()
        return replace(state, response=self, variances=np.maximum(state.variances, faint))

    def totals(self, at_nodes: Array, finish: Callable[[Array], Array]) -> tuple[Array, ...]:
        """Return the weighted totals of the targets, and of a function of the scores."""
        return self.parts.total(partial(_totals, at_nodes, finish))


@dataclass(frozen=True, eq=False)
class _SummedPoint(Point):
    response: AllRows
    design: AdditiveLayer

    @cached_property
    def _first_order(self) -> tuple[Array, ...]:
        return self._summed(_first_order)

    @cached_property
    def _left_out(self) -> Point | None:
        if (leaving := self.response.leaving) is None:
            return None
        rows = Response(self.response.Y, self.response.scale * leaving)
        return rows.at(self.design, self.family, self.coef)

    @property
    def losses(self) -> Array:
        return self._first_order[0] - (self._left_out.losses if self._left_out else 0)

    @property
    def squares(self) -> float:
        return float(self._first_order[1])

    @property
    def descent(self) -> Array:
        every = self.design.from_nodes(self._first_order[2])
        return every - (self._left_out.descent if self._left_out else 0)

    def times_hessian(self, direction: Array) -> Array:
        (every,) = self._summed(partial(_times_hessian, self.design.at_nodes(direction)))
        left_out = self._left_out.times_hessian(direction) if self._left_out else 0
        return self.design.from_nodes(every) - left_out

    def gram(self, design: Any) -> tuple[Array, Array]:
        """Scale the sample's up, but take the levels that it nearly missed from the table."""
        (at_nodes,) = self._summed(_curvatures)
        weights = self.curvatures * (at_nodes[0] / self.curvatures.sum())
        (gram, sampled), diagonal = design.gram(weights), design.basis.power(2).T @ at_nodes
        own = diagonal[design.in_gram]
        gram.flat[:: len(gram) + 1] += own * (own > _MISSED * sampled[design.in_gram])
        diagonal[design.in_gram] = gram.diagonal()
        return gram, diagonal

    def _summed(self, work: Callable[[Point], tuple[Any, ...]]) -> tuple[Array, ...]:
        at_point = partial(_at_point, work, self.family, self.design.at_nodes(self.coef))
        return tuple(self.response.scale * each for each in self.response.parts.total(at_point))


@contextmanager
def all_rows(data: Observations, layer: AdditiveLayer, state: State) -> Iterator[AllRows]:
    """Yield the response of the table that these observations are a sample of."""
    assert data.whole is not None
    known, places = np.unique(_hashes(data.X, data.Y), return_inverse=True)
    units = state.family.standardise(data.Y, data.weights)[1:]
    terms = [each.term for each in layer.parts]
    placed = data.whole.blocks.mapped(partial(_placed, terms, state.family, units, known))
    with placed.kept("Placing the rows") as parts:
        at_nodes, copies = parts.total(partial(_weights, len(known)))
        of_inputs, of_rows = np.maximum(copies[places.reshape(2, -1)], data.weights)
        # As in `DistinctRows`: copies leave together, and repeated measurements one at a time.
        is_apart = (of_inputs > of_rows * (1 + 1e-9)) | (data.removed < data.weights * (1 - 1e-9))
        removed = np.where(is_apart, np.minimum(data.removed, data.weights / data.copies), of_rows)
        before, after = (
            (data.weights @ (1 / r)) / (data.weights @ r) for r in (data.removed, removed)
        )
        yield AllRows(
            state.response.Y,
            state.response.weights,
            slack=max(1.0, _SLACK * state.freedom),
            parts=parts,
            at_nodes=at_nodes,
            removed=removed,
            scale=float(np.sqrt(after / before)),
        )


def _hashes(X: Array, Y: Array) -> Array:
    """Return those of the inputs, and then those of the whole rows."""
    inputs, (fractions, powers) = hash_rows(X), np.frexp(Y.astype(float))
    rounded = np.hstack([fractions.astype(np.float32), powers])  # since both were scaled apart
    return np.append(inputs, inputs + hash_rows(rounded, salt=1) + np.uint64(1))


def _placed(
    terms: Sequence[Term], family: Family, units: tuple[Array, ...], known: Array, block: Block
) -> _Part:
    (factor, shift), Y = units, block.Y
    if not family.link.gives_logits:
        Y = Y * np.exp(-shift) if family.link.multiplies else Y / factor - shift / factor
    hits, places = find_known(_hashes(block.X, block.Y), known)
    grids = place_rows(terms, block.X, Workers(_ONE_THREAD))
    response = Response(np.ascontiguousarray(Y)[:, None], block.weights[:, None])
    return _Part(grids, response, (places, block.weights[hits % len(Y)]))


def _weights(n_hashes: int, part: _Part) -> tuple[Array, ...]:
    return part.sums(part.response.weights[:, 0]), np.bincount(*part.copies, n_hashes)


def _at_point(
    work: Callable[[Point], tuple[Any, ...]], family: Family, at_nodes: Array, part: _Part
) -> tuple[Any, ...]:
    return work(part.response.at(part, family, at_nodes))


def _first_order(here: Point) -> tuple[Any, ...]:
    return here.losses, here.squares if here.family.loss.has_dispersion else 0.0, here.descent


def _times_hessian(direction: Array, here: Point) -> tuple[Array]:
    return (here.times_hessian(direction),)


def _curvatures(here: Any) -> tuple[Array]:
    return (grid_sums(here.design.grids.squared(), here.curvatures, Workers(_ONE_THREAD)),)


def _totals(at_nodes: Array, finish: Callable[[Array], Array], part: _Part) -> tuple[Array, ...]:
    weights = part.response.weights[:, 0]
    return weights @ part.response.Y[:, 0], weights @ finish(part.outputs(at_nodes))
