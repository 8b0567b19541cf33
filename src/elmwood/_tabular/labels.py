"""Class labels as people spell them. A row's class is held as a position among the spellings."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches

import numpy as np
import polars as pl

from elmwood._tabular.cells import (
    MISSING_MARKERS,
    MISSING_NUMBER_MARKERS,
    STOPS,
    common_spellings,
    distinct_spellings,
    spelling_of,
    tidy,
)
from elmwood._tabular.names import TableError, listed
from elmwood._tabular.options import Note
from elmwood._utils.types import Array

MAX_CLASSES = 1_000
MISSING, UNKNOWN = -1, -2
_WHOLE = re.compile(r"^\+?(-?\d+)(?:[.,]0{1,2})?$")


def tally(spelled: pl.Series) -> Counter[str]:
    """Count each spelling."""
    return Counter(dict(spelled.drop_nulls().rename("label").value_counts().iter_rows()))


def relabelled(spelled: pl.Series, changes: Mapping[str, str]) -> pl.Series:
    """Return the labels with each old one replaced by its new one, where "" is a missing value."""
    if not changes:
        return spelled
    loose = dict(zip(_keys(list(changes)), changes.values(), strict=True))
    found = spelled.drop_nulls().unique().to_list()
    new = {
        old: changes.get(old, loose.get(key, old)) or None
        for old, key in zip(found, _keys(found), strict=True)
    }
    return spelled.replace(new) if new else spelled


def learn_classes(
    counts: Counter[str], missing: Sequence[str], case_sensitive: bool, notes: list[Note]
) -> dict[str, int]:
    """Return the number of rows in each class, under its commonest spelling."""
    spellings = sorted(counts, key=lambda each: (-counts[each], each))
    markers = {"", "?", *_keys(missing)}
    groups: dict[str, list[str]] = defaultdict(list)
    for spelling, key in zip(spellings, _keys(spellings), strict=True):
        if key not in markers:
            groups[spelling if case_sensitive and not are_numbers([key]) else key].append(spelling)
    # NA may be North America among words, but it is no class among numbers.
    real = [key for key in groups if key.lower() not in MISSING_NUMBER_MARKERS]
    if len(real) > 1 and are_numbers(real):
        groups = {key: groups[key] for key in real}
    if doubtful := [group[0] for key, group in groups.items() if key.lower() in MISSING_MARKERS]:
        text = f"{listed(doubtful)} counts as a class. If it is none, use --missing {doubtful[0]}."
        notes.append(Note(text))
    if mixed := [g for key, g in groups.items() if len(g) > 1 and not are_numbers([key])]:
        _require_typos(mixed, counts, max(map(len, groups)) > 2)
        text = f"{listed(mixed[0])} count as one class. If they are not, use --case-sensitive."
        notes.append(Note(text, warning=True))
    sizes = {group[0]: sum(counts[each] for each in group) for group in groups.values()}
    tidy_ones = [name for name in sizes if name[-1] not in STOPS]
    stopped = [name for name in sizes if name[-1] in STOPS][:10]
    remedy = mismatch_remedy(stopped, tidy_ones[:MAX_CLASSES], guess=False)
    if remedy and not case_sensitive:
        raise TableError(
            "Some classes differ only in punctuation. If they are different, use "
            f"--case-sensitive. If they are the same, use {remedy}"
        )
    return sizes


def _require_typos(groups: list[list[str]], counts: Counter[str], are_words: bool) -> None:
    """Refuse spellings of a class that are each common, unless they are as Yes and YES are."""
    for group in groups:
        common = common_spellings({each: counts[each] for each in group})
        plain = all(each in (each.lower(), each.upper(), each.title()) for each in common)
        if len(set(map(spelling_of, common))) > 1 and not (are_words and plain):
            raise TableError(
                f"The classes {listed(common)} differ only in letter case, and each is common. If "
                "they are different, use --case-sensitive. If they are the same, use --relabel "
                f"{shlex.quote(f'{common[1]}={common[0]}')}."
            )


def require_few_classes(name: str, count: int) -> None:
    """Refuse a target with too many classes."""
    if count > MAX_CLASSES:
        raise TableError(
            f"The target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "Choose another --target, or --task regression if it holds amounts."
        )


def require_few_spellings(name: str, count: int) -> None:
    """Refuse it early, before its spellings are joined, since a class has only a few."""
    require_few_classes(name, count // 10)


def typed_labels(spellings: Sequence[str]) -> Array:
    """Return sorted labels: numbers if that changes no spelling, as a frame would hold them."""
    for kind in (int, float):
        try:
            values = np.array([kind(each) for each in spellings], dtype=kind)
        except (ValueError, OverflowError):
            continue
        whole = np.isfinite(values).all() and (values % 1 == 0).all()
        if whole and spellings_of(values) == list(spellings):
            return np.sort(values)
    return np.sort(np.array(spellings, dtype=str))


def spellings_of(labels: Array) -> list[str]:
    """Undo `typed_labels`."""
    return [str(each) for each in labels.tolist()]


def positions_of(
    spellings: Sequence[str], classes: Sequence[str], missing: Sequence[str] = ()
) -> list[int]:
    """Return each spelling's position among `classes`, or else MISSING or UNKNOWN."""
    keys = _keys(classes)
    usual = MISSING_NUMBER_MARKERS if are_numbers(keys) else MISSING_MARKERS
    loose = dict.fromkeys(usual, MISSING) | {key: k for k, key in enumerate(keys)}
    loose |= dict.fromkeys(_keys(missing), MISSING)
    exact = {name: k for k, name in enumerate(classes) if loose[keys[k]] != MISSING}
    pairs = zip(spellings, _keys(spellings), strict=True)
    return [exact.get(each, loose.get(key, UNKNOWN)) for each, key in pairs]


def positions(spelled: pl.Series, classes: Sequence[str], missing: Sequence[str] = ()) -> Array:
    """Do as `positions_of` for a whole column."""
    found, which = distinct_spellings(spelled)
    return np.array([*positions_of(found, classes, missing), MISSING])[which]


def position_of(label: str, classes: Sequence[str], flag: str) -> int:
    """Return the position of a class that the user named."""
    if (place := positions_of([label.strip()], classes)[0]) < 0:
        raise ValueError(f"{flag} names {label!r}, but the classes are {listed(classes, 12)}.")
    return place


def mismatch_remedy(labels: Iterable[str], classes: Sequence[str], guess: bool) -> str:
    """Return the flags that would turn labels into the classes that they resemble.

    Without `guess`, only a difference in spaces, quotes or closing punctuation counts.
    """
    bare = {_bare(name): name for name in classes}
    flags = []
    for label in sorted(labels):
        close = get_close_matches(_bare(label), bare, n=1, cutoff=0.75 if guess else 1)
        flags += [f"--relabel {shlex.quote(f'{label}={bare[each]}')}" for each in close]
    return " ".join(flags[:10])


def _bare(label: str) -> str:
    return re.sub(r"[\s\"']", "", label.casefold()).rstrip(STOPS)


def _keys(spellings: Sequence[str]) -> list[str]:
    return [_WHOLE.sub(r"\1", tidy(each)) for each in spellings]


def are_numbers(keys: Sequence[str]) -> bool:
    """Tell whether every label is a finite number."""
    numbers = pl.Series(keys, dtype=pl.String).cast(pl.Float64, strict=False)
    return bool(numbers.is_finite().fill_null(False).all())
