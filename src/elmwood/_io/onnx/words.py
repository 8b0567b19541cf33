"""Tidying text in a graph, as far as ONNX can: it splits and joins, but cannot strip or replace."""

import re

import numpy as np

from elmwood._io.onnx.graph import Graph

# Unicode's white space, less the space itself, at which alone runtimes split by default.
_ODD_SPACES = "\t\n\v\f\r\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)


def words_of(text: str) -> list[bytes]:
    """Return the words as the graph finds them."""
    return re.sub(f"[{_ODD_SPACES}]", " ", text).encode().split()


def key_of(text: str, n_words: int, keeps_case: bool) -> bytes:
    """Return text as `keys` makes it: exactly `n_words` words, and A to Z in lower case or not."""
    words = words_of(text)
    key = b" ".join(words + [b""] * (n_words - len(words)))
    return key if keeps_case else key.lower()


def keys(g: Graph, columns: list[str], n_words: list[int], keeps_case: bool) -> list[str]:
    """Return the first so many words of each cell of some columns, padded with empty ones."""
    # A last row of our own, since runtimes fail on text with no rows or no words.
    table = g("Concat", g.join(columns), np.full((1, len(columns)), "x"), axis=0)
    cells = _with_plain_spaces(g, g("Reshape", table, [-1]), max(n_words))
    if not keeps_case:  # only the C locale is on every machine
        cells = g(
            "StringNormalizer", cells, case_change_action="LOWER", is_case_sensitive=1, locale="C"
        )
    table, found = g("Reshape", cells, [-1, len(columns)]), []
    for k, count in enumerate(n_words):
        words = g("StringSplit", g("Gather", table, k, axis=1), n_outputs=2, maxsplit=count)
        blanks = g("Expand", np.array([""] * count), g("Shape", g.column(table, k)))
        words = g.join([words, blanks])
        key = _joined(g, [g("Gather", words, place, axis=1) for place in range(count)])
        found.append(g("Slice", key, [0], [-1]))
    return found


def _with_plain_spaces(g: Graph, cells: str, n_words: int) -> str:
    """Return the cells with only spaces between words. Few batches need the work."""
    odd = g("RegexFullMatch", cells, pattern=f"(?s).*[{_ODD_SPACES}].*")
    needed = g.cast(g("ReduceMax", g.cast(odd, np.int32), keepdims=0), np.bool_)
    respaced, unchanged = g.inner(), g.inner()
    respaced.output("respaced", _respaced(respaced, cells, n_words), object, [None])
    unchanged.output("unchanged", cells, object, [None])
    return g("If", needed, then_branch=respaced.proto("odd"), else_branch=unchanged.proto("plain"))


def _respaced(g: Graph, cells: str, n_words: int) -> str:
    """Split at each kind of space in turn, holding a flat list of words and the cell of each."""
    words, owners = cells, g("Range", 0, g("Size", cells), 1)
    nothing = g.constant(np.array([""]))
    for space in " " + _ODD_SPACES:
        parts = g("StringSplit", words, n_outputs=2, delimiter=space)
        places = g("NonZero", g("Not", g("Equal", parts, np.array(""))))
        words = g("GatherND", parts, g("Transpose", places))
        owners = g("Gather", owners, g("Gather", places, 0))
    zeros, ones = g("Expand", 0, g("Shape", cells)), g("Expand", 1, g("Shape", owners))
    counts = g("ScatterElements", zeros, owners, ones, reduction="add")
    starts, words = g("CumSum", counts, 0, exclusive=1), g("Concat", words, nothing, axis=0)
    chosen = (g("Where", g("Less", k, counts), g("Add", starts, k), -1) for k in range(n_words))
    return _joined(g, [g("Gather", words, each) for each in chosen])


def _joined(g: Graph, words: list[str]) -> str:
    text, *rest = words
    for word in rest:
        text = g("StringConcat", g("StringConcat", text, np.array(" ")), word)
    return text
