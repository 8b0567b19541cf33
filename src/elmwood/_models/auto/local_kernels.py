"""The fitted experts, and how they answer together."""

from dataclasses import dataclass

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.kernels import Kernel
from elmwood._core.linalg.ridge import Readout
from elmwood._core.problem import Model
from elmwood._models.auto.cells import Partition
from elmwood._models.auto.local_problem import Setting
from elmwood._models.auto.lookup import Recall
from elmwood._models.auto.transforms import View
from elmwood._utils.matrices import middle_of
from elmwood._utils.types import Array

_QUERY_ROWS = 200_000  # rows routed to cells at a time


@dataclass(frozen=True, eq=False)
class Voice:
    """One kernel of the blend."""

    view: View
    setting: Setting
    weight: float


@dataclass(frozen=True, eq=False)
class Expert:
    """One cell's rows and, for each voice, its γ and its output weights, already blended."""

    rows: Array
    gammas: Array
    coefs: Array  # voices × rows × outputs
    intercept: Array


@dataclass(frozen=True, eq=False)
class Committee:
    """Outputs are ``unit * (first stage + the nearest cells' experts) + origin``."""

    X: Array
    partition: Partition
    voices: tuple[Voice, ...]
    experts: tuple[Expert, ...]
    stage: Model | None
    stage_weight: float
    recall: Recall | None
    scale: Readout  # its coef is the unit of each output, and its intercept the origin

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        out = np.zeros((len(X), len(self.scale.intercept)))
        for block in split_rows(len(X), _QUERY_ROWS):
            self._add_experts(X[block], out[block], workers)
        if self.stage is not None:
            out += self.stage_weight * self.stage.outputs(X, workers)
        if self.recall is not None:
            self.recall.adjust(X, out)
        return out * self.scale.coef + self.scale.intercept

    def _add_experts(self, X: Array, out: Array, workers: Workers) -> None:
        asked = zip(self.experts, self.partition.shares(X, workers), strict=True)
        tasks = [
            (expert, rows[part], shares[part])
            for expert, (rows, shares) in asked
            if len(rows)
            for part in split_rows(len(rows), 4096)
        ]

        def answer(task: tuple[Expert, Array, Array]) -> tuple[Array, Array]:
            expert, rows, shares = task
            return rows, shares[:, None] * self._ask(expert, X[rows])

        def add(result: tuple[Array, Array]) -> None:
            out[result[0]] += result[1]

        workers.run(answer, tasks, "Predicting", collect=add)

    def _ask(self, expert: Expert, X: Array) -> Array:
        out = np.tile(expert.intercept, (len(X), 1))
        if not expert.coefs.any():  # its rows all have the same target
            return out
        known = self.X[expert.rows]
        for voice, gamma, coef in zip(self.voices, expert.gammas, expert.coefs, strict=True):
            centres, points = voice.view(known), voice.view(X)
            middle, kernel = middle_of(centres), Kernel(voice.setting.kernel, gamma)
            centres -= middle
            for part in split_rows(len(X), 512 if X.shape[1] > 50 else 128):
                block = np.empty((part.stop - part.start, len(centres)))
                out[part] += kernel.fill(points[part] - middle, centres, block) @ coef
        return out
