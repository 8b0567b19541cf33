"""The ``elmwood`` command. Each subcommand imports what it needs only when it runs."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

from elmwood import __version__
from elmwood.cli.demo import demo
from elmwood.cli.reproduce import reproduce

# Plain help, because drawing it with Rich would double the time that --help takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (demo, reproduce):
    app.command()(_command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"elmwood {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Extreme learning machines: a random hidden layer and one ridge solve."""


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print(f"warning: {message}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """Run the command, ending with one line and no traceback if the input is at fault."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(arguments, prog_name="elmwood")
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the exit would flush
        sys.exit(1)
    except (ValueError, OSError, MemoryError, ImportError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        sys.exit(1)
