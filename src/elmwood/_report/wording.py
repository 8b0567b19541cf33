"""Reports as lines of text. Each takes the dict that --json would print."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from elmwood._utils.text import short_number

Report = Mapping[str, Any]

_LEAK = 0.95  # an importance from which one column among several may be giving the target away
_MOST_LINES, _FEW_ROWS = 40, 50
_SCORES = {
    "cost": "cost a row",
    "deviance": "deviance",
    "gini": "Gini",
    "actual_over_expected": "actual over expected",
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "auc": "AUC",
    "average_precision": "average precision",
    "log_loss": "log loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "mape": "mean relative error",
    "median_ape": "median relative error",
    "r2": "R²",
}
_IN_UNITS = ("rmse", "mae", "deviance", "cost")


def task_lines(report: Report) -> list[str]:
    """Say what is learnt, and why."""
    if report["task"] == "novelty":
        share = f"{report['false_alarm_rate']:.1%}"
        return [f"Task: finding strange rows. About {share} of new rows like these will be marked."]
    if report["task"] == "embedding":
        labels = f", with the labels in {report['target']!r}" if report["target"] else ""
        return [f"Task: embedding, {report['supervision']}{labels}."]
    classes = f" into {len(report['class_rows']):,} classes" if "class_rows" in report else ""
    return [f"Task: {report['task']} of {report['target']!r}{classes}, {report['task_reason']}."]


def column_lines(report: Report, complete: bool = False, saved: bool = True) -> list[str]:
    """Say how each column was read. Of many, the plain numbers are only counted."""
    columns, rest = list(report["columns"].items()), []
    if len(columns) > _MOST_LINES and not complete:
        shown = [pair for pair in columns if pair[1] != "number"][:_MOST_LINES]
        where = ", which elmwood inspect lists" if saved else ""
        if len(shown) < _MOST_LINES:
            where = f", all numbers{where}"
        rest = [f"  and {len(columns) - len(shown):,} more{where}"]
        columns = shown
    return ["", "Columns", *grid(columns, numbers=False), *rest]


def model_lines(report: Report) -> list[str]:
    """Say which model learnt from how many rows."""
    settings = [
        f"{k.replace('_', ' ')} {v if v == 'auto' else short_number(v)}"
        for k, v in report["settings"].items()
    ]
    rows = f"{report['rows']:,} rows"
    if added := report.get("rows_added"):
        rows += f", {added:,} of them in the last update"
    elif report.get("read_in_chunks"):
        rows += ", read in chunks"
    if missing := report.get("rows_without_target"):
        used = report["model"] == "semi" or report["task"] == "embedding"
        fate = "of them have no label" if used else "with no target were skipped"
        rows += f"; {missing:,} {fate}"
    details = f" ({', '.join(settings)})" if settings else ""
    lines = ["", f"Model: {report['model']}{details}, learnt from {rows}."]
    positive = report.get("positive")
    output = "The prediction" if positive is None else f"The probability of {positive!r}"
    for key, way in (("increasing", "falls"), ("decreasing", "rises")):
        lines += [f"{output} never {way} as {name!r} rises." for name in report.get(key, ())]
    return lines + threshold_lines(report) + loss_lines(report) + pair_lines(report)


def loss_lines(report: Report) -> list[str]:
    """Name any loss for counts or amounts, and any exposure."""
    lines = []
    if loss := report.get("loss"):
        power = f", with a power of {report['power']:g}" if loss == "tweedie" else ""
        lines.append(f"Loss: {loss}{power}.")
    if exposure := report.get("exposure"):
        lines.append(f"The prediction is proportional to {exposure!r}.")
    return lines


def pair_lines(report: Report, most: int | None = 5) -> list[str]:
    """Name the pairs of columns that have a joint effect."""
    if not (pairs := report.get("pairs")):
        return []
    shown = pairs if most and len(pairs) == most + 1 else pairs[:most]
    more = len(pairs) - len(shown)
    return [f"Pairs: {', '.join(shown)}" + f" and {more:,} more" * bool(more)]


def threshold_lines(report: Report) -> list[str]:
    """Say from which probability the positive class is predicted, if that was set."""
    if not (found := report.get("threshold")):
        return []
    level = f"{found['level']:.3g}"
    return [f"Threshold: {found['positive']!r} is predicted from a probability of {level}."]


def estimate_lines(report: Report) -> list[str]:
    """Give the estimates of the error, and the columns that mattered."""
    lines = []
    if scores := report.get("estimate"):
        lines += ["", estimate_title(scores, "Estimated"), *score_lines(scores)]
    lines += ["", *others] if (others := other_estimate_lines(report)) else []
    shares = [pair for pair in report.get("importances", {}).items() if pair[1] >= 0.005][:8]
    if shares:
        lines += ["", "Columns that mattered most"]
        lines += grid([(name, f"{share:.0%}") for name, share in shares])
    if shares and shares[0][1] > _LEAK and len(report["importances"]) >= 5:
        lines.append(
            f"The model rests almost wholly on {shares[0][0]!r}. If that is not known until the "
            "target is, --drop it."
        )
    return lines


def other_estimate_lines(report: Report) -> list[str]:
    """Give the main scores of each estimate that does not lead."""
    lines = []
    for key in ("random_estimate", "latest_estimate", "group_estimate"):
        if (scores := report.get(key)) and scores != report["estimate"]:
            main = (name for name in ("accuracy", "log_loss", "rmse") if name in scores)
            figures = (
                f"{_SCORES[n]} {_score(n, scores[n])} {_standard_error(scores, n)}" for n in main
            )
            title = estimate_title(scores, "Also scored")
            lines.append(f"{title}: {', '.join(map(str.strip, figures))}.")
    return lines


def estimate_title(scores: Report, verb: str) -> str:
    """Say which rows an estimate stands for, and how it was come by. Earlier files say only how."""
    by = "by" if "-" in scores["description"].split()[0] else "on"
    whom = f" for {scores['stands_for']}," if "stands_for" in scores else ""
    return f"{verb}{whom} {by} {scores['description']} ({scores['rows']:,} rows scored)"


def score_lines(scores: Report) -> list[str]:
    """Give the scores beside the baseline's, then those of each class."""
    header, *lines = grid(score_table(scores))
    lines = [f"{header} ({baseline_words(scores)})", *lines]
    lines += decile_lines(scores) + cost_lines(scores)
    if "classes" in scores:
        lines += ["", *grid(class_table(scores))]
        if len(scores["classes"]) > _MOST_LINES:
            lines.append(f"  and {len(scores['classes']) - _MOST_LINES:,} more, which --json lists")
    return lines


