"""Three LAPACK routines, called so that other threads can run meanwhile.

SciPy's Python wrappers hold the interpreter's lock, which would make threads that each factor a
matrix take turns. Its Cython interface exports the same routines, and ctypes releases the lock.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.linalg import cython_lapack

from elmwood._utils.types import Array

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def factor_in_place(matrix: Array) -> bool:
    """Overwrite the lower triangle with its Cholesky factor, and tell whether there is one."""
    return _call("potrf", b"L", len(matrix), matrix, len(matrix)) == 0


def invert_lower(lower: Array) -> Array:
    """Return the inverse of a lower triangle."""
    inverse = np.array(lower, order="F")
    for column in range(1, len(inverse)):  # far quicker than np.tril, which builds a mask
        inverse[:column, column] = 0
    _call("trtri", b"L", b"N", len(lower), inverse, len(lower))
    return inverse


def solve_lower(lower: Array, right: Array, *, transposed: bool = False) -> Array:
    """Return the inverse of a lower triangle, or of its transpose, times the columns of `right`."""
    lower = np.require(lower, requirements=["F_CONTIGUOUS", "ALIGNED"])
    size, solution = len(lower), np.array(right, lower.dtype, order="F")
    way = b"T" if transposed else b"N"
    _call("trtrs", b"L", way, b"N", size, solution.shape[1], lower, size, solution, size)
    return solution


@cache
def _routine(name: str) -> Callable[..., None]:
    capsule = cython_lapack.__pyx_capi__[name]
    signature = _name_of(capsule)
    if b"int64" in signature or b"long" in signature:
        raise ImportError("elmwood needs a SciPy whose cython_lapack takes 32-bit integers.")
    pointers = [ctypes.c_void_p] * (signature.count(b",") + 1)
    return ctypes.CFUNCTYPE(None, *pointers)(_address_of(capsule, signature))


def _call(name: str, *arguments: bytes | int | Array) -> int:
    """Call a routine on column-major arrays of one type, and return its status."""
    matrices = [each for each in arguments if isinstance(each, np.ndarray)]
    alike = len({(each.dtype, len(each)) for each in matrices}) == 1
    if not (alike and all(each.flags.f_contiguous for each in matrices)):
        raise ValueError(f"{name} needs column-major arrays of one type and height.")
    prefix = {"float32": "s", "float64": "d"}[matrices[0].dtype.name]
    numbers = [ctypes.c_int(each) if isinstance(each, int) else each for each in (*arguments, 0)]
    _routine(prefix + name)(*map(_pointer, numbers))
    assert isinstance(numbers[-1], ctypes.c_int)
    return numbers[-1].value


def _pointer(value: bytes | ctypes.c_int | Array) -> object:
    if isinstance(value, np.ndarray):
        return value.ctypes.data
    return value if isinstance(value, bytes) else ctypes.byref(value)
