"""``elmwood evaluate``."""

from pathlib import Path
from typing import Annotated, Any

from elmwood._report import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_page, check_picture, picture


@flags.reads_a_table
def evaluate(
    model: flags.ModelFile,
    table: flags.TableFile,
    *,
    target: Annotated[str | None, flags.target("The true values. [default: as in fit]")] = None,
    relabel: flags.Relabel = None,
    threshold: flags.ThresholdLevel = None,
    positive: flags.Positive = None,
    interval: Annotated[float | None, flags.coverage("Also score intervals, such as 0.9.")] = None,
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
    from elmwood._workflow import evaluation
    from elmwood._workflow.dataset import find_all
    from elmwood._workflow.prediction import Wanted, threshold_for
    from elmwood._workflow.python_models import file_schema, for_table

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
        source = "standard input" if table == "-" else Path(table).name
        results = evaluation.evaluate(fitted, rows, console.notes, targets, renamed, wanted, source)
        if report:
            results[0].write_html(report)
    if plot:
        with picture(plot) as axes:
            evaluation.draw(results[0], wanted.threshold, axes)
    scores = [each.scores for each in results]
    if json:
        show_json(scores[0] if len(scores) == 1 else {"targets": scores})
    else:
        show(line for each in scores for line in wording.evaluation_lines(each))
