"""The flags that several commands share. Nothing slow is imported here, for the sake of --help."""

import inspect
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

Task = StrEnum("Task", "classification regression")


def fraction(value: float | None) -> float | None:
    """Refuse a number that is not strictly between 0 and 1."""
    if value is not None and not 0 < value < 1:
        raise BadParameter(f"it must be between 0 and 1, as 0.25 or 0.9 is; got {value:g}.")
    return value


def factor(text: str | None) -> float | str | None:
    """Do as `fraction`, but allow 1 and the word auto."""
    if text is None or text == "auto":
        return text
    try:
        return 1.0 if float(text) == 1 else fraction(float(text))
    except (ValueError, BadParameter):
        message = f"it must be auto, or above 0 and at most 1; got {text}."
        raise BadParameter(message, param_hint="'--forgetting'") from None


def number(value: float | None) -> float | None:
    """Refuse NaN, which passes every check of range."""
    if value is not None and not math.isfinite(value):
        raise BadParameter(f"it must be a finite number; got {value}.")
    return value


def column(text: str) -> Any:
    """Declare a flag that names a column."""
    return Option(metavar="COLUMN", help=text)


def count(text: str, least: int = 1) -> Any:
    """Declare a flag that takes a whole number."""
    return Option(min=least, metavar="N", help=text)


def coverage(text: str) -> Any:
    """Declare a flag that takes the coverage of an interval."""
    return Option(metavar="COVERAGE", callback=fraction, help=text)


def target(text: str) -> Any:
    """Declare --target."""
    return Option("--target", "-t", metavar="COLUMN", help=text)


def output(text: str) -> Any:
    """Declare --output."""
    return Option("--output", "-o", metavar="FILE", help=text)


TableFile = Annotated[
    str, Argument(metavar="TABLE", help="A file, a folder of files, or - for standard input.")
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
TableOutput = Annotated[
    Path | None,
    output("A .csv, .tsv, .jsonl, .parquet or .xlsx file. [default: CSV on standard output]"),
]
Target = Annotated[str | None, target("What to predict: a name, first, last or a number from 1.")]
TaskOption = Annotated[Task | None, Option("--task", help="[default: inferred from the target]")]
Drop = Annotated[list[str] | None, column("A column not to learn from; repeatable.")]
Categorical = Annotated[list[str] | None, column("A column of categories; repeatable.")]
Keep = Annotated[list[str] | None, column("A column to copy to the output; repeatable.")]
Relabel = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="Rename a class in the table; repeatable.")
]
CaseSensitive = Annotated[
    bool,
    Option("--case-sensitive", help="Labels that differ in letter case are different classes."),
]
ThresholdLevel = Annotated[
    float | None,
    Option(
        "--threshold",
        min=0,
        max=1,
        callback=number,
        metavar="P",
        help="Predict the --positive class from this probability up.",
    ),
]
Positive = Annotated[str | None, Option(metavar="CLASS", help="The class that a threshold is for.")]
StoreRows = Annotated[
    bool | None,
    Option(
        help="Let the file hold training rows, which can be a little more accurate. [default: no]"
    ),
]
Neurons = Annotated[int | None, count("Hidden neurons. [default: to suit the table]")]
Neighbors = Annotated[int | None, count("Links from each row in the graph of similar rows.")]
Samples = Annotated[int | None, count("Rows that the Markov chain records. [default: 2000]")]
Balance = Annotated[bool, Option("--balance", help="The chain records each class equally often.")]
KeepShares = Annotated[
    bool, Option("--keep-shares", help="The chain keeps each class's share of the rows.")
]
Quantiles = Annotated[
    str | None,
    Option(metavar="LEVELS", help="Add the target's quantiles at these levels, such as 0.1,0.9."),
]
Plot = Annotated[Path | None, Option(metavar="FILE", help="Draw a picture: .png, .svg or .pdf.")]
Report = Annotated[
    Path | None, Option(metavar="FILE", help="Write one .html page, with scores and pictures.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
JsonLines = Annotated[bool, Option("--json", help="Write JSON Lines, one object for each row.")]
Seed = Annotated[int, count("Seed of all random choices.", least=0)]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Show no progress or notes, only warnings.")]


def _text(metavar: str, text: str) -> Any:
    return Annotated[str | None, Option(metavar=metavar, help=text)]


_READING = {
    "sep": _text("CHAR", "The separator: a character, tab or space."),
    "decimal": _text("CHAR", "The decimal mark: . or ,"),
    "header": Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row holds names.")
    ],
    "encoding": _text("NAME", "The text encoding, such as cp1251."),
    "date_format": _text("FORMAT", "How dates are spelled, such as %d/%m/%Y."),
    "sheet": _text("SHEET", "A workbook's sheet, by name or number."),
    "missing": Annotated[
        list[str] | None,
        Option(metavar="VALUE", help="A value that means a missing value; repeatable."),
    ],
}


def reads_a_table(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reader's flags, which it receives together as the dict `reading`."""

    @wraps(command)
    def with_flags(**arguments: Any) -> None:
        reading = {name: arguments.pop(name) for name in _READING}
        command(**arguments, reading=reading)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _READING.items()
    ]
    with_flags.__signature__ = inspect.Signature(own + added)  # type: ignore[attr-defined]
    with_flags.__annotations__ = {each.name: each.annotation for each in own + added}
    return with_flags


def required_target(name: str | None, names: Iterable[str]) -> str:
    """Return --target, or ask for it with the columns to choose from."""
    from elmwood._tabular.names import listed

    if name is None:
        raise ValueError(f"Say what to predict with --target. The columns are {listed(names, 20)}.")
    return name


def storing(store_rows: bool | None, method: object) -> dict[str, bool]:
    """Return the option if it was set. Refuse a promise that the method cannot keep."""
    if store_rows is False and method in ("kernel", "sparse"):
        raise ValueError(f"--no-store-rows cannot go with {method}, which is made of its rows.")
    return {} if store_rows is None else {"store_rows": store_rows}


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user set, as plain values."""
    return {
        name: value.value if isinstance(value, StrEnum) else value
        for name, value in options.items()
        if value is not None and value is not False
    }


def refuse(options: dict[str, Any], rival: str) -> None:
    """Refuse the first of any options that were given, as it was typed."""
    for name, value in options.items():
        flag = f"--{'no-' * (value is False)}{name.replace('_', '-')}"
        raise ValueError(f"{flag} cannot go with {rival}.")


def pairs(texts: Iterable[str] | None, flag: str, form: str = "OLD=NEW") -> dict[str, str]:
    """Split each text at its "=". Labels such as <=50K may hold one of their own."""
    found = {}
    for text in texts or ():
        marks = [k for k, each in enumerate(text) if each == "=" and k]
        marks = [k for k in marks if text[k - 1] not in "<>!"] or marks
        if not marks:
            raise ValueError(f"{flag} must be spelled {form}; got {text!r}.")
        found[text[: marks[0]].strip()] = text[marks[0] + 1 :].strip()
    return found


def levels(text: str | None) -> tuple[float, ...]:
    """Read --quantiles."""
    with suppress(ValueError):
        found = tuple(dict.fromkeys(map(float, text.split(",")))) if text is not None else ()
        if all(0 < each < 1 for each in found):
            return found
    raise ValueError(f"--quantiles must be numbers between 0 and 1, such as 0.1,0.9; got {text!r}.")
