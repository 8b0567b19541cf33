"""A stream that chooses its own memory: recursive least squares at several rates, mixed."""

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
from scipy.linalg.blas import dgemm

from elmwood._core.backends.workers import Workers
from elmwood._core.calibration.coding import USUAL_INVERSE_TEMPERATURE, ClassCoding
from elmwood._core.calibration.intervals import GOLDEN, Conformal, Intervals
from elmwood._core.features.activations import RADIAL
from elmwood._core.features.layer import Layer
from elmwood._core.features.neurons import LayerSpec
from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.ridge import Readout
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.problem import Fit
from elmwood._models.online.batch import Batch, Settings
from elmwood._models.online.running_scale import RunningScale
from elmwood._utils.matrices import dense
from elmwood._utils.memory import require_memory
from elmwood._utils.types import Array, Matrix

RATES = np.array([0.9, 0.99, 0.999, 0.9999, 1.0])
_RATES = RATES.tolist()
KEPT_ERRORS = 2000
_INTERVAL_ROWS = 500
_NEURONS, MOST_LINKS = 60, 100
_ALPHA = 1.0
_WIDTH = 1.7  # so few neurons do best when each bends gently
_LOSS_RATE = 0.99
_LOSS_POWER = 40.0  # the power of the losses' ratios that gives the filters' weights


