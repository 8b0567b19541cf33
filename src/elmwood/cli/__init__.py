"""The ``elmwood`` command. Each subcommand imports what it needs only when it runs."""

import atexit
import gc
import io
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Annotated, Any

import typer

from elmwood import __version__
from elmwood._native import instruction_set
from elmwood.cli.check import check
from elmwood.cli.console import complain
from elmwood.cli.demo import demo
from elmwood.cli.embed import embed
from elmwood.cli.evaluate import evaluate
from elmwood.cli.explain import explain
from elmwood.cli.export import export
from elmwood.cli.fit import fit
from elmwood.cli.forecast import forecast
from elmwood.cli.inspect import inspect
from elmwood.cli.parsing import StrictCommand
from elmwood.cli.predict import predict
from elmwood.cli.reproduce import reproduce
from elmwood.cli.sample import sample

# Plain help, because drawing it with Rich would double the time that --help takes.
app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = fit, predict, evaluate, explain, check, export, inspect, forecast, embed, sample
for _command in (*_COMMANDS, demo, reproduce):
    app.command(cls=StrictCommand)(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        name = instruction_set()
        backend = f"native backend, {name}" if name else "NumPy backend"
        print(f"elmwood {__version__} ({backend})")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn from a table with extreme learning machines, and predict new rows.

    \b
    The main models, which fit --model chooses among:
      auto      tunes itself, and is the most accurate (the default)
      additive  is quick, and can be read as tables
      elm       is the fastest, and can be updated with more rows

    \b
    Examples:
      elmwood fit train.csv --target price -o model.elm
      elmwood evaluate model.elm test.csv
      elmwood predict model.elm new.csv -o predictions.csv
      elmwood fit --help
    """  # noqa: D301


def _show_warning(shown: set[str], message: Warning | str, *_: Any, **__: Any) -> None:
    if str(message) not in shown:  # each fold's fit would say it again
        shown.add(str(message))
        complain("warning", message)


@contextmanager
def _tidy_when_ended() -> Iterator[None]:
    """Turn a request to stop into an exit that unwinds, and so removes unfinished files."""
    with ExitStack() as stack:
        for each in signal.Signals if threading.current_thread() is threading.main_thread() else ():
            # A signal that the caller handles, or ignores as nohup does, is left to them.
            if each.name in ("SIGTERM", "SIGHUP") and signal.getsignal(each) is signal.SIG_DFL:
                signal.signal(each, lambda number, _: sys.exit(128 + number))
                stack.callback(signal.signal, each, signal.SIG_DFL)
        yield


@contextmanager
def _seldom_collecting() -> Iterator[None]:
    """Look for cycles less often: imports and wide tables make many objects, and few cycles."""
    usual = gc.get_threshold()
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or the last collections would take a tenth of a short command
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def main(arguments: list[str] | None = None) -> None:
    """Run the command, ending with one line and no traceback if the input is at fault."""
    words = sys.argv[1:] if arguments is None else arguments
    if isinstance(sys.stdout, io.TextIOWrapper):  # a report must not fail on a narrow encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(), _tidy_when_ended(), _seldom_collecting():
            warnings.showwarning = partial(_show_warning, set())
            status = app(words or ["--help"], prog_name="elmwood", standalone_mode=False)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        complain("error", f"{place}{error.strerror}." if error.strerror else error)
        sys.exit(1)
    except (ValueError, MemoryError, ImportError) as error:
        complain("error", str(error) or "There is not enough memory.")
        sys.exit(1)
    except Exception as error:
        # A misused flag. The class is Click's or Typer's own, depending on Typer's version.
        if not hasattr(error, "format_message"):
            raise
        complain("error", error.format_message().replace("Value error, ", ""))
        sys.exit(2)
    sys.exit(status or 0)
