"""The one guard through which elmwood limits the threads of BLAS.

Limits are global to the process. Two overlapping `threadpool_limits` blocks would each restore what
the other had set, and leave one thread for good; so every request is counted here, under a lock.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the libraries are listed)
from threadpoolctl import ThreadpoolController

_lock = threading.Lock()
_requests: list[int] = []
_original: list[int] = []  # each library's limit before the first request


@cache
def _libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def allowed_threads() -> int | None:
    """Return the limit that the caller's settings put on BLAS, ignoring our own requests."""
    with _lock:
        return min(_original if _requests else _current(), default=None)


@contextmanager
def limit_blas(n_threads: int) -> Iterator[None]:
    """Hold BLAS to at most `n_threads` within the block."""
    with _lock:
        if not _requests:
            _original[:] = _current()
        _requests.append(n_threads)
        _apply()
    try:
        yield
    finally:
        with _lock:
            _requests.remove(n_threads)
            _apply()


def one_thread_if_short(operations: float) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread for short work.

    Its threads spin for about 0.1 s after each product. A pool that starts meanwhile fights them
    for the cores, whether it is our own or that of the other BLAS: NumPy and SciPy each carry one.
    """
    return limit_blas(1) if operations < 5e9 else nullcontext()


def _current() -> list[int]:
    return [library.num_threads for library in _libraries()]


def _apply() -> None:
    for library, original in zip(_libraries(), _original, strict=True):
        library.set_num_threads(min([original, *_requests]))