def decile_lines(scores: Report) -> list[str]:
    """Give the actual total over the expected, in each tenth of the predictions."""
    if not (deciles := scores.get("deciles")):
        return []
    ratios = (f"{d['actual'] / d['expected']:.2f}" if d["expected"] else "-" for d in deciles)
    return ["", f"Actual over expected, from the lowest predictions up: {' '.join(ratios)}"]


def cost_lines(scores: Report) -> list[str]:
    """Give any costs, and the constant answer that is cheapest under them."""
    if "costs" not in scores:
        return []
    alarm, miss = map(short_number, scores["costs"])
    return [
        "",
        f"A false alarm costs {alarm} and a miss {miss}. The baseline's cost is that of "
        f"{scores['baseline']['cost_of']} raising the alarm, which is the cheaper.",
    ]


def baseline_words(scores: Report) -> str:
    """Say what the baseline predicts."""
    guess = scores["baseline"]["prediction"]
    if scores["baseline"].get("is_rate"):
        return f"always the mean rate, {short_number(guess)}"
    if isinstance(guess, str):
        return f"always {guess!r}"
    return f"always the mean, {short_number(guess)}"


def score_table(scores: Report) -> Sequence[Sequence[str]]:
    """Return a header, and a row for each score."""
    baseline = dict(scores["baseline"])
    if count := sum(each["rows"] > 0 for each in scores.get("classes", {}).values()):
        baseline |= {"balanced_accuracy": 1 / count, "auc": scores["auc"] and 0.5}  # as by chance
    rows = [("", "model", "standard error", "baseline")]
    left_out = ("mape", "median_ape", "mae") if "gini" in scores else ()  # zeros spoil them
    for key in (each for each in _SCORES if each in scores and each not in left_out):
        guess = _score(key, baseline[key]) if key in baseline else ""
        rows.append((_SCORES[key], _score(key, scores[key]), _standard_error(scores, key), guess))
    return rows if "standard_error" in scores else [(*row[:2], row[3]) for row in rows]


def _standard_error(scores: Report, key: str) -> str:
    if (error := scores.get("standard_error", {}).get(key)) is None:
        return ""
    return f"± {short_number(float(f'{error:.2g}')) if key in _IN_UNITS else _score(key, error)}"


def class_table(scores: Report) -> Sequence[Sequence[str]]:
    """Return a header, and a row for each of the first classes."""
    return [("class", "precision", "recall", "rows")] + [
        (name, _score("", each["precision"]), _score("", each["recall"]), f"{each['rows']:,}")
        for name, each in list(scores["classes"].items())[:_MOST_LINES]
    ]


