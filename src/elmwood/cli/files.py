"""The files that commands name: model files, outputs and pictures."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from elmwood._models.table.model import TableModel

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def load_table_model(path: Path) -> "TableModel":
    """Load a model that the command made."""
    from elmwood import load
    from elmwood._workflow.python_models import file_schema

    if hasattr(model := load(path), "backtest"):
        raise ValueError(f"{path} is a forecaster. Add rows with elmwood forecast --load.")
    if not file_schema(model):
        raise ValueError(
            f"{path} ({type(model).__name__}) was saved from Python, and this needs "
            "one that the command made. predict and evaluate take either."
        )
    return model


def checked_output(path: Path | None, *others: str | Path | None) -> Path | None:
    """Refuse a bad output before the work rather than after. None means standard output."""
    if path is None or str(path) == "-":
        return None
    if path.is_dir():
        raise ValueError(f"{path} is a folder. Name a file to write.")
    if not path.parent.is_dir():
        raise ValueError(f"Cannot write {path}: there is no folder {path.parent}.")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ValueError(f"Cannot write {path}: permission denied.")
    if any(other and Path(other).resolve() == path.resolve() for other in others):
        raise ValueError(f"{path} is named twice, and would be overwritten. Choose another name.")
    for folder in (Path(other) for other in others if other and Path(other).is_dir()):
        from elmwood._io.tables.formats import tables_in

        if path.exists() and any(path.samefile(folder / file) for file in tables_in(folder)):
            raise ValueError(
                f"{path} is read with the folder {folder}, and would be overwritten. "
                "Choose a name outside it."
            )
    return path


def checked_file(path: Path, *others: str | Path | None) -> Path:
    """Do as `checked_output`, for what cannot go to standard output."""
    if checked_output(path, *others) is None:
        raise ValueError("A model or a picture cannot go to standard output. Name a file.")
    return path


def check_picture(path: Path | None, *others: str | Path | None) -> None:
    """Refuse a picture that could not be drawn."""
    if path is None:
        return
    if checked_file(path, *others).suffix.lower() not in _PICTURES:
        raise ValueError(f"--plot must name a .png, .svg or .pdf file; got {path}.")
    _require_matplotlib("--plot")


def check_page(path: Path | None, *others: str | Path | None) -> None:
    """Refuse a report that could not be written."""
    if path is None:
        return
    if checked_file(path, *others).suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"--report must name an .html file; got {path}.")
    _require_matplotlib("--report")


def _require_matplotlib(flag: str) -> None:
    if not find_spec("matplotlib"):
        raise ImportError(f"{flag} needs Matplotlib: pip install matplotlib")


@contextmanager
def picture(path: Path) -> Iterator[Any]:
    """Yield axes to draw on, and save them. No window or display is involved."""
    from matplotlib.figure import Figure

    from elmwood._utils.files import write_atomically

    figure = Figure(figsize=(7, 5.5), dpi=130, layout="constrained")
    yield figure.add_subplot()
    with write_atomically(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
