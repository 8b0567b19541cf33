"""Checks of parameter values, with messages that say what would have been right."""

import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np


def did_you_mean(word: object, known: Iterable[object]) -> str:
    """Return a sentence that names the closest known word, or nothing if none is close."""
    spellings = {str(each).casefold(): each for each in known}
    close = get_close_matches(str(word).casefold(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def check_choice(name: str, value: Any, choices: Iterable[str | None]) -> Any:
    """Return `value` if it is one of `choices`."""
    choices = list(choices)
    if (value is None or isinstance(value, str)) and value in choices:
        return value
    listed = ", ".join(map(repr, choices))
    raise ValueError(
        f"{name} must be one of {listed}; got {value!r}.{did_you_mean(value, choices)}"
    )


def check_flag(name: str, value: Any) -> bool:
    """Return `value` if it is True or False."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise ValueError(f"{name} must be True or False; got {value!r}.")


def check_count(name: str, value: Any, minimum: int = 1) -> int:
    """Return `value` if it is a whole number of at least `minimum`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= minimum:
        return int(value)
    raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}.")


def check_size(name: str, value: Any, minimum: int = 1) -> int | None:
    """Return a count, or None where the size is left to the data ("auto" or None)."""
    if value is None or is_auto(value):
        return None
    return check_count(f'{name}, if not "auto",', value, minimum)


def check_number(
    name: str,
    value: Any,
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    at_most: float = math.inf,
) -> float:
    """Return `value` if it is a finite number within the bounds."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and number > above and at_least <= number <= at_most:
            return number
    bounds = {"above": above, "at least": at_least, "at most": at_most}
    limits = "".join(f", {word} {end:g}" for word, end in bounds.items() if math.isfinite(end))
    raise ValueError(f"{name} must be a finite number{limits}; got {value!r}.")


def is_auto(value: object) -> bool:
    """Tell whether a parameter, which may be an array, is the word "auto"."""
    return isinstance(value, str) and value == "auto"


def make_rng(random_state: Any) -> np.random.Generator:
    """Turn a `random_state` into a generator, never touching NumPy's global one."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31, size=4))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_count("random_state", random_state, minimum=0))


def fixed_seed(random_state: Any) -> int:
    """Return one seed for several draws that must agree: `random_state`, if it is a number."""
    rng = make_rng(random_state)
    return int(random_state) if isinstance(random_state, Integral) else draw_seed(rng)


def draw_seed(rng: np.random.Generator) -> int:
    """Draw a seed that any scikit-learn estimator accepts."""
    return int(rng.integers(2**31 - 1))
