"""One ELM for each form of window: direct links and rectifiers, with a penalty for each kind."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from elmwood._core.backends.passes import features_of, moments_of
from elmwood._core.backends.workers import Workers, split_rows
from elmwood._core.features.centres import centres_near
from elmwood._core.features.layer import Layer
from elmwood._core.features.scaler import Scaler
from elmwood._core.linalg.moments import Moments
from elmwood._core.linalg.ridge import Primal, Readout
from elmwood._core.ridge.model import Model
from elmwood._core.ridge.solve import precisions_for, solve_definite
from elmwood._models.forecast.windows import Windows
from elmwood._utils.types import Array

_BLOCK_WINDOWS = 4000
_STEP = 5.0  # between penalties
_START = (-4, -2)  # powers of that step, as shares of the windows' weight
_POWERS = range(-10, 5)


@dataclass(frozen=True, eq=False)
class TrainingWindows:
    """The windows to learn from, the later ones, and those of them that validate a fit."""

    earlier: Windows
    later: Windows
    validation: Windows
    error_scale: Array  # of each validation window's errors, the same whatever the lags

    def error(self, forecasts: Array) -> float:
        """Return the validation windows' mean scaled error."""
        errors = abs(self.validation.truth - forecasts) / self.error_scale
        return float(np.nanmean(np.minimum(errors, 20)))


class Expert(NamedTuple):
    """A form's model of the earlier windows, that of them all, and the first's error."""

    first: Model
    final: Model
    error: float


def fit_experts(
    forms: Sequence[str],
    examples: TrainingWindows,
    n_neurons: int,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Expert]:
    """Fit the forms side by side, since much of each one's work takes a single thread."""
    shared = replace(workers.quiet(), n_jobs=max(1, workers.n_threads // len(forms)))
    rngs = map(np.random.default_rng, rng.integers(2**63, size=len(forms)))
    return workers.feeding().map(
        lambda task: _fit(task[0], examples, n_neurons, task[1], shared),
        list(zip(forms, rngs, strict=True)),
        "Fitting",
        bytes_each=60 * (n_neurons + examples.earlier.design.width) ** 2,
    )


def _fit(
    form: str, examples: TrainingWindows, n_neurons: int, rng: np.random.Generator, workers: Workers
) -> Expert:
    parts = [_scaled(each, form) for each in (examples.earlier, examples.later)]
    (X, Y), validation = parts[0], examples.validation.scaled(form)
    layer = _draw(X, examples.earlier.design.lags, n_neurons, rng)
    precision = precisions_for("auto", len(X), layer.n_features)[0]
    # Weights from a rough fit's errors make the loss nearly absolute, as forecasts are scored.
    links, few = _draw(X, 1, 0, rng), slice(None, None, 1 + len(X) // 20_000)
    moments = moments_of(links, X[few], Y[few], None, "float64", workers)
    rough = Model(links, _readout(moments, links, (-2, 0)), "float64")
    sizes = [abs(rough.outputs(X, workers) - Y).mean(axis=1) for X, Y in parts]
    floor = 0.5 * np.median(sizes[0]) + 1e-9
    earlier, later = (
        moments_of(layer, *part, 3 * floor / (size + floor), precision, workers)
        for part, size in zip(parts, sizes, strict=True)
    )
    values = features_of(layer, validation.inputs, "float64", workers)

    @cache
    def error(powers: tuple[int, int]) -> float:
        readout = _readout(earlier, layer, powers)
        return examples.error(validation.values(values @ readout.coef + readout.intercept))

    best = _START
    for move in ((0, 1), (0, -1), (1, 0), (-1, 0), (0, 1), (0, -1)):  # coordinate descent
        while True:
            step = best[0] + move[0], best[1] + move[1]
            if not (all(each in _POWERS for each in step) and error(step) < 0.999 * error(best)):
                break
            best = step
    first, final = (
        Model(layer, _readout(each, layer, best), "float64")
        for each in (earlier, earlier.merge(later))
    )
    return Expert(first, final, error(best))


def _scaled(windows: Windows, form: str) -> tuple[Array, Array]:
    inputs, targets = [], []
    for rows in split_rows(len(windows), _BLOCK_WINDOWS):
        scaled = (some := windows[rows]).scaled(form)
        inputs.append(scaled.inputs)
        targets.append(scaled.targets(some.filled[some.ahead]).astype(np.float32))
    return np.concatenate(inputs), np.concatenate(targets)


def _readout(moments: Moments, layer: Layer, powers: tuple[int, int]) -> Readout:
    system = Primal.of(moments, True)
    shares = _STEP ** np.array(powers)[: len(layer.counts)]
    penalties = np.repeat(moments.weight * shares, layer.counts)
    matrix = system.matrix + np.diag(penalties - penalties.min())
    return solve_definite(replace(system, matrix=matrix), penalties.min()).readout


def _draw(X: Array, lags: int, count: int, rng: np.random.Generator) -> Layer:
    """Each rectifier joins two made-up windows, over a recent stretch of its own length."""
    width = X.shape[1]
    scaler, links = Scaler(np.zeros(width), np.ones(width)), np.eye(width, width + 2)
    if not count:
        return Layer(scaler, links, ("linear",), (width,))
    some = X[rng.integers(len(X), size=4 * count)].astype(float)
    start, end = np.split(centres_near(some, np.arange(2 * count), rng), 2)
    ages, reaches = np.arange(width)[::-1], np.exp(rng.uniform(0, np.log(2 * lags), (count, 1)))
    is_lag = ages < min(lags, width)
    emphasis = np.where(is_lag, np.exp(-ages / reaches), rng.choice([0, 0.3, 1], (count, 1)))
    directions = (end - start) * emphasis
    spreads = (X[:: 1 + len(X) // 1000] @ directions.T).std(axis=0)
    directions /= np.maximum(spreads, 1e-3)[:, None]
    bends = start + (end - start) * rng.uniform(size=(count, 1))
    neurons = np.column_stack([directions, -(directions * bends).sum(axis=1), np.zeros(count)])
    return Layer(scaler, np.vstack([links, neurons]), ("linear", "relu"), (width, count))