@dataclass(frozen=True, eq=False)
class Filters:
    """One filter for each of `RATES`, on one small layer and a constant.

    After each row a filter's covariance fades towards its prior. The textbook rule, dividing it by
    the rate, would let directions that no row excites grow without bound.
    """

    layer: Layer
    settings: Settings
    coding: ClassCoding | None
    scale: RunningScale | None  # None if the layer came fitted
    covariances: Array  # rates × neurons × neurons
    weights: Array  # rates × neurons × outputs
    losses: Array  # each filter's recent error on rows that it had not yet learnt
    errors: Array  # the same of the mixture, for each of the latest rows
    target_scale: RunningScale | None = None  # a regressor's

    @classmethod
    def start(
        cls,
        source: Layer | LayerSpec,
        seed: int,
        first: Batch,
        settings: Settings,
        coding: ClassCoding | None,
    ) -> Self:
        """Return filters that have learnt nothing, for rows like these."""
        layer, scale = source, None
        if not isinstance(layer, Layer):
            layer = _draw(layer, first.X.shape[1], np.random.default_rng(seed))
            scale = RunningScale.empty(first.X.shape[1])
        size, target = layer.n_features + 1, first.targets(coding)[:1][0]
        job = f'forgetting="auto" with {layer.n_features:,} neurons'
        require_memory(32.0 * len(RATES) * size**2, job, "Lower n_neurons.")
        weights = np.zeros((len(RATES), size, len(target)))
        if coding is None and settings.fit_intercept:
            weights[:, -1] = target  # so that the prior is no pull towards zero
        coding = coding and replace(coding, inverse_temperature=USUAL_INVERSE_TEMPERATURE)
        covariances = np.tile(np.diag(_prior(size, settings)), (len(RATES), 1, 1))
        errors = np.zeros((0, len(target)))
        own = None if coding else RunningScale.empty(len(target))
        return cls(layer, settings, coding, scale, covariances, weights, 0 * RATES, errors, own)

    @property
    def n_targets(self) -> int:
        return self.weights.shape[2]

    def add(self, batch: Batch, _: Workers) -> "Filters":
        """Return the filters after these rows, in order."""
        covariances, weights = self.covariances.astype(float, "C"), self.weights.copy()
        layer, scale, losses, coding = self.layer, self.scale, self.losses, self.coding
        layer, target_scale = layer if scale else layer.unmasked(batch.X), self.target_scale
        size, targets = weights.shape[1], batch.targets(coding)
        low, high = (0, len(coding.classes) - 1) if coding and coding.kind == "single" else (-1, 1)
        diagonals = covariances.reshape(len(RATES), -1)[:, :: size + 1]
        process_noise, each_output = _process_noise(size, self.settings), np.ones(weights.shape[2])
        features, errors = np.ones(size), np.empty((len(batch), weights.shape[2]))
        with np.errstate(over="ignore", invalid="ignore"):
            for k, weight in enumerate(batch.row_weights.tolist()):
                row, target = _row_of(batch.X, k), targets[k : k + 1][0]
                features[:-1] = layer.of_one(with_means(layer, row))
                outputs = features.dot(weights)
                mixed = (_mixing_weights(losses) if k else self._mixture).dot(outputs)
                errors[k] = target - mixed
                if coding:
                    misses = np.square(np.minimum(np.maximum(outputs, low), high) - target)
                else:
                    misses = abs(outputs - target)
                # An outlying row only widens the scales, so that a lasting jump is soon believed.
                is_outlier = is_spoilt = False
                if scale and (moved := scale.after(row)) is not scale:
                    is_outlier = scale.is_outlier(row)
                    scale, layer = moved, replace(layer, scaler=moved.scaler)
                    features[:-1] = layer.of_one(with_means(layer, row))
                    outputs = features @ weights
                if target_scale and (moved := target_scale.after(target)) is not target_scale:
                    is_outlier |= target_scale.is_outlier(target)
                    is_spoilt, target_scale = target_scale.was_swollen(moved), moved
                if is_spoilt:
                    covariances[:], weights[:] = np.diag(_prior(size, self.settings)), 0
                    weights[:, -1], losses = target * self.settings.fit_intercept, 0 * losses
                if is_outlier or is_spoilt:
                    continue
                losses = _LOSS_RATE * losses + misses.dot(weight * each_output)
                coding = coding and _recalibrated(coding, mixed, batch.y[k])
                spread = covariances.reshape(-1, size).dot(features).reshape(-1, size)
                roots = np.sqrt(abs(spread.dot(features)) + 1 / weight)[:, None]
                spread /= roots
                weights += spread[:, :, None] * ((target - outputs) / roots)[:, None]
                for rate, own, covariance in zip(
                    _RATES, spread[:, :, None], covariances, strict=True
                ):
                    dgemm(-rate, own, own, rate, covariance.T, False, True, True)  # in place
                diagonals += process_noise
            is_sound = math.isfinite(weights.sum() + sum(losses.tolist()) + abs(errors).sum())
        if not is_sound:
            raise ValueError(
                "These rows hold numbers so large that they overflow. Scale them down."
            )
        errors = np.concatenate([self.errors, errors])[-KEPT_ERRORS:]
        parts = scale, covariances, weights, losses, errors, target_scale
        return Filters(layer, self.settings, coding, *parts)

    def widened(self, sources: Array, past: Array, _: Workers) -> "Filters":
        """Do as `WarmUp.widened`. A new column joins every neuron, and may get a link."""
        assert self.scale is not None
        scale, new = self.scale.widened(sources, past), np.flatnonzero(sources < 0)
        old, (n_links, *counts) = dense(self.layer.weights), self.layer.counts
        weights = old[:, [*sources, -2, -1]]
        spread = np.sqrt(np.mean(np.square(old[n_links:, :-2])) * (old.shape[1] - 2) / len(sources))
        weights[:, new] = np.random.default_rng(len(sources)).normal(
            0, spread, (len(old), len(new))
        )
        weights[:n_links, new] = 0
        links = 1.0 * (new[: max(0, MOST_LINKS - n_links), None] == np.arange(len(sources) + 2))
        layer = replace(
            self.layer,
            scaler=scale.scaler,
            weights=np.vstack([links, weights]),
            counts=(n_links + len(links), *counts),
        )
        added, fresh = (len(links), 0), np.arange(len(links))
        covariances = np.pad(self.covariances, ((0, 0), added, added))
        covariances[:, fresh, fresh] = 1 / _alpha(self.settings)
        outputs = np.pad(self.weights, ((0, 0), added, (0, 0)))
        return replace(self, layer=layer, scale=scale, covariances=covariances, weights=outputs)

    def changed(self, settings: Settings, coding: ClassCoding | None, _: Workers) -> "Filters":
        """Return the filters under other settings, or with more classes."""
        if settings == self.settings and coding is self.coding:
            return self
        weights, errors = self.weights, self.errors
        if coding and self.coding and len(coding.classes) > len(self.coding.classes):
            matrix, shift = coding.map_from(self.coding)
            weights, errors = weights @ matrix, errors @ matrix
            weights[:, -1] += shift * settings.fit_intercept
        return replace(self, settings=settings, coding=coding, weights=weights, errors=errors)

    def solved(self, _: Workers) -> tuple[Fit, ClassCoding | None]:
        """Return the mixture, which is linear in the layer, and the coding with its temperature."""
        return self._fit, self.coding

    def without_rows(self, _: Workers) -> "Filters":
        """Return filters whose latest errors are made up, but have the true ones' quantiles."""
        if self.coding or len(sizes := self._latest) < 2:
            return replace(self, errors=self.errors[:0])
        shares, spread = np.linspace(0, 1, 21), np.arange(len(sizes) + 1) * GOLDEN % 1
        quantiles = np.quantile(sizes, shares, axis=0)
        return replace(self, errors=np.array([np.interp(spread, shares, q) for q in quantiles.T]).T)

    @cached_property
    def intervals(self) -> Intervals | None:
        """A regressor's, from its latest errors."""
        sizes = self._latest
        return Conformal(sizes, np.ones(len(sizes))).tabulated() if len(sizes) else None

    @property
    def _latest(self) -> Array:
        return abs(self.errors[-_INTERVAL_ROWS:][1:])  # the first row had nothing to go by

    @cached_property
    def _mixture(self) -> Array:
        return _mixing_weights(self.losses)

    @cached_property
    def _fit(self) -> Fit:
        mixed = self._mixture.dot(self.weights.reshape(len(RATES), -1)).reshape(-1, self.n_targets)
        model = Model(self.layer, Readout(mixed[:-1], mixed[-1]), "float64")
        return Fit(model, _alpha(self.settings))


