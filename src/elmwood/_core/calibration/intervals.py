"""Prediction intervals, by conformal prediction on errors that are scaled to their rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import logit, ndtri

from elmwood._core.calibration.error_scale import Curve, fit_error_scale
from elmwood._core.calibration.laws import COMPARED_LEVELS, Law, better_law
from elmwood._core.calibration.quantiles import ErrorQuantiles, check_levels, levels_of
from elmwood._core.features.samples import weighted_quantile
from elmwood._utils.blas import limit_blas
from elmwood._utils.options import check_number
from elmwood._utils.rows import refuse_rows
from elmwood._utils.types import Array, Matrix

_COVERAGES = np.r_[1, 5:80:5, 80:100, 99.5, 99.8, 99.9, 99.95] / 100
_FEWEST_ROWS = 100  # from which the errors' sizes can be learnt
_MOST_OUTPUTS = 16
_BAND_ROWS, _MOST_BANDS = 200, 10
_SPLITS = (0.5, 0.3, 0.7, 0.15, 0.85)  # skewed errors have their shortest interval off the middle
GOLDEN = (5**0.5 - 1) / 2  # whose multiples, less whole numbers, are even in any stretch
_REMEMBERED_ERRORS = 250  # that the present ends count as, beside new errors


@dataclass(frozen=True, eq=False)
class Reach:
    """How far one output's intervals reach: a scale for each row, times its band's quantiles."""

    curves: tuple[Curve, ...]  # which sum to the logarithm of the scale
    centres: Array  # the median prediction of each band of predictions
    ends: Array  # coverages × bands × (below, above)
    quantiles: ErrorQuantiles | None = None  # without them, the ends serve

    def ends_at(self, coverages: Array, coverage: float) -> Array:
        """Return the ends for one coverage, as bands × (below, above)."""
        return _interpolated(coverage, coverages, self.ends)

    def errors_at(self, coverages: Array, levels: Array) -> Array:
        """Return the table of quantiles at these levels, which has a column for each."""
        from_ends = np.concatenate([self.ends[::-1, :, 0], self.ends[:, :, 1]])
        table = self.quantiles.table if self.quantiles else from_ends
        return np.column_stack([_interpolated(k, levels_of(coverages), table) for k in levels])

    def moved(self, X: Matrix, predicted: Array, errors: Array) -> Array:
        """Return the predictions plus each column of scaled errors, which have a line a band."""
        own = np.column_stack([np.interp(predicted, self.centres, each) for each in errors.T])
        return predicted[:, None] + np.reshape(self.scale(X, predicted), (-1, 1)) * own

    def quantiles_at(self, X: Matrix, predicted: Array, coverages: Array, levels: Array) -> Array:
        """Return the targets' quantiles, as rows × levels."""
        table = self.errors_at(coverages, levels)
        if self.quantiles and (means := self.quantiles.means) is not None:
            found = np.column_stack([np.interp(predicted, means, each) for each in table.T])
        else:
            found = self.moved(X, predicted, table)
        return found.round() if self.quantiles and self.quantiles.whole else found

    def scale(self, X: Matrix, predicted: Array) -> Array:
        return np.exp(np.minimum(sum(curve(X, predicted) for curve in self.curves), 700))

    def renewed(self, predicted: Array, errors: Array, weights: Array, coverages: Array) -> "Reach":
        """Stretch the ends until they hold each share of these scaled errors and the earlier ones.

        The `weights` are relative to all of those. Ends move out by equal steps, since one may
        be zero, and move in by equal factors.
        """
        sizes, bands = abs(self.ends), np.eye(len(self.centres))
        halves = np.maximum(sizes.mean(axis=2), 1e-9 * abs(errors).max() + 1e-300)
        mixing = np.array([np.interp(predicted, self.centres, each) for each in bands])
        own = np.where(errors > 0, sizes[..., 1] @ mixing, sizes[..., 0] @ mixing)
        beyond = abs(errors) - own
        needed = 1 + beyond / np.where(beyond > 0, halves @ mixing, own + 1e-300)
        stretch = _mixed_quantiles(needed, weights, coverages)[:, None, None]
        moved = np.where(stretch > 1, sizes + (stretch - 1) * halves[..., None], stretch * sizes)
        moved = np.maximum.accumulate(np.where(np.isfinite(moved), moved, sizes))
        if (quantiles := self.quantiles) and quantiles.means is None:  # stretched as the ends are
            ratios = (moved.sum(axis=2) + 1e-300) / (sizes.sum(axis=2) + 1e-300)
            half = np.searchsorted(coverages[:-1], 0.5)
            ratios = ratios[np.maximum(np.arange(len(ratios)), half)]
            stretched = quantiles.table * np.vstack([ratios[::-1], ratios]).clip(max=1e6)
            quantiles = ErrorQuantiles(np.sort(stretched, axis=0), False)
        return replace(self, ends=moved * [-1, 1], quantiles=quantiles)


