"""``elmwood check``."""

from typing import Annotated, Any

from typer import Exit

from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_page

_DRIFTED = 3  # the exit status


@flags.reads_a_table
def check(
    model: flags.ModelFile,
    table: flags.TableFile,
    *,
    drop: Annotated[
        list[str] | None, flags.column("Not an input, for a model that takes columns by position.")
    ] = None,
    report: flags.Report = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Say which columns have drifted from the training rows.

    It needs no targets. The exit status is 3 if any column has drifted, and 0 if none has.

    \b
    Examples:
      elmwood check model.elm march.csv
      elmwood check model.elm march.csv --report drift.html
      elmwood check model.elm march.csv --json
    """  # noqa: D301
    import elmwood
    from elmwood._workflow.checking import check_table
    from elmwood._workflow.dataset import find_all
    from elmwood._workflow.python_models import file_schema

    check_page(report, table, model)
    loaded = elmwood.load(model)
    with Console(quiet).opened(table, reading, file_schema(loaded)) as rows:
        found = check_table(loaded, rows, find_all(rows, drop or ()))
    if report:
        found.write_html(report)
    if json:
        show_json(found.report)
    else:
        show(found.summary().splitlines())
    if found.drifted:
        raise Exit(_DRIFTED)
