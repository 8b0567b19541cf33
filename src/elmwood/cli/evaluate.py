"""``elmwood evaluate``."""

from typing import Annotated, Any

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli import wording
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_picture, load_table_model, picture


@flags.reads_a_table
def evaluate(
    model: flags.ModelFile,
    table: flags.Table,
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
    from elmwood.cli.steps.prediction import Threshold

    check_picture(plot, table, model)
    console, fitted = Console(quiet), load_table_model(model)
    rule, renamed = Threshold.of(fitted, threshold, positive), flags.pairs(relabel, "--relabel")
    with console.opened(table, reading, fitted.reading) as rows:
        result = evaluation.evaluate(
            fitted, rows, console.notes, target=target, relabel=renamed, threshold=rule
        )
    report = result.report
    if plot:
        classes = fitted.task == "classification"
        draw = elmwood.plot.confusion_matrix if classes else elmwood.plot.predicted_against_actual
        with picture(plot) as axes:
            draw(result.truth, result.predicted, ax=axes)
            axes.set_title(f"{report['target']}: {axes.get_title()}", parse_math=False)
    if json:
        show_json(report)
        return
    gaps = report["rows_without_target"]
    skipped = f"; {gaps:,} with no target were skipped" if gaps else ""
    title = f"Scores for {report['target']!r} on {report['rows']:,} rows{skipped}"
    show([title, *wording.score_lines(report), *wording.confusion_lines(report)])