def with_means(layer: Layer, rows: Array) -> Array:
    """Return the rows with each missing value at the middle of its column."""
    if not math.isnan(np.vdot(rows, rows)):  # no square is negative, so only a NaN gives one
        return rows
    return np.where(np.isnan(rows), 0 if layer.scaler.offset is None else layer.scaler.offset, rows)


def _row_of(X: Matrix, k: int) -> Array:
    return np.asarray(X[k] if isinstance(X, np.ndarray) else dense(X[k : k + 1])[0], float)


def _draw(spec: LayerSpec, n_columns: int, rng: np.random.Generator) -> Layer:
    """Return direct links, then neurons for standardised columns. None can be centred on a row."""
    n_links = min(n_columns, MOST_LINKS, (spec.n_neurons or 2 * MOST_LINKS) // 2)
    count = spec.n_neurons - n_links if spec.n_neurons else _NEURONS
    kinds = [each for each in spec.activations if each not in (*RADIAL, "linear")] or ["tanh"]
    weights = rng.normal(size=(n_links + count, n_columns + 2))
    weights[:, :-2] /= np.sqrt(n_columns) * spec.width * _WIDTH
    weights[:, -1] = weights[:n_links, -2] = 0
    if n_links == n_columns:
        weights[:n_links, :-2] = np.eye(n_columns)
    counts = (n_links, *map(len, np.array_split(range(count), len(kinds))))
    return Layer(
        Scaler(*np.zeros((2, n_columns))), weights, ("linear", *kinds), counts, None, False
    )


def _alpha(settings: Settings) -> float:
    return max(settings.alpha, 1e-6) if isinstance(settings.alpha, float) else _ALPHA


def _prior(size: int, settings: Settings) -> Array:
    prior = np.full(size, 1 / _alpha(settings))
    prior[-1] *= settings.fit_intercept
    return prior


@lru_cache(16)
def _process_noise(size: int, settings: Settings) -> Array:
    return (1 - RATES)[:, None] * _prior(size, settings)


def _mixing_weights(losses: Array) -> Array:
    least = min(each := losses.tolist()) + 1e-300  # so few numbers are quicker outside NumPy
    shares = [(least / (loss + 1e-300)) ** _LOSS_POWER for loss in each]
    total = sum(shares)
    return np.array([share / total for share in shares])


def _recalibrated(coding: ClassCoding, outputs: Array, code: Any) -> ClassCoding:
    """Take a small step down the log loss, in the logarithm of the inverse temperature."""
    if len(coding.classes) < 2:
        return coding
    if coding.kind == "binary":  # the usual case, in scalars
        score = min(max(float(outputs[0]), -3), 3)
        slope = (1 / (1 + math.exp(-coding.inverse_temperature * score)) - code) * score
        return _stepped(coding, slope)
    outputs = outputs.clip(-3, len(coding.classes) + 1 if coding.kind == "single" else 3)[None]
    scores, excess = coding.scores(outputs)[0], coding.probabilities(outputs)[0]
    if coding.kind == "multilabel":
        return _stepped(coding, (excess - code) @ scores / len(scores))
    return _stepped(coding, excess @ scores - scores[code])


def _stepped(coding: ClassCoding, slope: float) -> ClassCoding:
    inverse_temperature = min(max(coding.inverse_temperature * math.exp(-0.02 * slope), 0.1), 20.0)
    return ClassCoding(coding.classes, coding.kind, coding.indicator_type, inverse_temperature)
