"""One self-contained page about a model: its scores, its pictures and its reasons.

Only the reasons are of single rows.
"""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from elmwood import __version__, plot
from elmwood._models.explanation.explain import Explanation
from elmwood._report import wording
from elmwood._report.scores import Outcomes
from elmwood._utils.files import write_atomically
from elmwood._utils.text import printable
from elmwood.plot._drift import paired_shares
from elmwood.plot._explanations import binned_effect, can_be_binned
from elmwood.plot._scores import (
    binned_predictions,
    calibration,
    lift,
    precision_recall,
    residuals,
    roc,
)
from elmwood.plot._terms import term

_MOST_CURVES, _MOST_EFFECTS = 6, 7
_BINS = "Each point is the mean of a bin of rows, and the band holds the middle 80% of them."
_TERMS = (
    "Each effect is a column's own, without its pairs, and has a 95% band. Factors multiply. "
    "Grey bars, and the percentages beside categories, show where the training rows' weight lay."
)
_PSI = (
    "Importance is how much the model leans on a column. PSI is the population stability index, "
    "less what chance would give: above 0.1 is a shift, and above 0.25 a large one."
)
Terms: TypeAlias = Mapping[str, Sequence[Any]]  # each column's tables
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1d2329; background: #fff; }
main { max-width: 1000px; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { line-height: 1.2; }
h2 { margin-top: 2.5rem; border-bottom: 1px solid #ccd2d8; break-after: avoid; }
p { margin: 0.4rem 0; }
.grid { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(400px, 100%), 1fr));
  gap: 1.5rem; margin: 1rem 0; align-items: start; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; width: 100%; }
th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid #e3e7ea; text-align: right;
  white-space: nowrap; }
