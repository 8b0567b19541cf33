"""A table that is never held whole: its parts are worked on where they lie, and results merged."""

import mmap
import pickle
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import IO, Any, Self

from elmwood._core.backends import dask
from elmwood._core.backends.workers import Workers
from elmwood._utils.ahead import read_ahead
from elmwood._utils.progress import track

Work = Callable[[int, Any], Any]  # of a part's number and the part
Merge = Callable[[Any, Any], Any]


@dataclass(frozen=True, eq=False)
class Partitions(ABC):
    """Parts that can be gone through any number of times. One that is None has no rows."""

    workers: Workers
    steps: tuple[Callable[[Any], Any], ...] = field(default=(), kw_only=True)

    def mapped(self, step: Callable[[Any], Any]) -> Self:
        """Return the parts as a function will give them, each time that they are asked for.

        If it gives an iterator, its items are worked on one at a time, under their part's number.
        """
        return replace(self, steps=(*self.steps, step))

    def reduce(self, work: Work, merge: Merge, label: str = "") -> Any:
        """Return the merge of each part's result, in order. A `label` is for a progress bar."""
        return self._reduce(partial(_after, self.steps, work, merge), merge, label)

    def total(self, work: Callable[[Any], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Return the sums of the arrays that each part gives."""
        return self.reduce(partial(_unnumbered, work), _added)

    @contextmanager
    def kept(self, label: str) -> Iterator["Partitions"]:
        """Work the parts out once, and keep them for the length of a block."""
        # The file has no name, so nothing is left of it however the process ends.
        with tempfile.TemporaryFile() as file:
            store = _Store(file)
            places = self.reduce(store.write, list.__add__, label)
            yield _Stored(self.workers, store, places)

    @abstractmethod
    def _reduce(self, work: Work, merge: Merge, label: str) -> Any: ...


@dataclass(frozen=True, eq=False)
class Chunks(Partitions):
    """Parts that are read one after another, as from a file."""

    read: Callable[[], Iterator[Any]]

    def _reduce(self, work: Work, merge: Merge, label: str) -> Any:
        merged, shown = None, self.workers.verbose and bool(label)
        for number, part in enumerate(track(read_ahead(self.read()), label, None, shown)):
            merged = dask.merge_all([merge], merged, work(number, part))
        return merged


@dataclass(frozen=True, eq=False)
class DaskPartitions(Partitions):
    """Parts that are lazy, each a tuple. A cluster keeps them on its workers."""

    parts: Sequence[Any]
    scheduler: str | None = None

    @contextmanager
    def kept(self, label: str) -> Iterator[Partitions]:
        if dask.current_client():
            work = partial(_after, self.steps, _listed, list.__add__)
            with dask.persisted(work, list(enumerate(zip(self.parts)))) as parts:
                yield DaskPartitions(self.workers, parts).mapped(iter)
        else:  # only this process can write to the file
            with Partitions.kept(replace(self, scheduler="threads"), label) as stored:
                yield stored

    def _reduce(self, work: Work, merge: Merge, label: str) -> Any:
        lazy = dask.reduce_partitions(work, merge, list(enumerate(zip(self.parts))))
        shown = self.workers.verbose and bool(label)
        return dask.compute(lazy, verbose=shown, scheduler=self.scheduler)[0]


@dataclass(frozen=True, eq=False)
class _Store:
    """Objects whose arrays lie in a file, and are mapped only while they are in use."""

    file: IO[bytes]
    lock: Any = field(default_factory=threading.Lock)

    def write(self, _: int, part: Any) -> list[Any]:
        buffers: list[pickle.PickleBuffer] = []
        rest, spans = pickle.dumps(part, 5, buffer_callback=buffers.append), []
        with self.lock:
            for each in buffers:
                self.file.write(bytes(-self.file.tell() % mmap.ALLOCATIONGRANULARITY))
                spans.append((self.file.tell(), self.file.write(each.raw())))
            self.file.flush()
        return [(rest, spans)]

    def read(self, rest: bytes, spans: list[tuple[int, int]]) -> Any:
        view = partial(mmap.mmap, self.file.fileno(), access=mmap.ACCESS_READ)
        return pickle.loads(rest, buffers=[view(n, offset=at) if n else b"" for at, n in spans])


@dataclass(frozen=True, eq=False)
class _Stored(Partitions):
    store: _Store
    places: list[Any]

    def _reduce(self, work: Work, merge: Merge, label: str) -> Any:
        merged = None

        def collect(result: Any) -> None:
            nonlocal merged
            merged = dask.merge_all([merge], merged, result)

        def task(number: int) -> Any:
            return work(number, self.store.read(*self.places[number]))

        self.workers.quiet().run(task, range(len(self.places)), label, collect=collect)
        return merged


def _after(
    steps: Sequence[Callable[[Any], Any]], work: Work, merge: Merge, number: int, part: Any
) -> Any:
    if part is None or not steps:
        return None if part is None else work(number, part)
    found, merged = steps[0](part), None
    for piece in found if isinstance(found, Iterator) else [found]:
        merged = dask.merge_all([merge], merged, _after(steps[1:], work, merge, number, piece))
    return merged


def _unnumbered(work: Callable[[Any], Any], _: int, part: Any) -> Any:
    return work(part)


def _listed(_: int, part: Any) -> list[Any]:
    return [part]


def _added(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(a + b for a, b in zip(first, second, strict=True))
