"""Finding columns by name, whatever their order, letter case and spacing."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from elmwood._utils.options import did_you_mean


class TableError(ValueError):
    """A table cannot be read as it is. The message is one line, and names the remedy."""


def fold(name: str) -> str:
    """Return the spelling under which two names count as the same."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def listed(values: Iterable[object], most: int = 5) -> str:
    """Quote the first few values for a message."""
    texts = [str(each) for each in values]
    shown = ", ".join(repr(text if len(text) <= 60 else text[:57] + "...") for text in texts[:most])
    return shown + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def require_distinct(names: Sequence[str]) -> None:
    """Raise an error if a name is used twice."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise TableError(f"More than one column is named {listed(repeated)}. Rename one of them.")


def locate(wanted: Sequence[str], names: Sequence[str]) -> list[int]:
    """Return the position among `names` of each wanted name; an exact spelling comes first."""
    exact, folded, taken = defaultdict(list), defaultdict(list), set(wanted)
    for place, name in enumerate(names):
        exact[name].append(place)
        if name not in taken:  # "x" must not stand in for a missing "X" when both are wanted
            folded[fold(name)].append(place)
    found = [exact.get(name) or folded.get(fold(name), []) for name in wanted]
    if absent := [name for name, places in zip(wanted, found, strict=True) if not places]:
        spare = [name for name in names if name not in taken]
        raise TableError(
            f"The table has no column {listed(absent)}; it has {listed(names, 12)}."
            f"{did_you_mean(absent[0], spare)}"
        )
    require_distinct([name for name, places in zip(wanted, found, strict=True) for _ in places])
    return [places[0] for places in found]