th:first-child, td:first-child { text-align: left; white-space: normal; }
.worded tr > :last-child { text-align: left; white-space: normal; width: 60%; }
figure { margin: 0; break-inside: avoid; }
img { max-width: 100%; }
figcaption, footer { color: #56616b; font-size: 0.9rem; }
footer { margin-top: 3rem; }
"""


def write_page(path: Path, title: str, lines: Iterable[str], *sections: Iterable[str]) -> None:
    """Write a page of these opening lines and sections. It loads nothing, and runs no script."""
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    parts = [
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{_element('title', title)}\n<style>{_STYLE}</style>\n</head>\n<body>\n<main>",
        _element("h1", title),
        *_paragraphs(lines),
        *(part for section in sections for part in section),
        _element("footer", f"Made by elmwood {__version__}."),
        "</main>\n</body>\n</html>\n",
    ]
    with write_atomically(path) as file:
        file.write("\n".join(parts).encode(errors="replace"))


def scores_section(
    scores: Mapping[str, Any] | None,
    outcomes: Outcomes | None,
    about: str,
    positive: str | None,
    others: Sequence[str] = (),
) -> Iterator[str]:
    """Give the scores beside the baseline's, and pictures of the errors."""
    if not scores:
        return
    yield _element("h2", "How good it is")
    baseline = f"The baseline predicts {wording.baseline_words(scores)}."
    yield from _paragraphs([f"{about} {baseline}", *wording.interval_lines(scores)])
    tables = [wording.score_table(scores)]
    tables += [wording.class_table(scores)] if "classes" in scores else []
    yield _grid(map(_table, tables))
    yield from _paragraphs([*wording.cost_lines(scores), *others])
    if outcomes and "classes" in scores:
        names, rare = list(scores["classes"]), scores.get("rare_class")
        yield _grid(_class_figures(outcomes, names, positive, rare))
    elif deciles := scores.get("deciles"):
        caption = "Lift: the actual and the expected rate in each tenth of the predictions."
        yield from _paragraphs(wording.decile_lines(scores))
        yield _grid([_figure(partial(lift, deciles), caption)])
    elif outcomes:
        pair = outcomes.truth, outcomes.predicted
        captions = {
            binned_predictions: "Predictions. On the dashed line, they are right on average.",
            residuals: "Residuals. The band is the size of the errors.",
        }
        yield _element("p", _BINS)
        yield _grid(_figure(partial(draw, *pair), caption) for draw, caption in captions.items())


def _class_figures(
    outcomes: Outcomes, names: list[str], positive: str | None, rare: str | None
) -> Iterator[str]:
    sizes = [np.average(outcomes.truth == k, weights=outcomes.weights) for k in range(len(names))]
    shown = np.argsort(np.negative(sizes), kind="stable")[:_MOST_CURVES].tolist()
    if len(names) == 2:
        shown = [next((names.index(each) for each in (positive, rare) if each in names), 1)]
    classes = {
        names[k]: (outcomes.truth == k, outcomes.predicted[:, k]) for k in shown if 0 < sizes[k] < 1
    }
    if rare is not None and rare in classes:
        caption = "The share of alarms that are right, for each share of the class that is found."
        yield _figure(partial(precision_recall, rare, *classes[rare], outcomes.weights), caption)
    if classes:
        caption = "ROC: the share of a class that is found, for each share of false alarms."
        yield _figure(partial(roc, classes, outcomes.weights), f"{caption} The diagonal is chance.")
        caption = "Calibration: on the diagonal, a probability means what it says."
        yield _figure(partial(calibration, classes, outcomes.weights), caption)


def effects_section(explanation: Explanation | None, terms: Terms) -> Iterator[str]:
    """Show which columns matter, and how the main ones move the output."""
    if explanation is None or len(explanation.values) < 2:
        return
    yield _element("h2", "Importance and effects")
    about = (
        "A column's importance is its share of what moves the output, in "
        f"{len(explanation.values):,} rows. The pictures show what the model does, and not causes."
    )
    yield from _paragraphs([about, _TERMS if terms else _BINS])
    main = [name for name, share in explanation.importances.items() if share >= 0.005]
    figures = [_figure(partial(plot.importances, explanation), "The columns that matter most.")]
    for name in main:
        if terms:
            figures += [
                _figure(partial(term, t), f"The effect of {t.columns[0]}.")
                for t in terms.get(name, ())
            ]
        elif can_be_binned(explanation, name):
            draw = partial(binned_effect, explanation, name)
            figures.append(_figure(draw, f"The effect of {name}."))
        if len(figures) > _MOST_EFFECTS:
            break
    yield _grid(figures)


def reasons_section(explanation: Explanation, captions: Sequence[str]) -> Iterator[str]:
    """Show the reasons of the first few rows."""
    yield _element("h2", "Why, row by row")
    yield _grid(
        _figure(partial(plot.reasons, explanation, k), caption)
        for k, caption in enumerate(captions)
    )


def drift_section(report: Mapping[str, Any], bars: Sequence[tuple[Any, ...]]) -> Iterator[str]:
    """List the columns, and draw the predictions and the main ones that have moved."""
    yield _element("h2", "Columns")
    yield _element("p", _PSI)
    yield f'<div class="worded">{_table(wording.drift_table(report["columns"]))}</div>'
    yield from [_element("h2", "Before and now")] if bars else ()
    yield _grid(
        _figure(partial(paired_shares, name, *bins), f"{name}: {finding or 'no drift'}.")
        for name, finding, *bins in bars[: _MOST_EFFECTS + 1]
    )


def _figure(draw: Callable[..., object], caption: str) -> str:
    """Return a picture as an image, in which nothing is markup to the page."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: Any = {
        "svg.fonttype": "none",
        "svg.hashsalt": "",
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser's fonts draw the text
        figure, image = Figure((5.8, 4.2), dpi=130, layout="constrained"), BytesIO()
        draw(ax=figure.add_subplot())
        figure.savefig(image, format="svg", metadata={"Date": None})
    source = f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"
    picture = f'<img src="{source}" alt="{escape(printable(caption))}">'
    return f"<figure>{picture}{_element('figcaption', caption)}</figure>"


def _table(rows: Sequence[Sequence[str]]) -> str:
    lines = (
        "".join(_element("td" if k else "th", cell) for cell in row) for k, row in enumerate(rows)
    )
    return f"<table>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"


def _grid(parts: Iterable[str]) -> str:
    return "\n".join(['<div class="grid">', *parts, "</div>"])


def _paragraphs(lines: Iterable[str]) -> list[str]:
    return [_element("p", line) for line in lines if line]


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{escape(printable(text))}</{tag}>"
