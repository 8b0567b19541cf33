"""Finding the numbers and dates that stand in for something else, such as -999 and 1970-01-01."""

import numpy as np

from elmwood._utils.types import Array

_FEW_VALUES = 10  # among so few, none is far out
_MOST = 5  # placeholders at one end of a column
_FEWEST_ROWS, _LEAST_SHARE = 5, 0.01


def find_codes(numbers: Array) -> tuple[float, ...]:
    """Return the frequent numbers that lie far from all the others, in order."""
    ends = numbers.min(), numbers.max()
    if not any(end and np.count_nonzero(numbers == end) >= _FEWEST_ROWS for end in ends):
        return ()
    values, counts = np.unique(numbers, return_counts=True)
    halves = values.astype(float) / 2  # which cannot overflow
    low, high = _n_codes(halves, counts), _n_codes(-halves[::-1], counts[::-1])
    return tuple(map(float, [*values[:low], *values[len(values) - high :]]))


def _n_codes(values: Array, counts: Array) -> int:
    """Count the codes at the low end. Zero is never one, however far off it lies."""
    for n in range(min(_MOST, len(values) - _FEW_VALUES - 1), 0, -1):
        own, totals = counts[:n], np.cumsum(counts[n:])
        are_frequent = own.min() >= _FEWEST_ROWS and own.sum() >= _LEAST_SHARE * counts.sum()
        if are_frequent and values[:n].all():
            low, high = values[n + np.searchsorted(totals, [0.1 * totals[-1], 0.9 * totals[-1]])]
            if (values[n] - values[n - 1]) / 2 > high - low > 0:
                return n
    return 0


def find_stray_days(days: Array) -> tuple[float, ...]:
    """Return the few whole days that lie years from the others, and would flatten their trend."""
    whole = np.unique(np.floor(days))
    if len(whole) <= _FEW_VALUES:
        return ()
    spare = min(_MOST, len(whole) // _FEW_VALUES)
    first, last = whole[spare], whole[-1 - spare]
    reach = 2 * (last - first) + 365
    return tuple(whole[(whole < first - reach) | (whole > last + reach)].tolist())
