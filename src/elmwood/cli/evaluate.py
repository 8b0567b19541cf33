"""``elmwood evaluate``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elmwood._models.table import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_page, check_picture, picture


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
    interval: Annotated[
        float | None,
        Option(
            metavar="COVERAGE", callback=flags.fraction, help="Also score intervals, such as 0.9."
        ),
    ] = None,
    plot: flags.Plot = None,
    report: flags.Report = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Score a model on a table whose targets are known.

    The picture is a confusion matrix, or predicted against actual values.

    \b
    Examples:
      elmwood evaluate model.elm test.csv
      elmwood evaluate model.elm test.csv --interval 0.9 --report scores.html
      elmwood evaluate model.elm test.csv --json --plot errors.png
      elmwood evaluate model.elm test.csv --relabel Y=yes --relabel N=no
    """  # noqa: D301
    import elmwood
    from elmwood.cli.steps import evaluation
    from elmwood.cli.steps.dataset import find_all
    from elmwood.cli.steps.prediction import Wanted, threshold_for
    from elmwood.cli.steps.python_models import file_schema, for_table

    check_picture(plot, table, model)
    check_page(report, table, model)
    console, loaded = Console(quiet), elmwood.load(model)
    renamed = flags.pairs(relabel, "--relabel")
    with console.opened(table, reading, file_schema(loaded)) as rows:
        targets = find_all(rows, [target] if target else [])
        if (plot or report) and len(targets) > 1:
            flag = "--plot" if plot else "--report"
            raise ValueError(f"{flag} draws one target, and this model has several. Leave it out.")
        fitted = for_table(loaded, rows, targets)
        wanted = Wanted(threshold=threshold_for(fitted, threshold, positive), coverage=interval)
        results = evaluation.evaluate(fitted, rows, console.notes, targets, renamed, wanted)
        if report:
            _write_page(report, fitted, rows, results[0], Path(table).name)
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
    for scores in reports:
        missing = scores["rows_without_target"]
        skipped = f"; {missing:,} with no target were skipped" if missing else ""
        title = f"Scores for {scores['target']!r} on {scores['rows']:,} rows{skipped}"
        details = wording.threshold_lines(scores) + wording.interval_lines(scores)
        lines = [title, *wording.score_lines(scores), *wording.confusion_lines(scores)]
        show(lines + ["", *details] * bool(details))


def _write_page(path: Path, model: Any, rows: Any, result: Any, name: str) -> None:
    from elmwood.cli.steps import page
    from elmwood.cli.steps.explaining import explain_sample

    scores = result.report
    about = f"Scored on {scores['rows']:,} rows of {'standard input' if name == '-' else name}."
    positive = scores.get("threshold", {}).get("positive")
    page.write_page(
        path,
        f"Predicting {scores['target']}",
        wording.threshold_lines(scores),
        page.scores_section(scores, result.outcomes, about, positive),
        page.effects_section(explain_sample(model, rows, 0)),
    )
