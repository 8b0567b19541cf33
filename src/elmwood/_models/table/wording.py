"""Reports as lines of text. Each takes the dict that --json would print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

Report = Mapping[str, Any]

_MOST_LINES = 40
_SCORES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}


def task_lines(report: Report) -> list[str]:
    """Say what is learnt, and why."""
    if report["task"] == "embedding":
        labels = f", with the labels in {report['target']!r}" if report["target"] else ""
        return [f"Task: embedding, {report['supervision']}{labels}."]
    classes = f" into {len(report['class_rows']):,} classes" if "class_rows" in report else ""
    return [f"Task: {report['task']} of {report['target']!r}{classes}, {report['task_reason']}."]


def column_lines(report: Report, complete: bool = False) -> list[str]:
    """Say how each column was read. Of many, the plain numbers are only counted."""
    columns, rest = list(report["columns"].items()), []
    if len(columns) > _MOST_LINES and not complete:
        shown = [pair for pair in columns if pair[1] != "number"][:_MOST_LINES]
        rest = [f"  and {len(columns) - len(shown):,} more, which elmwood inspect lists"]
        columns = shown
    return ["", "Columns", *_grid(columns, numbers=False), *rest]


def model_lines(report: Report) -> list[str]:
    """Say which model learnt from how many rows."""
    settings = [f"{k.replace('_', ' ')} {_short(v)}" for k, v in report["settings"].items()]
    rows = f"{report['rows']:,} rows"
    if added := report.get("rows_added"):
        rows += f", {added:,} of them in the last update"
    elif report.get("read_in_chunks"):
        rows += ", read in chunks"
    if missing := report.get("rows_without_target"):
        used = report["model"] == "semi" or report["task"] == "embedding"
        rows += (
            f"; {missing:,} {'of them have no label' if used else 'with no target were skipped'}"
        )
    details = f" ({', '.join(settings)})" if settings else ""
    return ["", f"Model: {report['model']}{details}, learnt from {rows}."]


def estimate_lines(report: Report) -> list[str]:
    """Give the estimates of the error, and the columns that mattered."""
    lines = []
    for key, title in (("estimate", "Estimated"), ("latest_estimate", "Also scored")):
        if scores := report.get(key):
            by = "by" if "-" in scores["description"].split()[0] else "on"
            lines += ["", f"{title} {by} {scores['description']} ({scores['rows']:,} rows scored)"]
            lines += score_lines(scores, by_class=key == "estimate")
    shares = [pair for pair in report.get("importances", {}).items() if pair[1] >= 0.005][:8]
    if shares:
        lines += ["", "Columns that mattered most"]
        lines += _grid([(name, f"{share:.0%}") for name, share in shares])
    return lines


def score_lines(scores: Report, by_class: bool = True) -> list[str]:
    """Give the scores beside the baseline's, then those of each class."""
    baseline = scores["baseline"]
    guess = baseline["prediction"]
    guess = repr(guess) if isinstance(guess, str) else f"the mean, {_short(guess)}"
    rows = [
        (name, _score(key, scores[key]), _score(key, baseline[key]) if key in baseline else "")
        for key, name in _SCORES.items()
        if key in scores
    ]
    header, *lines = _grid([("", "model", "baseline"), *rows])
    lines = [f"{header} (always {guess})", *lines]
    if by_class and "classes" in scores:
        classes = [
            (name, _score("", each["precision"]), _score("", each["recall"]), f"{each['rows']:,}")
            for name, each in scores["classes"].items()
        ]
        lines += ["", *_grid([("class", "precision", "recall", "rows"), *classes[:_MOST_LINES]])]
        if len(classes) > _MOST_LINES:
            lines.append(f"  and {len(classes) - _MOST_LINES:,} more, which --json lists")
    return lines


def confusion_lines(scores: Report) -> list[str]:
    """Give a small confusion matrix."""
    names = list(scores.get("classes", ()))
    if not 0 < len(names) <= 10:
        return []
    counts = zip(names, scores["confusion"], strict=True)
    rows = [(name, *(f"{count:,}" for count in row)) for name, row in counts]
    return ["", *_grid([("actual \\ predicted", *names), *rows])]


def ability_lines(report: Report) -> list[str]:
    """Say whether a model can be exported or updated."""
    export = "yes" if report["exportable"] else f"no, {report['export_obstacle']}"
    update = "yes" if report["updatable"] else "no, only the file that fit --model elm writes"
    return [f"Can be exported to ONNX: {export}.", f"Can take more rows (fit --update): {update}."]


def _score(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    return _short(value) if key in ("rmse", "mae") else f"{value:z.3f}"


def _short(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def _grid(rows: Iterable[Sequence[str]], numbers: bool = True) -> list[str]:
    rows = list(rows)
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    align = str.rjust if numbers else str.ljust
    return [
        "  ".join(["", first.ljust(widths[0]), *map(align, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    ]
