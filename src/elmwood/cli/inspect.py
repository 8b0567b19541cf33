"""``elmwood inspect``."""

from typing import Any

from elmwood._report import wording
from elmwood.cli import options as flags
from elmwood.cli.console import show, show_json
from elmwood.cli.files import check_picture, picture


def inspect(model: flags.ModelFile, plot: flags.Plot = None, json: flags.Json = False) -> None:
    """Describe a model file.

    The picture is the leave-one-out error of each penalty that was tried.

    \b
    Examples:
      elmwood inspect model.elm
      elmwood inspect model.elm --json
    """  # noqa: D301
    import elmwood
    from elmwood._workflow.models import abilities

    check_picture(plot, model)
    loaded = elmwood.load(model)
    from_table = bool(getattr(loaded, "report", None))
    estimator = loaded.model if from_table else loaded
    facts = loaded.report if from_table else _describe(estimator)
    report = facts | abilities(loaded, as_read=True)
    report |= {"estimator": type(estimator).__name__, "bytes": model.stat().st_size}
    if plot:
        if not hasattr(final := getattr(estimator, "estimator_", estimator), "alphas_"):
            raise ValueError("This model kept no comparison of penalties, so there is no picture.")
        with picture(plot) as axes:
            elmwood.plot.penalty_path(final, ax=axes)
    if json:
        show_json(report)
        return
    lines = [f"{model}: {report['estimator']}, {report['bytes']:,} bytes."]
    if from_table:
        lines += wording.task_lines(report) + wording.column_lines(report, complete=True)
        lines += wording.model_lines(report) + wording.estimate_lines(report)
    elif hasattr(estimator, "backtest"):
        from elmwood._workflow.forecasting import described

        lines += [described(estimator), "", "Add rows to it with elmwood forecast --load."]
        show([*lines, wording.rows_line(report["training_rows_held"])])
        return
    else:
        lines += ["Saved from Python:", *repr(estimator).splitlines()]
        lines += [
            f"{title}: {', '.join(report[key])}"
            for key, title in (("inputs", "Columns"), ("class_names", "Classes"))
            if report[key]
        ]
    show([*lines, "", *wording.ability_lines(report)])


def _describe(estimator: Any) -> dict[str, Any]:
    from elmwood._workflow.models import settings_of

    return {
        "inputs": list(map(str, getattr(estimator, "feature_names_in_", ()))),
        "class_names": list(map(str, getattr(estimator, "classes_", ()))),
        "settings": settings_of(estimator),
    }
