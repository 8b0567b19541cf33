"""``elmwood export``."""

from pathlib import Path
from typing import Annotated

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
    """Write a model as ONNX, to run without Python.

    The graph has an input for each raw column, and encodes them itself.

    \b
    Examples:
      elmwood fit train.csv --target price --model elm -o model.elm
      elmwood export model.elm -o model.onnx
    """  # noqa: D301
    import elmwood
    from elmwood.common.files import write_atomically
    from elmwood.tables.names import listed

    loaded = elmwood.load(model)
    path = checked_file(output or model.with_suffix(".onnx"), model)
    try:
        exported = elmwood.to_onnx(loaded)
    except TypeError as refusal:
        raise ValueError(refusal) from None
    with write_atomically(path) as file:
        file.write(exported.SerializeToString())
    graph = exported.graph
    inputs, outputs = ([each.name for each in ends] for ends in (graph.input, graph.output))
    if json:
        show_json({"output": str(path), "inputs": inputs, "outputs": outputs})
    Console(quiet).say(f"Wrote {path}. Inputs: {listed(inputs, 20)}. Outputs: {listed(outputs)}.")
