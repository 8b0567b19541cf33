"""Matching the keys of dicts to a model's columns, each row by itself."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from elmwood._tabular.names import TableError, fold, listed, locate
from elmwood._tabular.schema import Schema

Record = Mapping[Any, Any]


def matched_records(
    records: Sequence[Record], schema: Schema, is_optional: Callable[[str], bool], grows: bool
) -> Sequence[Record]:
    """Return rows that each have a key for every column, spelled as in training.

    A row may lack an optional column, unless it has a key that could be meant for it.
    """
    wanted = [each.name for each in schema.columns]
    needed, layouts = set(wanted), dict[tuple[Any, ...], dict[str, Any]]()
    if all(row.keys() >= needed for row in records):
        return records
    for keys in dict.fromkeys(map(tuple, records)):
        names = list(map(str, keys))
        given, unknown = set(map(fold, set(names) - needed)), new_keys(names, schema)
        absent = [name for name in wanted if name not in names and fold(name) not in given]
        # A stream meets new keys as a matter of course, so there only a look-alike is suspect.
        suspects = [key for key in unknown if not grows or _resembles(key, absent)]
        if absent and not (suspects or all(map(is_optional, absent))):
            raise TableError(
                f"A row has no key {listed(n for n in absent if not is_optional(n))}, which "
                "training always had. If the value is missing, give None."
            )
        present = wanted if suspects else [name for name in wanted if name not in absent]
        places = locate(present, names)  # which refuses a row with a suspect, and names it
        layouts[keys] = {name: keys[k] for name, k in zip(present, places, strict=True)}
    blank = dict.fromkeys(wanted)
    return [blank | {n: row[key] for n, key in layouts[tuple(row)].items()} for row in records]


def new_keys(names: Sequence[str], schema: Schema) -> list[str]:
    """Return the names that are no column of training, in any letter case."""
    if not (others := [name for name in names if name not in schema.names]):
        return others
    known = set(map(fold, schema.names))
    return [name for name in others if fold(name) not in known]


def _resembles(key: str, names: list[str]) -> bool:
    """Tell a typo from a sibling: "sensor3" is not meant for "sensor2", nor "tag=b" for "tag=a"."""
    close = get_close_matches(fold(key), list(map(fold, names)), cutoff=0.8)
    return any(_is_typo(fold(key), name) for name in close)


def _is_typo(key: str, name: str) -> bool:
    bare_key, bare_name = ("".join(filter(str.isalnum, each)) for each in (key, name))
    if bare_key == bare_name:
        return True
    same_digits = list(filter(str.isdigit, key)) == list(filter(str.isdigit, name))
    return same_digits and (len(key) != len(name) or sorted(key) == sorted(name))
