"""Writing a model in the form that its file's name asks for."""

from pathlib import Path
from typing import Any

import polars as pl

import elmwood
from elmwood._core.estimator.stages import stages_of
from elmwood._io.tables.sheets import sheet_names, write_sheets
from elmwood._models.additive.exposure import rate_of
from elmwood._report.wording import loss_lines
from elmwood._utils.files import write_atomically

_GUIDE = (
    "Each sheet is one term. A row's score is the sum of one effect from each.",
    "Between two knots an effect is interpolated, and beyond the ends it stays at the end's.",
    "A level that is not listed takes the effect of (other). Letter case does not matter.",
    "The score is kept between the intercept's least_score and greatest_score, if it has them.",
    "The weight is that of the training rows: their number, their weights or their exposure.",
)
_BY_LINK = {
    "identity": "The score is the prediction.",
    "log": "The prediction is exp(score), which is the product of the factors.",
    "logistic": "The score is the log-odds of {!r}, so the odds are the product of the factors.",
    "softmax": "The probabilities are the softmax of the classes' scores.",
}


def write_onnx(model: Any, path: Path, **spread: Any) -> dict[str, list[str]]:
    """Write the graph, and return the names of its inputs and outputs."""
    exported = elmwood.to_onnx(model, **spread)
    with write_atomically(path) as file:
        file.write(exported.SerializeToString())
    ends = {"inputs": exported.graph.input, "outputs": exported.graph.output}
    return {end: [each.name for each in tensors] for end, tensors in ends.items()}


def write_sql(model: Any, path: Path, **options: Any) -> None:
    """Write the query."""
    query = elmwood.to_sql(model, **options)
    with write_atomically(path) as file:
        file.write(f"{query}\n".encode())


def write_tariff(model: Any, path: Path) -> dict[str, list[str]]:
    """Write a sheet for each term, after one that says how to read them. Return their names."""
    if not hasattr(model, "tables"):
        raise ValueError("Only the additive model has tables. Fit it with --model additive.")
    first, *inner = stages_of(model)
    additive, encoding = (inner or [first])[-1], first._fitted().encoding
    tables = additive._tables(encoding)
    about, *names = sheet_names(["About", *tables])
    link = rate_of(additive._function).link.name
    facts, target = additive._facts(encoding), getattr(first, "target_", None)
    result = _BY_LINK[link].format(str(getattr(additive, "classes_", [""])[-1]))
    result = result.replace("prediction", "rate") if facts.get("exposure") else result
    lines = [f"This model predicts {target.name!r}."] if target else []
    lines += [*_GUIDE, result, *loss_lines(facts)]
    lines += [f"Column {name!r}: {text}." for name, text in encoding.describe().items()]
    lines += [
        f"The sheet {n!r} is the term {t!r}." for n, t in zip(names, tables, strict=True) if n != t
    ]
    sheets: Any = {about: [pl.DataFrame({"How to read this model": lines})]}
    with write_atomically(path) as file:
        write_sheets(sheets | {n: [t] for n, t in zip(names, tables.values(), strict=True)}, file)
    return {"sheets": names}
