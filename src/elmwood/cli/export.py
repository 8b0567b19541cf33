"""``elmwood export``."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli.console import Console, show_json
from elmwood.cli.files import checked_file


def export(
    model: flags.ModelFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="[default: the model's name, with .onnx]"),
    ] = None,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
) -> None:
    """Write a model to ship: as ONNX, to run without Python, or as a small .elm file.

    The graph has an input for each raw column, and encodes them itself. An output that ends in
    .elm predicts as the model does, but leaves out what fit --update needs. It says whether the
    file holds training rows.

    \b
    Examples:
      elmwood fit train.csv --target price -o model.elm
      elmwood export model.elm -o model.onnx
      elmwood export model.elm -o small.elm
    """  # noqa: D301
    import elmwood
    from elmwood._io.disclosure import rows_held
    from elmwood._report.wording import rows_line
    from elmwood._tabular.names import listed

    loaded = elmwood.load(model)
    path = checked_file(output or model.with_suffix(".onnx"), model)
    if path.suffix.lower() == ".elm":
        elmwood.save(loaded, path, resumable=False)
        ends, held = {}, rows_held(loaded, resumable=False)
    else:
        ends, held = _write_onnx(loaded, path), rows_held(loaded, in_graph=True)
    if json:
        show_json({"output": str(path), **ends, "training_rows_held": held})
    details = "".join(f" {end.title()}: {listed(names, 20)}." for end, names in ends.items())
    Console(quiet).say(f"Wrote {path}, of {path.stat().st_size:,} bytes.{details}")
    Console(quiet).say(rows_line(held))


def _write_onnx(model: Any, path: Path) -> dict[str, list[str]]:
    """Write the graph, and return the names of its inputs and outputs."""
    from elmwood import to_onnx
    from elmwood._utils.files import write_atomically

    exported = to_onnx(model)
    with write_atomically(path) as file:
        file.write(exported.SerializeToString())
    ends = {"inputs": exported.graph.input, "outputs": exported.graph.output}
    return {end: [each.name for each in tensors] for end, tensors in ends.items()}
