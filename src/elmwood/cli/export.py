"""``elmwood export``."""

from pathlib import Path
from typing import Annotated

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli.console import Console, show_json
from elmwood.cli.files import checked_file


def export(
    model: flags.ModelFile,
    output: Annotated[Path | None, flags.output("[default: the model's name, with .onnx]")] = None,
    dialect: Annotated[
        str | None,
        Option(metavar="NAME", help="For SQL, such as postgres or sqlite. [default: duckdb]"),
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that SQL scores. [default: data]")
    ] = None,
    keep: flags.Keep = None,
    interval: Annotated[float | None, flags.coverage("Add intervals to the graph.")] = None,
    quantiles: flags.Quantiles = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Ship a model as ONNX, SQL, a workbook or a small file.

    The output's name decides. A graph or a query takes the raw columns, and encodes them itself.
    SQL and workbooks are for the additive model. An .elm file predicts as the model does, but
    leaves out what fit --update needs. It says whether the file holds training rows.

    \b
    Examples:
      elmwood export model.elm -o model.onnx --quantiles 0.1,0.9
      elmwood export model.elm -o score.sql --dialect postgres --table policies --keep id
      elmwood export model.elm -o tariff.xlsx
      elmwood export model.elm -o small.elm
    """  # noqa: D301
    import elmwood
    from elmwood._io.disclosure import rows_held
    from elmwood._report.wording import rows_line
    from elmwood._tabular.names import listed
    from elmwood._workflow import exporting

    path = checked_file(output or model.with_suffix(".onnx"), model)
    if (form := path.suffix.lower() or ".onnx") not in (".onnx", ".elm", ".sql", ".xlsx"):
        raise ValueError(f"The output must end in .onnx, .sql, .xlsx or .elm; got {path}.")
    of_sql = flags.given(dialect=dialect, table=table, keep=keep)
    of_onnx = flags.given(interval=interval, quantiles=quantiles)
    others = {".sql": of_onnx, ".onnx": of_sql}.get(form, of_sql | of_onnx)
    flags.refuse(others, f"a file that ends in {form}")
    loaded, ends = elmwood.load(model), {}
    if form == ".elm":
        elmwood.save(loaded, path, resumable=False)
    elif form == ".sql":
        kept = [name.strip() for each in keep or () for name in each.split(",")]
        exporting.write_sql(loaded, path, **of_sql | {"keep": kept})
    elif form == ".xlsx":
        ends = exporting.write_tariff(loaded, path)
    else:
        levels = flags.levels(quantiles) or None
        ends = exporting.write_onnx(loaded, path, coverage=interval, quantiles=levels)
    held = rows_held(loaded, resumable=False, in_graph=form != ".elm")
    if json:
        show_json({"output": str(path), **ends, "training_rows_held": held})
    details = "".join(f" {end.title()}: {listed(names, 20)}." for end, names in ends.items())
    console = Console(quiet)
    console.say(f"Wrote {path}, of {path.stat().st_size:,} bytes.{details}")
    console.say(rows_line(held))
