"""Kernel models solved in overlapping cells, and how they answer together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.spatial.distance import cdist

from elmwood._core.backends.backend import Backend
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.background import evenly
from elmwood._core.features.curves import FEW_ROWS
from elmwood._core.features.kernels import Kernel
from elmwood._core.functions.function import Function
from elmwood._models.auto.cells import Partition
from elmwood._models.auto.local_problem import KernelSetting
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.matrices import middle_of
from elmwood._utils.types import Array

_QUERY_CELLS = 4_000_000  # of the rows that are routed to cells at a time
_KEPT_BYTES = 2**27
_CENTRES = WeakKeyDictionary[Any, dict[int, list[Array]]]()  # apart, so that no pickle holds them
_METRICS = {
    "exponential": "euclidean",
    "laplacian": "cityblock",
    "matern": "euclidean",
    "rbf": "sqeuclidean",
}
_KERNEL_NAMES = {
    "exponential": "Laplace (L2)",
    "laplacian": "Laplace (L1)",
    "matern": "Matérn 3/2",
    "rbf": "Gaussian",
}


@dataclass(frozen=True, eq=False)
class KernelComponent:
    """One kernel's solution in every cell."""

    transform: InputTransform
    setting: KernelSetting
    gammas: Array  # one for each cell
    intercepts: Array  # a row for each cell
    coef: Array  # a row for each of `LocalKernels.members`
    share: float = 1.0  # of the ensemble, by which the weights are already multiplied


@dataclass(frozen=True, eq=False)
class LocalKernels(Function):
    """The sum of some components, averaged over the cells that are nearest to a row."""

    X: Array  # the centres
    partition: Partition
    members: Array  # those of each cell, one cell after another
    ends: Array  # where each cell's members end
    components: tuple[KernelComponent, ...]
    holds_rows: bool = True  # whether the centres are the training rows, and not stand-ins

    @property
    def n_outputs(self) -> int:
        return self.components[0].coef.shape[1]

    def rows_held(self, asked: bool) -> Iterator[str]:
        if self.holds_rows:
            yield f"all {len(self.X):,} distinct ones, for its kernels"

    @property
    def background(self) -> Array:
        return evenly(self.X)

    def outputs(self, X: Array, workers: Workers) -> Array:
        out = np.zeros((len(X), self.n_outputs))
        if len(X) <= FEW_ROWS:
            return self._for_few(X, out, workers)

        for block in split_rows(len(X), _QUERY_CELLS // X.shape[1] + 1):
            self._add_outputs(X[block], out[block], workers)
        return out

    def _add_outputs(self, X: Array, out: Array, workers: Workers) -> None:
        def placed(transform: InputTransform) -> Array:
            parts = split_rows(len(X), 4096)
            return np.concatenate(workers.quiet().map(lambda rows: transform(X[rows]), parts, ""))

        def answer(task: tuple[int, Array, Array]) -> tuple[Array, Array]:
            cell, rows, shares = task
            own = [each[rows] for each in points]
            return rows, shares[:, None] * self._in_cell(cell, own, workers.backend)

        def add(result: tuple[Array, Array]) -> None:
            out[result[0]] += result[1]

        points = [placed(each.transform) for each in self.components]
        tasks = [
            (cell, rows[part], shares[part])
            for cell, (rows, shares) in enumerate(self.partition.shares(X, workers))
            if len(rows)
            for part in split_rows(len(rows), 2048)
        ]
        workers.run(answer, tasks, "Predicting", collect=add)

    def describe(self, total: float) -> list[str]:
        """Give a line on the cells, and one on each kernel, with its share of some total."""
        count, kind = len(self.ends), "distinct rows" if self.holds_rows else "stand-ins for rows"
        cells = "one exact solve" if count == 1 else f"{count:,} overlapping cells"
        return [f"{len(self.X):,} {kind} in {cells}"] + [
            f"  {each.share / (total or 1):4.0%} {_KERNEL_NAMES[each.setting.kernel]} kernel, "
            f"scaling: {each.transform.kind}, relative gamma {each.setting.relative_gamma:.3g}, "
            f"alpha {each.setting.alpha:.2g}"
            for each in self.components
        ]

    def _span(self, cell: int) -> slice:
        return slice(self.ends[cell - 1] if cell else 0, self.ends[cell])

    def _centres(self, cell: int) -> list[Array]:
        """Return a cell's centres as each component sees them, and keep them: they are slow."""
        kept = _CENTRES.setdefault(self, {})
        if (centres := kept.get(cell)) is None:
            rows = self.X[self.members[self._span(cell)]]
            centres = [each.transform(rows) for each in self.components]
            if len(kept) * sum(each.nbytes for each in centres) < _KEPT_BYTES:
                kept[cell] = centres
        return centres

    def _for_few(self, X: Array, out: Array, workers: Workers) -> Array:
        """Answer on this thread."""
        points = [each.transform(X) for each in self.components]
        cells, shares = self.partition.nearest(X, workers)
        for row, place in zip(*shares.nonzero(), strict=True):
            own, centres = self._span(cell := cells[row, place]), self._centres(cell)
            for each, near, point in zip(self.components, centres, points, strict=True):
                distances = cdist(point[row, None], near, _METRICS[each.setting.kernel])[0]
                values = Kernel(each.setting.kernel, each.gammas[cell]).of_distances(distances)
                out[row] += shares[row, place] * (values @ each.coef[own] + each.intercepts[cell])
        return out

    def _in_cell(self, cell: int, points: list[Array], backend: Backend) -> Array:
        """Return one cell's outputs for some rows, given as each component sees them."""
        own, n_rows = self._span(cell), len(points[0])
        out = np.tile(sum(each.intercepts[cell] for each in self.components), (n_rows, 1))
        for each, centres, rows in zip(self.components, self._centres(cell), points, strict=True):
            if not (coef := each.coef[own]).any():  # the cell's rows all have the same target
                continue
            middle, kernel = middle_of(centres), Kernel(each.setting.kernel, each.gammas[cell])
            centres = centres - middle
            for part in split_rows(n_rows, 512 if self.X.shape[1] > 50 else 128):
                block = np.empty((part.stop - part.start, len(centres)))
                out[part] += backend.kernel(kernel, rows[part] - middle, centres, block) @ coef
        return out


def mix_kernels(weighted: list[tuple[LocalKernels, float]]) -> LocalKernels:
    """Fold a weighted sum of models on the same cells into one, which has each kernel once."""
    groups: dict[KernelSetting, list[tuple[KernelComponent, float]]] = {}
    for model, weight in weighted:
        for each in model.components:
            groups.setdefault(each.setting, []).append((each, weight))
    components, first = [], weighted[0][0]
    for group in groups.values():
        linear = ("intercepts", "coef", "share")
        mixed: Any = {name: sum(w * getattr(each, name) for each, w in group) for name in linear}
        if not first.holds_rows and len(first.ends) > 1:  # which halves a large file
            mixed["coef"] = mixed["coef"].astype(np.float32).astype(float)
        components.append(replace(group[0][0], **mixed))
    return replace(first, components=tuple(components))