@dataclass(frozen=True, eq=False)
class Intervals:
    """Quantiles of held-out errors, at a few coverages. No row's own error is kept."""

    n_held_out: int
    coverages: Array
    reaches: tuple[Reach, ...]  # one for each output
    floor: Array | None = None  # the least that each target can be
    highest: Array | None = None  # the greatest prediction whose errors are known

    def for_exposures(self, predicted: Array) -> "Intervals":
        """Set that limit from held-out predictions, since an exposure can raise them at will."""
        return replace(self, highest=2 * abs(predicted).max(axis=0))

    def around(self, X: Matrix, predicted: Array, coverage: float) -> Array:
        """Return the lower and upper ends, along a new last axis."""
        self.require(coverage)
        return self._each_output(
            predicted, lambda r, own: r.moved(X, own, r.ends_at(self.coverages, coverage))
        )

    def quantiles(self, X: Matrix, predicted: Array, quantiles: Any) -> Array:
        """Return the targets' quantiles, along a new last axis. They never cross."""
        levels = self.levels(quantiles)
        return self._each_output(
            predicted, lambda reach, own: reach.quantiles_at(X, own, self.coverages, levels)
        )

    def require(self, coverage: float) -> None:
        """Refuse a coverage that the held-out rows are too few for."""
        _check_coverage(coverage, self.n_held_out)

    def levels(self, quantiles: Any) -> Array:
        """Check some quantiles' levels likewise."""
        levels = check_levels(quantiles)
        if _rank(self.n_held_out, (farthest := abs(2 * levels - 1)).max()) > 1:
            least = math.ceil(1e4 / (2 * self.n_held_out + 2)) / 1e4
            raise ValueError(
                f"The quantile {levels[farthest.argmax()]:g} is too far out for this model's "
                f"{self.n_held_out:,} held-out rows, which support {least:g} to {1 - least:g}."
            )
        return levels

    def tabulated(self) -> "Intervals":
        return self

    def _each_output(self, predicted: Array, find: Callable[[Reach, Array], Array]) -> Array:
        outputs = predicted.reshape(len(predicted), -1)
        if self.highest is not None:
            problem = "The prediction is over twice the greatest in training"
            remedy = "The errors at so great an exposure are not known, so ask for no interval."
            refuse_rows((abs(outputs) - self.highest).max(axis=1) > 0, problem, remedy)
        pairs = zip(self.reaches, outputs.T, strict=True)
        found = np.stack([find(reach, own) for reach, own in pairs], axis=1)
        found = found if self.floor is None else np.maximum(found, self.floor[:, None])
        return found.reshape(*predicted.shape, -1)

    def renewed(self, X: Matrix, predicted: Array, truth: Array, counts: Array) -> "Intervals":
        """Follow the errors of later rows, each of which stands for its entry of `counts`."""
        weights, reaches = counts / min(self.n_held_out, _REMEMBERED_ERRORS), []
        with np.errstate(all="ignore"):
            for each, own, target in zip(self.reaches, predicted.T, truth.T, strict=True):
                errors = (target - own) / each.scale(X, own)
                reaches.append(each.renewed(own, errors, weights, self.coverages))
        floor = None if self.floor is None else np.where(truth.min(0) < 0, -np.inf, self.floor)
        return replace(self, reaches=tuple(reaches), floor=floor)


