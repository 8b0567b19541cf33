"""The one guard through which elmwood limits the threads of BLAS.

Most libraries have one limit for the whole process. Two overlapping `threadpool_limits` blocks
would each restore what the other had set, and leave one thread for good; so every request is
counted here, under a lock. MKL, and OpenBLAS on OpenMP, have a limit and a count for each thread.
"""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the libraries are listed)
from threadpoolctl import OpenBLASController, ThreadpoolController, threadpool_limits


@dataclass
class _Limit:
    """One limit of one library, and the open requests to lower it."""

    library: Any
    requests: list[int] = field(default_factory=list)
    original: int = 0  # the limit before the first request

    @property
    def allowed(self) -> int:
        return self.original if self.requests else self.library.num_threads

    def lower(self, n_threads: int) -> None:
        self.original = self.allowed
        self.requests.append(n_threads)
        self._apply()

    def release(self, n_threads: int) -> None:
        self.requests.remove(n_threads)
        self._apply()

    def _apply(self) -> None:
        if (wanted := min([self.original, *self.requests])) != self.library.num_threads:
            # threadpoolctl gives OpenBLAS to the first thread that sets it, and ignores the others.
            # But any thread may close the last request, and the caller's own limits must work.
            OpenBLASController.clear_controlling_thread(force=True)
            self.library.set_num_threads(wanted)
            OpenBLASController.clear_controlling_thread()


_SYRK_COLUMNS = 8000  # that a thread's 32 MB hold, at 512 rows of float64 a step
_lock = threading.Lock()
_thread = threading.local()


def allowed_threads() -> int | None:
    """Return the limit that the caller's settings put on BLAS, ignoring our own requests."""
    with _lock:
        return min((limit.allowed for limit in _limits()), default=None)


@contextmanager
def limit_blas(n_threads: int) -> Iterator[None]:
    """Hold BLAS to at most `n_threads` within the block, at least in this thread."""
    with _lock:
        for limit in (limits := _limits()):
            limit.lower(n_threads)
    try:
        yield
    finally:
        with _lock:
            for limit in limits:
                limit.release(n_threads)


@contextmanager
def single_threaded() -> Iterator[None]:
    """Hold OpenMP to one thread too, for scikit-learn's sums, which threads add in any order."""
    with limit_blas(1), threadpool_limits(1, "openmp"):  # the inner puts back every limit it found
        yield


def one_thread_if_short(operations: float) -> AbstractContextManager[Any]:
    """Keep BLAS to one thread for short work.

    Its threads spin for about 0.1 s after each product. A pool that starts meanwhile fights them
    for the cores, whether it is our own or that of the other BLAS: NumPy and SciPy each carry one.
    """
    return limit_blas(1) if operations < 5e9 else nullcontext()


def one_thread_if_wide(size: int) -> AbstractContextManager[Any]:
    """Keep OpenBLAS to one thread for a symmetric product, or a Cholesky factor, of this size.

    Its threaded syrk copies size / √threads columns into a buffer of fixed length, unchecked. With
    AVX-512, two threads and 16,000 columns of float64, that kills the process.
    """
    libraries = [each.library for each in _limits()] if size > _SYRK_COLUMNS else []
    counts = [each.num_threads for each in libraries if each.internal_api == "openblas"]
    overruns = any(count > 1 and size > _SYRK_COLUMNS * count**0.5 for count in counts)
    return limit_blas(1) if overruns else nullcontext()


def _limits() -> list[_Limit]:
    """Return the limits that bind this thread."""
    if not hasattr(_thread, "limits"):
        _thread.limits = [
            _Limit(each.library) if _is_per_thread(each.library) else each
            for each in _process_limits()
        ]
    return _thread.limits


@cache
def _process_limits() -> list[_Limit]:
    return list(map(_Limit, ThreadpoolController().select(user_api="blas").lib_controllers))


def _is_per_thread(library: Any) -> bool:
    api = library.internal_api
    return api == "mkl" or (api == "openblas" and library.threading_layer == "openmp")
