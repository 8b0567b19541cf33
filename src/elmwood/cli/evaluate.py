"""``elmwood evaluate``."""

from typing import Annotated, Any

from typer import Option

from elmwood._models.table import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_picture, picture


@flags.reads_a_table
def evaluate(
    model: flags.ModelFile,
    table: flags.TableFile,
    *,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The true values. [default: as in fit]"),
    ] = None,
    relabel: flags.Relabel = None,
    threshold: flags.ThresholdLevel = None,
    positive: flags.Positive = None,
    plot: flags.Plot = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Score a model on a table whose targets are known.

    The picture is a confusion matrix, or predicted against actual values.

    \b
    Examples:
      elmwood evaluate model.elm test.csv
      elmwood evaluate model.elm test.csv --json --plot errors.png
      elmwood evaluate model.elm test.csv --relabel Y=yes --relabel N=no
    """  # noqa: D301
    import elmwood
    from elmwood.cli.steps import evaluation
    from elmwood.cli.steps.dataset import find_all
    from elmwood.cli.steps.prediction import Threshold
    from elmwood.cli.steps.python_models import file_schema, for_table

    check_picture(plot, table, model)
    console, loaded, renamed = (
        Console(quiet),
        elmwood.load(model),
        flags.pairs(relabel, "--relabel"),
    )
    with console.opened(table, reading, file_schema(loaded)) as rows:
        targets = find_all(rows, [target] if target else [])
        if plot and len(targets) > 1:
            raise ValueError("--plot draws one target, and this model has several. Leave it out.")
        fitted = for_table(loaded, rows, targets)
        rule = Threshold.of(fitted, threshold, positive)
        results = evaluation.evaluate(fitted, rows, console.notes, targets, renamed, rule)
    reports = [each.report for each in results]
    if plot:
        classes = fitted.task == "classification"
        draw = elmwood.plot.confusion_matrix if classes else elmwood.plot.predicted_against_actual
        with picture(plot) as axes:
            draw(results[0].truth, results[0].predicted, ax=axes)
            axes.set_title(f"{reports[0]['target']}: {axes.get_title()}", parse_math=False)
    if json:
        show_json(reports[0] if len(reports) == 1 else {"targets": reports})
        return
    for report in reports:
        missing = report["rows_without_target"]
        skipped = f"; {missing:,} with no target were skipped" if missing else ""
        title = f"Scores for {report['target']!r} on {report['rows']:,} rows{skipped}"
        show([title, *wording.score_lines(report), *wording.confusion_lines(report)])
