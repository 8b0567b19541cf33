"""Fitting work to the memory, and refusing a job that cannot fit before it allocates."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# Passes over this much data stay in the cache, and are long enough to hide Python's overhead.
CACHE_BYTES = 2**20

# A container's or a job's limit, under cgroups version 2 and version 1. psutil sees only the host.
_MEMBERSHIPS = Path("/proc/self/cgroup")
_LIMIT_FILES = {
    "": (Path("/sys/fs/cgroup"), "memory.max"),
    "memory": (Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes"),
}
# Asking the system costs more than a small job does.
_ALWAYS_FITS = 64 * 2**20


def available_memory() -> int:
    """Return the bytes that this process can still take."""
    available, held = psutil.virtual_memory().available, psutil.Process().memory_info()
    # The pages of mapped files count as shared, and the system drops them when it needs the room.
    left = (limit - (held.rss - held.shared) for limit in _group_limits())
    return max(0, min([available, *left]))


def _group_limits() -> Iterator[int]:
    """Yield the limits of this process's control group, and of each group above it."""
    try:
        memberships = [line.split(":", 2) for line in _MEMBERSHIPS.read_text().splitlines()]
    except OSError:  # not Linux
        return
    for _, controllers, name in memberships:
        for controller in _LIMIT_FILES.keys() & controllers.split(","):
            (root, file), group = _LIMIT_FILES[controller], Path(name.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # no such file, or the word "max"
                    yield int((root / folder / file).read_text())


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise MemoryError, naming the size needed and the cheaper option, if `job` cannot fit."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise MemoryError(
            f"{job} needs about {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB "
            f"is available. {remedy}"
        )


def how_many_fit(n_bytes: int, wanted: int) -> int:
    """Return how many jobs of this size, from one to `wanted`, fit in half the free memory."""
    if n_bytes * wanted <= _ALWAYS_FITS:
        return wanted
    return max(1, min(wanted, available_memory() // (2 * n_bytes)))
