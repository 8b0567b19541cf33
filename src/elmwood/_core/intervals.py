"""Prediction intervals, by conformal prediction on errors that are scaled to their rows."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from elmwood._core.error_scale import Curve, fit_error_scale
from elmwood._core.features.samples import weighted_quantile
from elmwood._utils.blas import limit_blas
from elmwood._utils.options import check_number
from elmwood._utils.types import Array, Matrix

_FEWEST_ROWS = 100  # from which the errors' sizes can be learnt
_MOST_OUTPUTS = 16
_BAND_ROWS, _MOST_BANDS = 200, 10
_SPLITS = (0.5, 0.3, 0.7, 0.15, 0.85)  # skewed errors have their shortest interval off the middle


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """One output's scale of errors, and bands of its predictions, which may differ in skew."""

    curves: tuple[Curve, ...]
    bands: Array  # of the held-out rows
    centres: Array  # each band's median prediction
    below: float = 0.5  # the share of the misses that lie below their intervals

    def ends(
        self, X: Matrix, predicted: Array, errors: Array, weights: Array, coverage: float
    ) -> Array:
        """Return how far below and above the predictions their intervals end."""
        scale = np.exp(np.minimum(sum(curve(X, predicted) for curve in self.curves), 700))
        bands = [self.bands == k for k in range(len(self.centres))]
        if not all(max(_ranks(band.sum(), coverage, self.below)) <= 1 for band in bands):
            bands = [np.ones(len(errors), bool)]
        ends = np.array([_tails(errors[k], weights[k], coverage, self.below) for k in bands])
        return np.column_stack(
            [scale * np.interp(predicted, self.centres[: len(ends)], each) for each in ends.T]
        )


@dataclass(frozen=True, eq=False)
class Conformal:
    """The errors of held-out rows, a column for each output, and the rows' weights.

    With `shapes` they are signed, and relative to each row's scale. Otherwise they are sizes.
    """

    residuals: Array
    weights: Array
    shapes: tuple[ErrorShape, ...] = ()
    floor: Array | None = None  # the least that each target can be

    @classmethod
    def of(cls, X: Matrix, predicted: Array, truth: Array, weights: Array, lowest: Array) -> Self:
        """Learn from held-out predictions. `lowest` holds the least of all the training targets."""
        with np.errstate(over="ignore", invalid="ignore"):
            errors, floor = truth - predicted, np.where(lowest >= 0, 0, -np.inf)
        sizes = np.where(np.isnan(errors), np.inf, abs(errors))
        sound = ((sizes.max(axis=0) > 1e-290) & (sizes.max(axis=0) < 1e290)).all()
        if not sound or errors.shape[1] > _MOST_OUTPUTS or _independent(errors) < _FEWEST_ROWS:
            return cls(sizes, weights, (), floor)
        shapes, count = [], int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
        for own, error in zip(predicted.T, errors.T, strict=True):
            with limit_blas(1):
                curves, scale = fit_error_scale(X, own, error, weights / weights.max())
            error /= scale
            # Equal predictions share a band, or the order of the rows would matter.
            edges = np.quantile(own, np.arange(1, count) / count, method="nearest")
            bands = np.unique(np.searchsorted(edges, own), return_inverse=True)[1]
            centres = np.array([np.median(own[bands == k]) for k in range(bands.max() + 1)])
            splits = (ErrorShape(curves, bands.astype(np.int8), centres, b) for b in _SPLITS)
            width = partial(_width, X=X, predicted=own, errors=error, weights=weights)
            shapes.append(min(splits, key=width))
        return cls(errors, weights, tuple(shapes), floor)

    def around(self, X: Matrix, predicted: Array, coverage: float) -> Array:
        """Return the lower and upper ends, along a new last axis."""
        check_number("coverage", coverage, above=0, at_most=1 - 1e-12)
        if (share := _rank(count := len(self.weights), coverage)) > 1:
            raise ValueError(
                f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-6):,} "
                f"held-out rows. This model has {count:,}, which support at most "
                f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}."
            )
        columns = predicted.reshape(len(predicted), -1)
        if self.shapes:
            parts = zip(self.shapes, columns.T, self.residuals.T, strict=True)
            each = [shape.ends(X, own, e, self.weights, coverage) for shape, own, e in parts]
            reach = np.stack(each, axis=1)
        else:
            reach = weighted_quantile(self.residuals, self.weights, share)[:, None] * [-1, 1]
        ends = columns[..., None] + reach
        if self.floor is not None:
            ends = np.maximum(ends, self.floor[:, None])
        return ends.reshape(*predicted.shape, 2)


def _independent(errors: Array) -> float:
    """Return how many independent rows these are worth, if they are a series whose errors last."""
    scaled = errors / abs(errors).max(axis=0)
    lasting = float(((scaled[1:] * scaled[:-1]).sum(axis=0) / np.square(scaled).sum(axis=0)).max())
    return len(errors) * ((1 - lasting) / (1 + lasting) if lasting > 0.5 else 1)


def _rank(count: int, share: float) -> float:
    """Return the quantile of so many errors that holds a new one, which has a rank too."""
    return share * (count + 1) / max(count, 1e-300) - 1e-12


def _ranks(count: int, coverage: float, below: float) -> tuple[float, float]:
    """Return that quantile for the lower end, of the negated errors, and for the upper."""
    return _rank(count, 1 - below * (1 - coverage)), _rank(count, 1 - (1 - below) * (1 - coverage))


def _width(shape: ErrorShape, X: Matrix, predicted: Array, errors: Array, weights: Array) -> float:
    """Return the mean width of 90% intervals, with a small charge for uneven tails."""
    widths = np.diff(shape.ends(X, predicted, errors, weights, 0.9))
    return float(widths.mean()) * (1 + 0.05 * abs(shape.below - 0.5))


def _tails(errors: Array, weights: Array, coverage: float, below: float) -> Array:
    """Return ends that share out the misses so, and hold the prediction itself."""
    sides, shares = np.array([-errors, errors]), _ranks(len(errors), coverage, below)
    if max(shares) > 1:  # too few rows to tell the sides apart
        sides, shares = abs(sides), (_rank(len(errors), coverage),) * 2
    ends = (weighted_quantile(e[:, None], weights, s) for e, s in zip(sides, shares, strict=True))
    return np.concatenate(list(ends)).clip(0) * [-1, 1]
