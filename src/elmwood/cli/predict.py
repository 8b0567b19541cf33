"""``elmwood predict``."""

from typing import Annotated, Any

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli.console import Console
from elmwood.cli.files import checked_output


@flags.reads_a_table
def predict(
    model: flags.ModelFile,
    table: flags.TableFile,
    *,
    output: flags.TableOutput = None,
    keep: flags.Keep = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    threshold: flags.ThresholdLevel = None,
    positive: flags.Positive = None,
    interval: Annotated[
        float | None,
        flags.coverage(
            "Add the columns lower and upper, which hold this share of targets, such as 0.9."
        ),
    ] = None,
    quantiles: flags.Quantiles = None,
    json: flags.JsonLines = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Predict each row of a table, in order.

    Columns are matched by name, and others are ignored; a model that was fitted in Python on an
    array takes them by position. The table may be of any size.

    \b
    Examples:
      elmwood predict model.elm new.csv -o predictions.csv
      elmwood predict model.elm new.csv --keep id --probabilities
      elmwood predict model.elm new.csv --threshold 0.2 --positive yes
      elmwood predict model.elm new.csv --quantiles 0.1,0.9 -o ranges.xlsx
      cat new.csv | elmwood predict model.elm - --interval 0.9
    """  # noqa: D301
    from elmwood import load
    from elmwood._io.tables.writer import write_table
    from elmwood._utils.progress import track
    from elmwood._workflow import prediction
    from elmwood._workflow.dataset import find_all
    from elmwood._workflow.python_models import file_schema, for_table

    path, console = checked_output(output, table, model), Console(quiet)
    with console.opened(table, reading, file_schema(loaded := load(model))) as rows:
        fitted = for_table(loaded, rows, find_all(rows, keep or ()))
        rule = prediction.threshold_for(fitted, threshold, positive)
        levels = flags.levels(quantiles)
        wanted = prediction.Wanted(keep or (), probabilities, rule, interval, levels)
        frames = prediction.predict(fitted, rows, wanted, console.notes)
        shown = console.shows_progress and path is not None  # a bar would garble the rows
        count = write_table(track(frames, "Predicting", None, shown), path, json)
    console.wrote(count, path)
