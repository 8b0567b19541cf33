"""Running tasks on every core, with single-threaded BLAS inside each.

Threaded BLAS alone would leave everything but the matrix products on one core.
"""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from numbers import Integral
from typing import Any, TypeVar

import joblib

from elmwood._core.backends.backend import Backend
from elmwood._core.backends.native import backend_here
from elmwood._utils.blas import allowed_threads, limit_blas
from elmwood._utils.memory import how_many_fit
from elmwood._utils.progress import track

T = TypeVar("T")
R = TypeVar("R")

_cores = cache(joblib.cpu_count)  # which respects a container's quota
_thread = threading.local()


@dataclass(frozen=True)
class Workers:
    """How many threads may work, whether they show progress, and the backend that they feed."""

    n_jobs: int | None = None
    verbose: bool = False
    backend: Backend = field(default_factory=backend_here)

    def __post_init__(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(
                "n_jobs must be None or -1 (every core), a number of threads, or -k for all "
                f"cores but k - 1; got {self.n_jobs!r}."
            )

    @property
    def n_threads(self) -> int:
        if self.n_jobs is None:  # a caller's limit on BLAS, such as joblib's, binds us too
            return min(_cores(), allowed_threads() or _cores())
        return self.n_jobs if self.n_jobs > 0 else max(1, _cores() + 1 + self.n_jobs)

    def limited(self) -> AbstractContextManager[Any]:
        """Hold BLAS to these workers' share of the machine, for the work outside `run`."""
        n_threads = _cores() if self.n_jobs is None else self.n_threads
        return limit_blas(n_threads) if n_threads < (allowed_threads() or 0) else nullcontext()

    @contextmanager
    def standing_by(self) -> Iterator[None]:
        """Keep the threads between runs, and BLAS's idle ones from spinning beside them."""
        outer, n_threads = getattr(_thread, "pools", {}), self.n_threads
        is_needed = n_threads > 1 and n_threads not in outer
        with limit_blas(1), ThreadPoolExecutor(n_threads) if is_needed else nullcontext() as pool:
            _thread.pools = {n_threads: pool} | outer
            try:
                yield
            finally:
                _thread.pools = outer

    def quiet(self) -> "Workers":
        """Return the same workers, showing no progress."""
        return replace(self, verbose=False) if self.verbose else self

    def feeding(self) -> "Workers":
        """Return the workers that deal blocks to the backend."""
        return self if self.backend.threaded else replace(self, n_jobs=1)

    def run(
        self,
        work: Callable[[T], R],
        tasks: Sequence[T],
        label: str,
        *,
        collect: Callable[[R], object] = lambda _: None,
        bytes_each: int = 0,
    ) -> None:
        """Do every task, and hand the results to `collect` in the order of the tasks."""
        if len(tasks) == 1 and not self.verbose:
            collect(work(tasks[0]))
            return
        n_threads = how_many_fit(bytes_each, min(self.n_threads, len(tasks)))
        with (
            closing(self._results(work, tasks, n_threads)) as results,
            closing(track(results, label, len(tasks), self.verbose)) as tracked,
        ):
            for result in tracked:
                collect(result)

    def map(
        self, work: Callable[[T], R], tasks: Sequence[T], label: str, *, bytes_each: int = 0
    ) -> list[R]:
        """Return the result of every task."""
        results: list[R] = []
        self.run(work, tasks, label, collect=results.append, bytes_each=bytes_each)
        return results

    def _results(
        self, work: Callable[[T], R], tasks: Sequence[T], n_threads: int
    ) -> Generator[R, None, None]:
        if n_threads <= 1:
            with self.limited():
                yield from map(work, tasks)
            return

        def alone(task: T) -> R:
            with limit_blas(1):  # some libraries' limits bind only the thread that sets them
                return work(task)

        with limit_blas(1):
            kept = getattr(_thread, "pools", {}).get(n_threads)
            pool = kept or ThreadPoolExecutor(n_threads)
            pending: deque[Future[R]] = deque()
            try:
                for task in tasks:
                    pending.append(pool.submit(alone, task))
                    if len(pending) > 2 * n_threads:  # bounds the results that wait in memory
                        yield pending.popleft().result()
                while pending:
                    yield pending.popleft().result()
            finally:
                wait([each for each in pending if not each.cancel()])
                if not kept:
                    pool.shutdown()


def split_rows(n_rows: int, most: int) -> list[slice]:
    """Cut rows into equal blocks of at most `most`. The cut never depends on the threads."""
    count = -(-n_rows // most)
    count += count > 1 and count % 2 and count < n_rows  # an even count keeps pairs of cores busy
    return [slice(n_rows * k // count, n_rows * (k + 1) // count) for k in range(count)]


def backend_for(device: Any) -> Backend:
    """Read the `device` parameter."""
    if device is None:
        return backend_here()
    if not find_spec("torch"):
        raise ImportError(f"device={device!r} needs PyTorch. Install it with: pip install torch")
    from elmwood._core.backends.pytorch import open_device

    return open_device(device)
