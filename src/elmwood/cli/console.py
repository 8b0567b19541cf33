"""Results on standard output, and messages on standard error."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elmwood._utils.files import one_at_a_time
from elmwood._utils.text import as_text, printable

if TYPE_CHECKING:
    from elmwood._tabular.options import Note
    from elmwood._tabular.schema import Schema
    from elmwood._tabular.table import OpenTable

# The library's remedies name parameters, where a user of the command needs flags.
_FLAGS = {
    r"(?<!['\w])n_(neurons|samples|components|neighbors)\b": r"--\1",
    r"(?<!['\w])max_(neurons|iter)\b(,? or tol|, tol)?": r"--max-\1",
    r'use supervision="none"': "leave out --target",
    r"use replace=True or balance=False": "leave out --distinct or --balance",
    r"Consider balance=False": "Consider leaving out --balance",
    r"balance=True": "--balance",
    r"AutoELM, additive, ELM, .* of them": "Every --model can be, on numbers, categories and dates",
    r'forgetting="auto"': "--forgetting auto",
    r"\b(name it in|needs) (series|known)\b(?= to name|\.)": r"\1 --\2",
    r"^(time|holidays) (must|needs)": r"--\1 \2",
    r"^(static) (columns .*, so) series": r"--\1 \2 --series",
    r"(?<!--)\bhorizon (is limited|or lags)": r"--horizon \1",
    r"use NeighborEmbedding": "use --method neighbors",
    r"use RobustELMRegressor": "use --model robust",
    r'\b(loss|absent|repeats)="(\w+)"': r"--\1 \2",
    r"Fit AdditiveELMRegressor or AdditiveELMClassifier on the raw columns": "Use --model additive",
    r"replace=False": "--distinct",
    r'^contamination, if not "auto",': "--contamination",
    r"keep_outliers=True": "--keep-outliers",
    r'ELMClassifier, ELMRegressor or mapping="elm"': "--model elm, or --mapping elm",
}
OWN_FLAGS = ContextVar[Collection[str]]("flags", default=())  # of the command that is running
_ADVICE = re.compile(r"(?<=\.) (?:If|To) [^.]*?, use (--[a-z-]+).*?(?:\.(?= [A-Z])|$)")


def complain(kind: str, message: object) -> None:
    """Print an error or a warning as one line."""
    text = " ".join(str(message).split())
    for parameter, flag in _FLAGS.items():
        text = re.sub(parameter, flag, text)
    text = _ADVICE.sub(lambda advice: advice[0] * (advice[1] in OWN_FLAGS.get()), text)
    print(f"{kind}: {printable(text)}", file=sys.stderr)


def show(lines: Iterable[str]) -> None:
    """Print a result."""
    print(as_text(lines), flush=True)


def show_json(result: dict[str, Any]) -> None:
    """Print a result for a program to read."""
    strict = json.loads(json.dumps(result), parse_constant=lambda _: None)  # JSON has no NaN
    print(json.dumps(strict, indent=2), flush=True)


@dataclass
class Console:
    """Gathers what the reader and the workflow have to say, and says each thing once."""

    quiet: bool
    notes: list["Note"] = field(default_factory=list)
    _said: set["Note"] = field(default_factory=set)

    @property
    def shows_progress(self) -> bool:
        return not self.quiet and sys.stderr.isatty()

    def say(self, text: str) -> None:
        """Print a message, unless asked to be quiet."""
        if not self.quiet:
            print(printable(text), file=sys.stderr)

    def wrote(self, n_rows: int, path: Path | None) -> None:
        """Say how many rows went to a file, unless they went to standard output."""
        if path:
            self.say(f"Wrote {n_rows:,} rows to {path}.")

    def flush(self, table: "OpenTable") -> None:
        """Print the notes that have come since last time."""
        for note in (*table.notes, *self.notes):
            if note not in self._said and (note.warning or not self.quiet):
                complain("warning" if note.warning else "note", note.text)
            self._said.add(note)

    def updating(self, old: Path | None, new: Path | None) -> AbstractContextManager[None]:
        """If a model is to replace itself, keep other updates waiting, so that none is lost."""
        if not (old and new and new.is_file() and new.resolve() == old.resolve()):
            return nullcontext()
        waiting = f"Waiting for another update of {new} to finish."
        return one_at_a_time(new, lambda: self.say(waiting))

    @contextmanager
    def opened(
        self, file: str, reading: dict[str, Any], like: "Schema | None" = None
    ) -> Iterator["OpenTable"]:
        """Open a table as the flags say, and print the notes if all goes well."""
        from elmwood._io.tables.reader import open_table
        from elmwood._tabular.options import ReadOptions

        with open_table(file, ReadOptions(**reading), like) as table:
            yield table
            self.flush(table)
