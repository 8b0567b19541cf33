"""AutoELM's second stage where it may store no rows: kernels around the means of small groups."""

from dataclasses import dataclass, replace

import numpy as np

from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.kernels import Kernel, KernelMap
from elmwood._core.features.samples import ReferenceSample, draw_reference, subsample
from elmwood._core.features.scaler import Scaler
from elmwood._core.fitting import fit_features
from elmwood._core.linalg.ridge import Readout
from elmwood._core.predictor import Model
from elmwood._core.problem import Problem
from elmwood._models.auto.effort import WIDE
from elmwood._models.auto.rows import TrainingRows
from elmwood._models.auto.transforms import InputTransform
from elmwood._utils.matrices import mean_row
from elmwood._utils.types import Array

GROUP_ROWS = 5  # the fewest that a centre is the mean of
_KNOTS = 32
_CENTRE_CELLS = 200_000  # which keeps a file small
_FEWEST_CENTRES = 200
_GROUPED_ROWS = 50_000
_RELATIVE_GAMMA = 2.5
_PENALTIES = np.array([0.01, 0.1, 1.0])


@dataclass(frozen=True, eq=False)
class CentroidLayer:
    """A kernel ELM on some of the columns, whose centres are not rows."""

    columns: Array
    transform: InputTransform
    model: Model
    typical: Array  # the mean row

    def outputs(self, X: Array, workers: Workers) -> Array:
        """Return one column for each target."""
        blocks = (X[rows][:, self.columns] for rows in split_rows(len(X), _GROUPED_ROWS))
        return np.concatenate([self.model.outputs(self.transform(b), workers) for b in blocks])

    def with_readout(self, coef: Array, intercept: Array) -> "CentroidLayer":
        """Return the same neurons with other output weights."""
        return replace(self, model=replace(self.model, readout=Readout(coef, intercept)))

    def describe(self) -> list[str]:
        """Give the layer's size."""
        count = self.model.features.n_features
        return [f"{count:,} kernels, each around the mean of {GROUP_ROWS} rows or more"]


def mix_layers(weighted: list[tuple[CentroidLayer, float]]) -> CentroidLayer:
    """Fold a weighted sum of models on the same neurons into one."""
    readouts, weights = [each.model.readout for each, _ in weighted], [w for _, w in weighted]
    coef = np.tensordot(weights, [each.coef for each in readouts], 1)
    return weighted[0][0].with_readout(coef, np.dot(weights, [r.intercept for r in readouts]))


def fit_centroid_layer(
    data: TrainingRows,
    strengths: Array,
    n_centres: int,
    n_held_out: int,
    rng: np.random.Generator,
    workers: Workers,
) -> tuple[list[CentroidLayer], list[Array], Array]:
    """Fit the targets, and what any first stage left of them.

    Returns the fits, each one's held-out outputs, and the rows that those are for.
    """
    columns, sample = np.flatnonzero(strengths), draw_reference(data.X, data.weights, rng)
    kind, name = ("ranks", "laplacian") if len(columns) <= WIDE else ("standard", "exponential")
    some = ReferenceSample(sample.rows[:, columns], sample.weights)
    transform = InputTransform.of(some, kind, np.ones(len(columns), bool), _KNOTS)
    transform = replace(transform, weights=strengths[columns])
    blocks = split_rows(len(data.X), _GROUPED_ROWS)
    points = np.concatenate([transform(data.X[rows][:, columns]) for rows in blocks])
    count = min(n_centres, max(_FEWEST_CENTRES, _CENTRE_CELLS // len(columns)))
    centres = group_means(points[subsample(len(points), None, _GROUPED_ROWS, rng)], count)
    few = points[subsample(len(points), None, 200, rng)]
    typical = np.median(workers.backend.distances(name, few, np.empty((len(few),) * 2)))
    kernel = Kernel(name, _RELATIVE_GAMMA / (float(typical) or 1.0))
    features = KernelMap(Scaler(None, np.ones(len(columns))), centres.astype(np.float32), kernel)
    Y = np.hstack([each for each in (data.truth, data.base) if each is not None])
    problem = Problem(
        points, Y, data.weights, workers=workers, penalty=_PENALTIES, folds=data.distinct.folds
    )
    fit = fit_features(features, replace(problem, wants_held_out=True, n_held_out=n_held_out), rng)
    assert fit.held_out is not None
    layer = CentroidLayer(columns, transform, fit.model, mean_row(data.X))
    readout = fit.model.readout
    intercepts = (each[0] for each in data.split(readout.intercept[None]))
    layers = list(map(layer.with_readout, data.split(readout.coef), intercepts))
    return layers, data.split(fit.held_out.outputs), fit.held_out.indices


def group_means(points: Array, most: int) -> Array:
    """Return the means of at most so many compact groups, by cutting along principal directions."""
    if len(points) < GROUP_ROWS:
        return np.zeros((1, points.shape[1]))
    least = max(GROUP_ROWS, int(len(points) / most / 1.3))
    means, pending = list[Array](), [points]
    while pending:
        group = pending.pop(0)
        if len(group) < 2 * least or len(means) + len(pending) + 1 >= most:
            means.append(group.mean(axis=0))
            continue
        centred = group - group.mean(axis=0)
        along = centred @ centred[np.square(centred).sum(axis=1).argmax()]
        for _ in range(3):  # power iterations
            along = centred @ (along / (abs(along).max() or 1) @ centred)
        cut = np.clip(np.count_nonzero(along < 0), least, len(group) - least)
        pending += np.split(group[np.argsort(along, kind="stable")], [cut])
    return np.array(means)
