"""Names for the kinds of array that the parts pass to one another."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# A two-dimensional NumPy array or a SciPy CSR matrix, which share no static type.
Matrix: TypeAlias = Any

# Whatever a user may pass: a list, an array, a sparse matrix, a pandas or Polars frame.
Table: TypeAlias = Any

Rows: TypeAlias = slice | Array
