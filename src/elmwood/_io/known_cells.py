"""The spellings of a category that an export lists, since it cannot tidy text as Python does."""

import polars as pl

from elmwood._tabular.categories import CategoryColumn
from elmwood._tabular.cells import MISSING_MARKERS
from elmwood._tabular.schema import ColumnType


def known_cells(column: CategoryColumn, kind: ColumnType) -> dict[str, str]:
    """Return the ways to write a level or a missing value, each with the library's reading of it.

    Where two come to the same in the export, the later one is to win.
    """
    spellings = [*column.aliases, *column.levels, *MISSING_MARKERS, *kind.missing]
    whole = [each for each in spellings if each.removeprefix("-").isdecimal()]
    if kind.digits:
        whole += [each.lstrip("0") or "0" for each in whole]
    accented = [each for each in spellings if not each.isascii()]
    cased = [case(each) for each in accented for case in (str.upper, str.title, str.capitalize)]
    texts = [*cased, *whole, *(f"{each}.0" for each in whole), *spellings]
    texts = list(dict.fromkeys(reversed(texts)))[::-1]
    return dict(zip(texts, kind.parse(kind.text(pl.Series(texts))).fill_null(""), strict=True))