def evaluation_lines(scores: Report) -> list[str]:
    """Give all the scores on a table of known targets."""
    missing = scores["rows_without_target"]
    skipped = f"; {missing:,} with no target were skipped" if missing else ""
    title = f"Scores for {scores['target']!r} on {scores['rows']:,} rows{skipped}"
    details = threshold_lines(scores) + interval_lines(scores)
    return [title, *score_lines(scores), *confusion_lines(scores), *["", *details] * bool(details)]


def interval_lines(scores: Report) -> list[str]:
    """Say how many targets the intervals held, if they were scored."""
    if not (found := scores.get("interval")):
        return []
    fifths = ", ".join(f"{share:.0%}" for share in found["coverage_by_fifth"])
    return [
        f"The {100 * found['nominal']:g}% intervals hold {found['coverage']:.1%} of the targets, "
        f"and are {short_number(found['mean_width'])} wide on average.",
        f"From the lowest fifth of the predictions to the highest, they hold {fifths}.",
    ]


def confusion_lines(scores: Report) -> list[str]:
    """Give a small confusion matrix."""
    names = list(scores.get("classes", ()))
    if not 0 < len(names) <= 10:
        return []
    counts = zip(names, scores["confusion"], strict=True)
    rows = [(name, *(f"{count:,}" for count in row)) for name, row in counts]
    return ["", *grid([("actual \\ predicted", *names), *rows])]


def drift_verdicts(report: Report) -> list[str]:
    """Say how many columns have drifted, and whether the predictions have."""
    count, total, n_rows = len(report["drifted"]), len(report["columns"]), report["rows"]
    rows = "1 row" if n_rows == 1 else f"{n_rows:,} rows"
    verb = "has" if count < 2 else "have"
    lines = [
        f"{count or 'No'} column{'s' * (count > 1)} of the {total:,} {verb} drifted, in {rows}."
    ]
    if n_rows < _FEW_ROWS:
        lines.append("So few rows can show only a gross change.")
    if (found := report["predictions"]) and found["drifted"]:
        of = "" if found["column"] == "predictions" else f", in the {found['column']}"
        lines.append(f"The predictions have moved{of}: {found['finding']}.")
    elif found and n_rows >= _FEW_ROWS:
        lines.append("The predictions are spread as they were in training.")
    if any(each["psi"] is None for each in report["columns"]):
        lines.append("A column cannot be read, so the model would refuse these rows.")
    return lines


def drift_table(columns: Sequence[Report]) -> Sequence[Sequence[str]]:
    """Return a header, and a row for each of the first columns."""
    return [("column", "importance", "PSI", "what has moved")] + [
        (
            each["column"],
            "-" if each["importance"] is None else f"{each['importance']:.0%}",
            "-" if each["psi"] is None else f"{each['psi']:.2f}",
            each["finding"],
        )
        for each in columns[:_MOST_LINES]
    ]


def drift_lines(report: Report) -> list[str]:
    """Give the verdicts, and then each column that has drifted."""
    if not (count := len(report["drifted"])):
        return drift_verdicts(report)
    more = [f"  and {count - _MOST_LINES:,} more"] * (count > _MOST_LINES)
    table = grid(drift_table(report["columns"][:count]), numbers=False)
    return [*drift_verdicts(report), "", *table, *more]


def ability_lines(report: Report) -> list[str]:
    """Say whether a model can be exported or updated, and whether it holds rows."""
    export = "yes" if report["exportable"] else f"no, {report['export_obstacle']}"
    only = "only a file that fit --model elm or one-class writes"
    update = "yes" if report["updatable"] else f"no, {only}"
    lines = [f"Can be exported to ONNX: {export}.", f"Can take more rows (fit --update): {update}."]
    if report.get("model") == "additive":
        lines[0] += " It also has tables to export, as .xlsx or .sql."
    lines.append(rows_line(report["training_rows_held"]))
    if report["sums_few_rows"] and not report["training_rows_held"]:
        lines.append(
            "But its sums for updates are of so few rows that an expert could solve for them. "
            "To share it, use elmwood export."
        )
    return lines


def rows_line(held: str | None) -> str:
    """Say whether a file holds training rows."""
    return f"Holds training rows: yes, {held}." if held else "Holds training rows: no."


def _score(key: str, value: float | None) -> str:
    if value is None:
        return "-"
    if key in ("mape", "median_ape"):
        return f"{value:,.1%}"
    return short_number(value) if key in _IN_UNITS else f"{value:z.3f}"


def grid(rows: Iterable[Sequence[str]], numbers: bool = True) -> list[str]:
    """Line some rows up in columns."""
    rows = list(rows)
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    align = str.rjust if numbers else str.ljust
    return [
        "  ".join(["", first.ljust(widths[0]), *map(align, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    ]
