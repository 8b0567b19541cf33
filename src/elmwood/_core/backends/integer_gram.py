"""HᵀH from activations rounded to 12 bits: an exact product of integers, faster than float32's.

Rounding adds about ``rows × step² / 12`` to the diagonal, which is taken off again (Sheppard's
correction). Predictions use the unrounded activations. A row that the integers cannot hold is
summed in float64 instead. Targets and direct links span far more than a neuron does, so they go in
the rows' tail, where each keeps 23 bits as a whole number and a remainder.
"""

import math
import threading
from dataclasses import replace
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from elmwood._core.backends.backend import GramJob, GramSum
from elmwood._core.backends.panels import PackedLayer, pack
from elmwood._core.features.activations import BOUNDED
from elmwood._core.features.distances import lift_rows
from elmwood._core.features.layer import Layer
from elmwood._core.features.samples import subsample
from elmwood._native import DEPTHS, PANELS, kernels
from elmwood._utils.matrices import as_floats, squared_norms, stack_rows
from elmwood._utils.types import Array, Matrix

LIMIT = 2047
_TARGET_SCALE, _REMAINDER_SCALE = 256, 2 * LIMIT  # targets come in units of their spread
_MOST_LINKS = 0.5  # of a layer; each takes two lanes, so with more float32 is as quick
_LIGHTEST = 1 / 64  # a lighter share of the unit weight would lose over three bits
_HEADROOM = 1.5


def output_ranges(layer: Layer) -> Array | None:
    """Return the least and the greatest output that each neuron's integers must cover.

    They depend on the layer alone, so that it does not matter how the rows come in batches.
    """
    names = np.repeat(list(map(str, layer.activations)), layer.counts)
    ranges = np.array([BOUNDED.get(str(name), (0.0, 0.0)) for name in layer.activations], float)
    low, high = np.repeat(ranges, layer.counts, axis=0).T
    if (unbounded := high == 0).any():
        if layer.ranges is None:
            return None
        # A neuron's input, from the middle of the rows to a typical corner of their box.
        box, weights = layer.scaler(layer.ranges), layer.weights[unbounded]
        middle = np.clip(0, *box)
        sides, curvature = abs(box - middle).max(axis=0), weights[:, -1]
        slopes = weights[:, :-2] + 2 * np.outer(curvature, middle)
        reach = _HEADROOM * np.sqrt(squared_norms(slopes * sides)) + curvature * (sides @ sides)
        centre = (weights @ lift_rows(middle[None]).T).ravel()
        top, kinds = np.maximum(centre + reach, 0), names[unbounded]
        high[unbounded] = np.select(
            [kinds == "square", kinds == "multiquadric"],
            [(abs(centre) + reach) ** 2, np.sqrt(top)],
            top,
        )
        high[high == 0] = 1e-9  # a neuron that no row is expected to reach
        links, room = kinds == "linear", 4 * reach + 1e-9  # they have bits to spare
        low[names == "linear"] = (centre - room)[links]
        high[names == "linear"] = (centre + room)[links]
    return np.array([low, high]) if ((high - low > 1e-20) & (high - low < 1e20)).all() else None


def suits(layer: Layer, ranges: Array, spread: Array) -> bool:
    """Tell whether links are few, and the neurons move enough for rounding to act as noise."""
    links, moves = layer.uses("linear"), spread / (ranges[1] - ranges[0])
    return bool(links.mean() <= _MOST_LINKS and np.median(moves[~links]) >= 1 / 64)


def unit_weight(weights: Array | None) -> float | None:
    """Return the weight of a row at full scale, or None if most weights lie far from any one."""
    if weights is None:
        return 1.0
    some = weights[subsample(len(weights), weights, 1000, np.random.default_rng(0))]
    unit = float(some[some / 4 <= np.quantile(some, 0.5, method="lower")].max())
    # A little room above the sample's largest keeps the table's largest out of float64.
    unit = min(1.25 * unit, float(weights.max()))
    return unit if np.mean((some <= unit) & (some >= _LIGHTEST * unit)) >= 0.8 else None


