"""``elmwood explain``."""

from typing import Annotated, Any

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli.console import Console
from elmwood.cli.files import check_page, check_picture, checked_output, picture


@flags.reads_a_table
def explain(
    model: flags.ModelFile,
    table: flags.TableFile,
    *,
    output: flags.TableOutput = None,
    keep: flags.Keep = None,
    positive: Annotated[
        str | None,
        Option(
            metavar="CLASS",
            help="The class to explain. [default: the second of two, or each row's likeliest]",
        ),
    ] = None,
    factors: Annotated[
        bool, Option("--factors", help="Under a log link: give factors, which multiply base_rate.")
    ] = False,
    plot: flags.Plot = None,
    row: Annotated[int | None, flags.count("Draw the reasons of this row, from 1.")] = None,
    effect: Annotated[
        list[str] | None, flags.column("Draw this column's effect, or a pair's.")
    ] = None,
    report: flags.Report = None,
    seed: flags.Seed = 0,
    json: flags.JsonLines = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Give each column's contribution to each row's output.

    They and base_value add up to the prediction or, for classes, to log_odds. The picture
    is of the columns that matter most, unless --row or --effect asks for another.

    \b
    Examples:
      elmwood explain model.elm new.csv --keep id -o reasons.csv
      elmwood explain model.elm new.csv -o reasons.csv --plot why.png --row 3
      elmwood explain model.elm new.csv -o reasons.csv --plot pair.png --effect age,plan
      elmwood explain model.elm new.csv -o reasons.csv --report reasons.html
    """  # noqa: D301
    import elmwood
    from elmwood._io.tables.writer import write_table
    from elmwood._utils.progress import track
    from elmwood._workflow import explaining, prediction
    from elmwood._workflow.dataset import find_all
    from elmwood._workflow.python_models import file_schema, for_table

    path, console = checked_output(output, table, model), Console(quiet)
    check_picture(plot, table, model, path)
    check_page(report, table, model, path)
    if (row and effect) or ((row or effect) and not plot):
        raise ValueError("--row and --effect each choose what --plot draws. Give one, with --plot.")
    with console.opened(table, reading, file_schema(loaded := elmwood.load(model))) as rows:
        fitted = for_table(loaded, rows, find_all(rows, keep or ()))
        if fitted.task == "embedding":
            raise ValueError("This model is an embedding, so there is no prediction to explain.")
        place = prediction.class_named(fitted, positive, *["--positive"] * 2) if positive else None
        view = explaining.TableExplanations(fitted, rows, place, seed, factors)
        if plot:
            with picture(plot) as axes:
                view.draw(axes, row, find_all(rows, effect or ()))
        threshold = prediction.threshold_for(fitted, None, None)
        frames = view.table(prediction.Wanted(keep or (), threshold=threshold), console.notes)
        shown = console.shows_progress and path is not None  # a bar would garble the rows
        count = write_table(track(frames, "Explaining", None, shown), path, json)
        if report:
            view.write_page(report, count)
    console.wrote(count, path)
