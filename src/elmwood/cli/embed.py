"""``elmwood embed``."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elmwood._report import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console
from elmwood.cli.files import check_picture, checked_file, checked_output, load_table_model, picture

Method = StrEnum("Method", {"neighbors": "neighbors", "spectral": "spectral", "us_elm": "us-elm"})
Mapping = StrEnum("Mapping", "elm kernel linear")


@flags.reads_a_table
def embed(
    table: flags.TableFile,
    *,
    output: flags.TableOutput = None,
    components: Annotated[
        int | None, flags.count("Coordinates. [default: 2, or the classes less one]")
    ] = None,
    target: Annotated[
        str | None, flags.target("Classes to set apart. Some may be missing.")
    ] = None,
    plot: flags.Plot = None,
    color: Annotated[
        str | None, flags.column("Colour the picture by a column that is not learnt from.")
    ] = None,
    save: Annotated[Path | None, Option(metavar="MAP", help="Save the map for later rows.")] = None,
    load: Annotated[Path | None, Option(metavar="MAP", help="Place rows with a saved map.")] = None,
    keep: flags.Keep = None,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    case_sensitive: flags.CaseSensitive = False,
    method: Annotated[
        Method | None,
        Option(help="[default: neighbors for 2 or 3 coordinates and no --target, else spectral]"),
    ] = None,
    mapping: Annotated[Mapping | None, Option(help="Implies spectral. [default: elm]")] = None,
    neurons: flags.Neurons = None,
    neighbors: flags.Neighbors = None,
    store_rows: flags.StoreRows = None,
    seed: flags.Seed = 0,
    json: flags.JsonLines = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Give each row coordinates that keep similar rows close.

    It is unsupervised without --target, supervised with it, and semi-supervised where the target
    has missing values.

    \b
    Examples:
      elmwood embed data.csv --components 2 -o points.csv --plot points.png
      elmwood embed data.csv --target species --save map.elm -o points.csv
      elmwood embed new.csv --load map.elm --keep id
    """  # noqa: D301
    import elmwood
    from elmwood._io.disclosure import rows_held
    from elmwood._io.tables.writer import format_of, write_table
    from elmwood._workflow import embedding
    from elmwood._workflow.dataset import Roles

    path, console = checked_output(output, table, load), Console(quiet)
    format_of(path)
    check_picture(plot, table, output)
    if save:
        checked_file(save, table, output, plot)
    columns = flags.given(target=target, categorical=categorical, case_sensitive=case_sensitive)
    tuning = flags.given(components=components, mapping=mapping, neurons=neurons)
    tuning |= flags.given(neighbors=neighbors) | flags.storing(store_rows, mapping)
    if load:
        fixed = columns | tuning | flags.given(drop=drop, method=method, save=save)
        flags.refuse(fixed, "--load, which uses the map as it was learnt")

    fitted = load_table_model(load) if load else None
    with console.opened(table, reading, fitted.schema if fitted else None) as rows:
        if fitted is None:
            unused = [*(drop or ()), color] if color and color != target else drop or ()
            tuning |= {"random_state": seed, "verbose": console.shows_progress}
            is_picture = components in (None, 2, 3) and not (target or mapping)
            name = str(method or ("neighbors" if is_picture else "spectral"))
            roles = Roles(drop=unused, **columns)
            fitted = embedding.learn_map(rows, roles, name, tuning, console.notes)
            report = fitted.report
            lines = wording.task_lines(report) + wording.column_lines(report, saved=bool(save))
            for line in [*lines, *wording.model_lines(report)]:
                console.say(line)
        points = embedding.place(fitted, rows, keep or (), console.notes)
        if plot:
            shown = color or target
            colours = embedding.colours(rows, shown) if shown else None
            with picture(plot) as axes:
                elmwood.plot.embedding(embedding.matrix_of(points, fitted), colours, ax=axes)
    if save:
        elmwood.save(fitted, save)
        console.say(f"Saved {save}. {wording.rows_line(rows_held(fitted))}")
    console.wrote(write_table([points], path, json), path)