class IntegerGramSum(GramSum):
    """Each thread adds to its own int64 tiles, whose total is the same in any order."""

    def __init__(self, layer: Layer, job: GramJob, name: str, ranges: Array, unit: float) -> None:
        centre, scale = np.array([ranges.mean(0), 2 * LIMIT / (ranges[1] - ranges[0])], np.float32)
        super().__init__(layer, replace(job, shift=centre.astype(float)))
        self._name, self._unit, links = name, unit, layer.uses("linear")
        self._n_links, self._panel = int(links.sum()), PANELS[name]
        self._neurons, self._links = _packed_apart(layer, self._panel, centre, scale)
        packed = self._neurons
        self._centre, self._scale = packed.spread(centre[~links]), packed.spread(scale[~links])
        tail_scales = np.append(scale[links], np.full(job.n_targets + 1, float(_TARGET_SCALE)))
        self._lanes = np.append(packed.lanes, packed.n_lanes + np.arange(2 * len(tail_scales)))
        self._steps = 1 / np.append(scale[~links], np.outer(tail_scales, [1, _REMAINDER_SCALE]))
        in_tail = np.append(links, np.ones(job.n_targets + 1, bool))
        self._places = np.argsort(np.argsort(in_tail, kind="stable"))  # of each feature in the sums
        n_panels = self._lanes[-1] // packed.width + 1
        self._shape = n_panels * (n_panels + 1) // 2, packed.width, packed.width
        self._inexact = ~layer.uses("step")[~links]
        self._tiles: dict[int, Array] = {}
        self._waiting: list[Any] = []  # rows for float64
        self._n_rounded, self._has_floats = 0, False
        # About a tenth of a second of work, which is how long Ctrl-C waits.
        depth = DEPTHS[name]
        self.block_rows = depth * max(1, min(10**10 // self.width**2, 16_000) // depth)
        self.block_bytes = 8 * math.prod(self._shape) + 2 * depth * self.width

    def block(self, rows: Matrix, targets: Array, weights: Array | None) -> Any:
        floats, split = as_floats(rows), self._n_links
        tail = np.empty((len(targets), split + targets.shape[1] + 1), np.float32)
        tail[:, split:-1], tail[:, -1] = _TARGET_SCALE * targets, _TARGET_SCALE
        if self._links:
            kernels.features(self._name, self._links.arrays, floats, tail[:, :split])
        roots = np.ones(len(targets), np.float32)
        if weights is not None:
            fits = (weights <= self._unit) & (weights >= _LIGHTEST * self._unit)
            roots[...] = np.sqrt(np.where(fits, weights, 0) / self._unit)
        if (tiles := self._tiles.get(thread := threading.get_ident())) is None:
            tiles = self._tiles[thread] = np.zeros(self._shape, np.int64)
        kernels.add_gram(
            self._name, self._neurons.arrays, floats, self._centre, self._scale, tail, roots, tiles
        )
        n_rounded = np.count_nonzero(roots)
        rest = np.flatnonzero(roots == 0 if weights is None else (roots == 0) & (weights > 0))
        return n_rounded, rows[rest], targets[rest], None if weights is None else weights[rest]

    def add(self, block: Any) -> None:
        n_rounded, *rest = block
        self._n_rounded += n_rounded
        if len(rest[1]):
            self._waiting.append(rest)
        if sum(len(each[1]) for each in self._waiting) >= 2048:  # each addition costs L² besides
            self._add_waiting()

    def total(self) -> Array:
        self._add_waiting()
        steps, size, width = self._steps, len(self._steps), self.width
        out, scaled = np.empty((size, size)), steps * self._unit
        ends = np.bincount(self._lanes // self._panel).cumsum()
        for i, (start, stop) in enumerate(pairwise([0, *ends])):
            own = slice(i * (i + 1) // 2, (i + 1) * (i + 2) // 2)
            tiles = reduce(np.add, (each[own] for each in self._tiles.values()))
            # Tile (i, j) has panel i's lanes down and panel j's across.
            strip = tiles[:, : stop - start].transpose(1, 0, 2).reshape(stop - start, -1)
            units = np.outer(scaled[start:stop], steps[:stop])
            strip = strip.take(self._lanes[:stop], axis=1) * units
            out[start:stop, :stop], out[:stop, start:stop] = strip, strip.T
        split = len(self._inexact)
        out[split:width] = out[split::2] + out[split + 1 :: 2]
        out[:, split:width] = out[:, split::2] + out[:, split + 1 :: 2]
        out, neurons = out[:width, :width], np.arange(split)
        ridges = self._unit * self._n_rounded * steps**2 / 12
        out[neurons, neurons] -= ridges[:split] * self._inexact
        link_remainders = ridges[split + 1 :: 2][: self._n_links]
        self.rounding = float(np.append(ridges[:split], link_remainders).max())
        if (np.diff(self._places) < 0).any():
            out = out[np.ix_(self._places, self._places)]
        return np.add(out, super().total(), out=out) if self._has_floats else out

    def _add_waiting(self) -> None:
        if self._waiting:
            rows, targets, weights = zip(*self._waiting, strict=True)
            joined = None if weights[0] is None else np.concatenate(weights)
            super().add(super().block(stack_rows(list(rows)), np.concatenate(targets), joined))
            self._waiting, self._has_floats = [], True


def _packed_apart(
    layer: Layer, width: int, centre: Array, scale: Array
) -> tuple[PackedLayer, PackedLayer | None]:
    """Return a layer without its links, and the links alone, centred and scaled."""
    rest, links = layer, layer.uses("linear")
    if links.any():
        kinds = zip(layer.activations, layer.counts, strict=True)
        names, counts = zip(*(each for each in kinds if each[0] != "linear"), strict=True)
        rest = Layer(layer.scaler, layer.weights[~links], names, counts)
    neurons = pack(rest, width)
    assert neurons is not None
    if rest is layer:
        return neurons, None
    weights = layer.weights[links]
    weights[:, -2] -= centre[links]
    weights *= scale[links, None]
    return neurons, pack(Layer(layer.scaler, weights, ("linear",), (len(weights),)), width)
