"""What pandas notes in a Parquet file: its index, and the types that Parquet lacks."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import polars as pl

from elmwood._tabular.frames import from_pandas
from elmwood._tabular.names import TableError


@dataclass(frozen=True)
class PandasMetadata:
    """The names of some columns, and pandas' own type of each that holds periods or intervals."""

    index: list[str]
    categorical: list[str]
    extensions: dict[str, str]

    @classmethod
    def of(cls, path: Path) -> Self:
        """Read a file's metadata. One from another program has none."""
        try:
            noted = json.loads(pl.read_parquet_metadata(path).get("pandas", "{}"))
            columns = {each["field_name"]: each for each in noted.get("columns", ())}
            types = {name: str(each["numpy_type"]) for name, each in columns.items()}
            return cls(
                [each for each in noted.get("index_columns", ()) if isinstance(each, str)],
                [name for name, each in columns.items() if each["pandas_type"] == "categorical"],
                {name: t for name, t in types.items() if re.match(r"(period|interval)\[", t)},
            )
        except (ValueError, LookupError, TypeError, AttributeError):
            raise TableError("The Parquet file's pandas metadata is damaged.") from None


def restored(cells: pl.Series, kind: str) -> pl.Series:
    """Return stored periods or intervals as they are read from the frame itself."""
    try:
        import pandas as pd
    except ImportError:
        raise TableError(f"Column {cells.name!r} is a {kind}, which needs pandas.") from None
    dtype, stored = pd.api.types.pandas_dtype(kind), cells.to_physical()
    if isinstance(dtype, pd.PeriodDtype):
        values: Any = pd.arrays.PeriodArray(stored.fill_null(pd.NaT.value).to_numpy(), dtype=dtype)
    else:
        ends = cells.to_list()
        values = [each and pd.Interval(each["left"], each["right"], dtype.closed) for each in ends]
    return from_pandas(pd.Series(values))