@dataclass(frozen=True, eq=False)
class ErrorShape:
    """One output's scale of errors, and bands of its predictions, which may differ in skew."""

    curves: tuple[Curve, ...]
    bands: Array  # of the held-out rows
    centres: Array  # each band's median prediction
    below: float = 0.5  # the share of the misses that lie below their intervals

    def reach(self, errors: Array, weights: Array, coverages: Array) -> Reach:
        """Tabulate the ends. Where any band has too few rows for a coverage, all share them."""
        bands = [self.bands == k for k in range(len(self.centres))]
        own = np.stack([_tails(errors[k], weights[k], coverages, self.below) for k in bands], 1)
        too_few = _ranks(min(each.sum() for each in bands), coverages, self.below).max(axis=0) > 1
        if too_few.any():
            own[too_few] = _tails(errors, weights, coverages[too_few], self.below)[:, None]
        return Reach(self.curves, self.centres, own)


@dataclass(frozen=True, eq=False)
class Conformal:
    """The errors of held-out rows, a column for each output, and the rows' weights.

    With `shapes` they are signed, and relative to each row's scale. Otherwise they are sizes.
    """

    residuals: Array
    weights: Array
    shapes: tuple[ErrorShape, ...] = ()
    floor: Array | None = None  # the least that each target can be
    # For each shape: whether its targets are whole, and any law that gives better quantiles.
    kinds: tuple[tuple[bool, Law | None], ...] = ()

    @classmethod
    def of(cls, X: Matrix, predicted: Array, truth: Array, weights: Array, lowest: Array) -> Self:
        """Learn from held-out predictions. `lowest` holds the least of all the training targets."""
        with np.errstate(over="ignore", invalid="ignore"):
            errors, floor = truth - predicted, np.where(lowest >= 0, 0, -np.inf)
        sizes = np.where(np.isnan(errors), np.inf, abs(errors))
        sound = ((sizes.max(axis=0) > 1e-290) & (sizes.max(axis=0) < 1e290)).all()
        sound = sound and errors.shape[1] <= _MOST_OUTPUTS
        if not sound or _effective_sample_size(errors) < _FEWEST_ROWS:
            return cls(sizes, weights, (), floor)
        shapes, kinds, count = [], [], int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
        for exact, error, target in zip(predicted.T, errors.T, truth.T, strict=True):
            own = _jittered(exact, error)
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
            rival = partial(_by_bands, exact, scale, error, weights, bands)
            kinds.append((not (target % 1).any(), better_law(exact, target, weights, rival)))
        return cls(errors, weights, tuple(shapes), floor, tuple(kinds))

    def tabulated(self, coverages: Array | None = None) -> Intervals:
        """Keep only the ends of intervals: by default, for the usual coverages and the highest."""
        count, weights = len(self.weights), self.weights
        if coverages is None:
            coverages = np.append(_COVERAGES[count / (count + 1) > _COVERAGES], count / (count + 1))
        if self.shapes:
            reaches = []
            levels = levels_of(coverages)
            for k, (shape, errors) in enumerate(zip(self.shapes, self.residuals.T, strict=True)):
                whole, law = self.kinds[k] if self.kinds else (False, None)
                if law:
                    table = law.tabulated(levels)
                else:
                    table = ErrorQuantiles.of(errors, weights, shape.bands, levels, whole)
                reaches.append(replace(shape.reach(errors, weights, coverages), quantiles=table))
        else:
            sizes = (
                weighted_quantile(e, weights, _rank(count, coverages)) for e in self.residuals.T
            )
            reaches = [Reach((), np.zeros(1), each[:, None, None] * [-1, 1]) for each in sizes]
        return Intervals(count, coverages, tuple(reaches), self.floor)

    def around(self, X: Matrix, predicted: Array, coverage: float) -> Array:
        """Do as `Intervals.around`. Files of formats 1 and 2 hold the errors themselves."""
        _check_coverage(coverage, len(self.weights))
        return self.tabulated(np.array([coverage])).around(X, predicted, coverage)


