"""Writing a file whole or not at all, and one process at a time."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def one_at_a_time(path: Path, on_wait: Callable[[], object]) -> Iterator[None]:
    """Wait for any other process that is changing this file, and keep later ones waiting."""
    from filelock import FileLock, Timeout  # slow to import

    # The file itself cannot hold the lock, since saving replaces it.
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name[:40]}.lock"))
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        on_wait()
        held = lock.acquire()
    with held:
        yield


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a binary file that takes the place of `path` only if the block ends without error.

    After a full disk, an exception or Ctrl-C, whatever was at `path` is as it was.
    """
    given = Path(path)
    if given.exists() and not given.is_file():  # a pipe or a device cannot be replaced
        with given.open("wb") as file:
            yield file
        return
    target = given.resolve()  # a link stays a link
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(6)}.part")
    try:
        if target.exists():  # renaming would ignore a file's being read-only
            target.open("ab").close()
        with draft.open("xb") as file:
            with suppress(OSError):  # no old file, or a file system without permissions
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())  # some file systems report a full disk only now
        draft.replace(target)
    except OSError as error:
        if error.errno is None or error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(given)) from None
    finally:
        with suppress(OSError):
            draft.unlink()
