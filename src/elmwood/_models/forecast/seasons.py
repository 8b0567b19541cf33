"""Finding the lengths of a panel's seasons, by the autocorrelation of its changes."""

import numpy as np
from scipy import fft

from elmwood._models.forecast.panel import Panel
from elmwood._utils.types import Array

_LONGEST = 400
_SERIES, _VALUES = 200, 20_000


def find_seasons(panel: Panel, calendar: list[int]) -> list[int]:
    """Return the season, or 1, and then any longer one. The calendar's own need less evidence."""
    values, curves, n_values = panel.filled(1), [], 0
    for k in range(0, len(panel.starts), 1 + len(panel.starts) // _SERIES):
        own = values[max(panel.starts[k], panel.ends[k] - _VALUES) : panel.ends[k]]
        if len(own) >= 6 and np.ptp(np.diff(own)) > 1e-9 * abs(own).max():
            curves.append([_autocorrelation(each) for each in (np.diff(own), _detrended(own))])
            n_values += len(own)
    if not curves:
        return [1]
    known = ~np.isnan(curves)
    changes, levels = np.where(known, curves, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)
    noise, lags = 1 / np.sqrt(n_values), np.arange(2, _LONGEST)
    # In a smooth series the changes show a season best, and in a noisy one the levels' rebound.
    rebound = np.minimum(levels, levels - np.minimum.accumulate(levels))
    strength = np.maximum(changes * (changes > np.minimum.accumulate(changes)), rebound)
    if found := [each for each in calendar if strength[each] > max(0.1, 1.5 * noise)]:
        return found[:2]
    for curve in (changes, rebound):
        peaks = lags[(curve[lags] > curve[lags - 1]) & (curve[lags] >= curve[lags + 1])]
        if len(peaks) and (best := curve[peaks].max()) > max(0.3, 4 * noise):
            season = int(peaks[curve[peaks] >= 0.85 * best][0])
            later = np.arange(3 * season, min(_LONGEST - season, 14 * season), season)
            bumps = levels[later] - (levels[later - season] + levels[later + season]) / 2
            least = max(0.02, 2 * noise, 0.8 * bumps.max(initial=0))
            return [season, *later[bumps >= least][:1].tolist()]
    return [1]


def _detrended(values: Array) -> Array:
    along, scaled = np.linspace(-1, 1, len(values)), values / abs(values).max()
    return scaled - np.polyval(np.polyfit(along, scaled, 1), along)


def _autocorrelation(values: Array) -> Array:
    """Return it at each lag that fits into the values twice, and NaN at the others."""
    values = np.clip(values, *np.quantile(values, [0.002, 0.998], method="nearest"))
    values = (values - values.mean()) / (np.ptp(values) or 1)
    lags = np.arange(_LONGEST + 1)
    products = fft.irfft(np.square(abs(fft.rfft(values, 2 * (len(values) + _LONGEST)))))[lags]
    shares = products / (products[0] or 1) / np.maximum(1 - lags / len(values) / 2, 0.5)
    return np.where(2 * lags <= len(values) + 1, shares, np.nan)
