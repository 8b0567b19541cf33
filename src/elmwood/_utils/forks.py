"""Using Polars in a forked process, where it would wait for ever on threads that are gone.

Servers and `multiprocessing` fork after a model has been used. Such a process gets a helper, a
fresh interpreter, which reads its tables.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_HELPER = "import sys; sys.path[:] = sys.argv[1:]; from elmwood._utils.forks import serve; serve()"


@dataclass
class _Process:
    has_lost_threads: bool = False
    had_threads: bool = False  # at its latest fork
    helper: Any = None
    lock: Any = field(default_factory=threading.Lock)

    def before_fork(self) -> None:
        for name in Path("/proc/self/task").glob("*/comm"):
            with suppress(OSError):  # a thread may end meanwhile
                self.had_threads |= name.read_text() == "polars-0\n"

    def in_child(self) -> None:
        self.has_lost_threads, self.helper, self.lock = self.had_threads, None, threading.Lock()

    def ask(self, request: bytes) -> tuple[Any, Exception | None]:
        with self.lock:
            command, pipe = [sys.executable, "-c", _HELPER, *sys.path], subprocess.PIPE
            helper = self.helper or subprocess.Popen(command, stdin=pipe, stdout=pipe)
            self.helper = None  # or an interrupted question's answer would go to the next
            assert helper.stdin is not None
            assert helper.stdout is not None
            helper.stdin.write(request)
            helper.stdin.flush()
            answer, self.helper = pickle.load(helper.stdout), helper
        return answer


_PROCESS = _Process()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_PROCESS.before_fork, after_in_child=_PROCESS.in_child)


def fork_safe(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Have the helper run a function where Polars cannot. It must have no side effects."""

    @wraps(function)
    def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        if not _PROCESS.has_lost_threads:
            return function(*args, **kwargs)
        result, error = _PROCESS.ask(pickle.dumps((run, args, kwargs)))
        if error:
            raise error
        return result

    return run


def require_polars() -> None:
    """Refuse to go on where Polars would hang."""
    if _PROCESS.has_lost_threads:
        raise RuntimeError(
            "This process was forked from one that had used Polars, which would now hang. Start "
            'workers with multiprocessing.get_context("spawn") or joblib, or fork before any use.'
        )


def serve() -> None:
    """Answer each request on standard input, until the process that asks has ended."""
    with suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while True:
            function, args, kwargs = pickle.load(sys.stdin.buffer)
            try:
                answer: tuple[Any, Any] = function(*args, **kwargs), None
            except Exception as error:
                answer = None, error
            pickle.dump(answer, sys.stdout.buffer)
            sys.stdout.buffer.flush()
