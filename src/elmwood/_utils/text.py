"""Text and numbers for people to read."""

import re
from collections.abc import Iterable

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Spell out control characters, so that a cell cannot break a line or steer the terminal."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)


def as_text(lines: Iterable[str]) -> str:
    """Join lines that may hold users' text."""
    return "\n".join(printable(line).rstrip() for line in lines)


def short_number(value: float, digits: int = 4) -> str:
    """Spell a number with a few digits, but a large one whole and with commas."""
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e12 else f"{value:.{digits}g}"