def _by_bands(predicted: Array, scale: Array, errors: Array, weights: Array, bands: Array) -> Array:
    table = ErrorQuantiles.of(errors, weights, bands, COMPARED_LEVELS, False).table
    return predicted[:, None] + scale[:, None] * table.T[bands]


def _interpolated(point: float, points: Array, table: Array) -> Array:
    place = float(np.interp(point, points, np.arange(len(points))))
    first, share = int(place), place % 1
    return (1 - share) * table[first] + share * table[first + 1] if share else table[first]


def _check_coverage(coverage: float, count: int) -> None:
    check_number("coverage", coverage, above=0, at_most=1 - 1e-12)
    if _rank(count, coverage) > 1:
        raise ValueError(
            f"A coverage of {coverage:g} needs {math.ceil(coverage / (1 - coverage) - 1e-6):,} "
            f"held-out rows. This model has {count:,}, which support at most "
            f"{math.floor(1e4 * count / (count + 1)) / 1e4:g}."
        )


def _mixed_quantiles(stretches: Array, weights: Array, coverages: Array) -> Array:
    """Return each line's quantile, at its coverage, once earlier stretches of weight 1 join it.

    Those are not kept. They are taken to be log-logistic, with that quantile at 1.
    """
    order, shares = np.argsort(stretches), coverages[:, None]
    covered = np.pad(weights[order].cumsum(axis=1), ((0, 0), (1, 0)))
    wanted = (shares * (1 + weights.sum()) - covered).clip(0, 1)  # of the earlier ones
    earlier = np.exp((logit(wanted) - logit(shares)) / 3)  # normal errors' slope, near 80%
    ordered = np.pad(np.take_along_axis(stretches, order, axis=1), ((0, 0), (1, 0)))
    return np.maximum(ordered, earlier).min(axis=1)


def _jittered(predicted: Array, errors: Array) -> Array:
    """Return held-out predictions with enough noise to hide what they say of their own errors.

    A high target leaves the mean of the other rows a little lower. Where predictions are otherwise
    equal, the errors' sizes could be read from that, and a new row's could not.
    """
    values, places = np.unique(predicted, return_inverse=True)
    noise = ndtri(((np.arange(len(values)) + 0.5) * GOLDEN) % 1)
    return predicted + noise[places] * (abs(errors).mean() / np.sqrt(len(errors)))


def _effective_sample_size(errors: Array) -> float:
    """Return how many independent rows these are worth, if their errors are autocorrelated."""
    scaled = errors / abs(errors).max(axis=0)
    lag_one = float(((scaled[1:] * scaled[:-1]).sum(axis=0) / np.square(scaled).sum(axis=0)).max())
    return len(errors) * ((1 - lag_one) / (1 + lag_one) if lag_one > 0.5 else 1)


def _rank(count: int, share: Any) -> Any:
    """Return the quantile of so many errors that holds a new one, which has a rank too."""
    return share * (count + 1) / max(count, 1e-300) - 1e-12


def _ranks(count: int, coverages: Array, below: float) -> Array:
    """Return that quantile for the lower ends, of the negated errors, and for the upper."""
    return _rank(count, 1 - np.outer([below, 1 - below], 1 - coverages))


def _width(shape: ErrorShape, X: Matrix, predicted: Array, errors: Array, weights: Array) -> float:
    """Return the mean width of 90% intervals, with a small charge for uneven tails."""
    reach = shape.reach(errors, weights, np.array([0.9]))
    widths = np.diff(reach.moved(X, predicted, reach.ends[0]))
    return float(widths.mean()) * (1 + 0.05 * abs(shape.below - 0.5))


def _tails(errors: Array, weights: Array, coverages: Array, below: float) -> Array:
    """Return, for each coverage, ends that share out the misses so and hold the prediction."""
    shares = _ranks(len(errors), coverages, below)
    sides = zip((-errors, errors), shares, strict=True)
    ends = np.column_stack([weighted_quantile(side, weights, share) for side, share in sides])
    if (too_few := shares.max(axis=0) > 1).any():  # to tell the sides apart
        sizes = weighted_quantile(abs(errors), weights, _rank(len(errors), coverages[too_few]))
        ends[too_few] = sizes[:, None]
    return ends.clip(0) * [-1, 1]
