"""``elmwood fit``."""

import math
from contextlib import ExitStack, suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from elmwood._report import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_page, checked_file, load_table_model

Model = StrEnum(
    "Model", "auto additive elm one-class kernel markov semi pruned growing robust sparse"
)
Effort = StrEnum("Effort", "fast balanced best")
Loss = StrEnum("Loss", "auto squared_error poisson gamma tweedie")
Criterion = StrEnum("Criterion", "f1")

_MODELS = (
    "auto tunes itself and is the most accurate. additive is quick, nearly as accurate on most "
    "tables, and can be read as tables. elm is the fastest, and can be updated. These three read "
    "a file of any size. Also: one-class (strange rows; no target), kernel, markov (noisy "
    "labels), semi (few labels), pruned, growing, robust (outliers), sparse. [default: auto]"
)


@flags.reads_a_table
def fit(
    table: flags.TableFile,
    *,
    target: flags.Target = None,
    output: Annotated[Path | None, flags.output("[default: model.elm]")] = None,
    task: flags.TaskOption = None,
    model: Annotated[Model | None, Option(metavar="NAME", help=_MODELS)] = None,
    update: Annotated[
        Path | None, Option(metavar="MODEL", help="Add the rows to this model file.")
    ] = None,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    weight: Annotated[str | None, flags.column("Each row's weight.")] = None,
    loss: Annotated[
        Loss | None,
        Option(
            metavar="NAME",
            help="poisson for counts, gamma for positive amounts, tweedie for amounts with many "
            "zeros, or squared_error. [default: auto]",
        ),
    ] = None,
    power: Annotated[
        float | None, Option(min=1, max=2, metavar="X", help="For tweedie. [default: 1.5]")
    ] = None,
    exposure: Annotated[
        str | None, flags.column("The prediction is proportional to this, such as years.")
    ] = None,
    class_weight: Annotated[
        list[str] | None, Option(metavar="WEIGHT", help="balanced, or CLASS=NUMBER; repeatable.")
    ] = None,
    relabel: flags.Relabel = None,
    case_sensitive: flags.CaseSensitive = False,
    holdout: Annotated[
        float | None,
        Option(
            metavar="FRACTION", callback=flags.fraction, help="Estimate the error on this share."
        ),
    ] = None,
    time: Annotated[str | None, flags.column("Tune and estimate the error on later rows.")] = None,
    group: Annotated[
        str | None, flags.column("Tune and estimate the error on unseen groups.")
    ] = None,
    independent: Annotated[
        bool, Option("--independent", help="New rows will have the same dates and groups.")
    ] = False,
    increasing: Annotated[
        list[str] | None, flags.column("The output never falls as this rises.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, flags.column("The output never rises as this rises.")
    ] = None,
    choose_threshold: Annotated[
        Criterion | None,
        Option(help="Predict --positive from the probability that is best by this."),
    ] = None,
    costs: Annotated[
        str | None,
        Option(metavar="FP:FN", help="Choose it by the costs of a false alarm and a miss, as 1:5."),
    ] = None,
    positive: Annotated[
        str | None, Option(metavar="CLASS", help="The class that those four flags are about.")
    ] = None,
    store_rows: flags.StoreRows = None,
    report: flags.Report = None,
    effort: Annotated[Effort | None, Option(help="For auto. [default: balanced]")] = None,
    keep_outliers: Annotated[
        bool,
        Option(
            "--keep-outliers", help="Set no target aside, however far out, in auto or additive."
        ),
    ] = False,
    interactions: Annotated[
        int | None, flags.count("The most pairs of columns that additive joins.", least=0)
    ] = None,
    neurons: flags.Neurons = None,
    max_neurons: Annotated[
        int | None, flags.count("The most that pruned or growing keeps.")
    ] = None,
    activation: Annotated[
        str | None, Option(metavar="NAME", help="Such as gaussian, sigmoid, tanh or relu.")
    ] = None,
    alpha: Annotated[
        float | None, Option(min=0, metavar="X", help="The penalty. [default: by leave-one-out]")
    ] = None,
    forgetting: Annotated[
        str | None,
        Option(
            metavar="X",
            help="For elm: each row fades the earlier ones by this, such as 0.999, or auto.",
        ),
    ] = None,
    kernel: Annotated[
        str | None, Option(metavar="NAME", help="Such as rbf, matern, laplacian or linear.")
    ] = None,
    gamma: Annotated[float | None, Option(metavar="X", help="The kernel's inverse width.")] = None,
    max_iter: Annotated[
        int | None, flags.count("The most rounds that robust or sparse takes.")
    ] = None,
    contamination: Annotated[
        float | None,
        Option(metavar="SHARE", help="For one-class: the share of these rows that are outliers."),
    ] = None,
    samples: flags.Samples = None,
    balance: flags.Balance = False,
    keep_shares: flags.KeepShares = False,
    neighbors: flags.Neighbors = None,
    jobs: Annotated[int | None, flags.count("Threads. [default: all]")] = None,
    scheduler: Annotated[
        str | None,
        Option(metavar="ADDRESS", help="Send a large Parquet table to this Dask cluster."),
    ] = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Learn from a table, estimate the error, and save the model.

    The saved model learns from every row that has a target, held-out ones included.

    \b
    Examples:
      elmwood fit train.csv --target price -o model.elm
      elmwood fit train.csv --target price --increasing area --report price.html
      elmwood fit policies.csv -t claims --loss poisson --exposure years --model additive
      elmwood fit customers.csv --target churn --positive yes --costs 1:5
      elmwood fit visits.xlsx --target outcome --group patient --class-weight balanced
      elmwood fit events/ --target churned --scheduler tcp://10.0.0.5:8786
      elmwood fit payments.csv --model one-class --drop id
      elmwood fit --update model.elm more.csv --forgetting 0.999
    """  # noqa: D301
    path = checked_file(output or update or Path("model.elm"), table)
    check_page(report, table, path, update)
    columns = flags.given(task=task, drop=drop, categorical=categorical, weight=weight)
    columns |= flags.given(time=time, group=group, case_sensitive=case_sensitive)
    columns |= flags.given(independent=independent)
    tuning = flags.given(effort=effort, neurons=neurons, max_neurons=max_neurons, alpha=alpha)
    tuning |= flags.given(activation=activation, kernel=kernel, gamma=gamma, samples=samples)
    tuning |= flags.given(balance=balance, keep_shares=keep_shares, interactions=interactions)
    tuning |= flags.given(keep_outliers=keep_outliers, loss=loss, power=power, exposure=exposure)
    tuning |= flags.given(neighbors=neighbors, max_iter=max_iter, contamination=contamination)
    storing = flags.storing(store_rows, model)
    binding = flags.given(increasing=increasing, decreasing=decreasing, positive=positive)
    binding |= flags.given(choose_threshold=choose_threshold, costs=costs)
    criterion, rate = _criterion(choose_threshold, costs), flags.factor(forgetting)
    console, renamed = Console(quiet), flags.pairs(relabel, "--relabel")
    shown = console.shows_progress

    from elmwood import save
    from elmwood._workflow import fitting, novelty, updating
    from elmwood._workflow.dataset import Roles, find_all
    from elmwood._workflow.decisions import Decisions
    from elmwood._workflow.large_tables import connected
    from elmwood._workflow.models import ModelChoice, abilities

    scoring = flags.given(holdout=holdout, class_weight=class_weight, scheduler=scheduler)
    of_target = flags.given(target=target, relabel=relabel, report=report, forgetting=rate)
    no_target = "a one-class model, which has no target" + "; use --drop for that column" * bool(
        target
    )
    with ExitStack() as stack:
        if update:
            other = flags.given(model=None if model in ("elm", "one-class") else model)
            fixed = columns | tuning | binding | storing | other | scoring
            flags.refuse(fixed, "--update, which keeps the model's columns and settings")
            stack.enter_context(console.updating(update, path))
            updating.require_updatable(old := load_table_model(update))
            rows = stack.enter_context(console.opened(table, reading, old.schema))
            if old.task == "novelty":
                flags.refuse(of_target, no_target)
                learnt = novelty.update_novelty(old, rows, console.notes, shown)
            else:
                updating.require_same_target(old, rows, target)
                fitted = updating.update(old, rows, renamed, console.notes, rate, shown)
                learnt = fitted.model
        else:
            name, weights = str(model or "auto"), _class_weights(class_weight)
            tuning |= flags.given(forgetting=rate)
            choice = ModelChoice(
                name, tuning, weights, seed, jobs, shown, bool(store_rows), scheduler
            )
            stack.enter_context(connected(scheduler))
            rows = stack.enter_context(console.opened(table, reading))

            def announce(facts: dict[str, Any]) -> None:
                console.flush(rows)
                if not json:
                    show([*wording.task_lines(facts), *wording.column_lines(facts)])

            if model == "one-class":
                roles = {name: columns.pop(name, ()) for name in ("drop", "categorical")}
                flags.refuse(of_target | columns | binding | scoring, no_target)
                learnt = novelty.fit_novelty(rows, Roles(**roles), choice, console.notes)
                announce(learnt.report)
            else:
                columns |= {"relabel": renamed, "exposure": exposure}
                named = Roles(flags.required_target(target, rows.names), **columns)
                rising, falling = (find_all(rows, each or ()) for each in (increasing, decreasing))
                decisions = Decisions(rising, falling, criterion, positive)
                fitted = fitting.fit_table(
                    rows, named, choice, decisions, holdout, console.notes, announce
                )
                learnt = fitted.model
        save(learnt, path)
        if report:
            fitted.write_page(report)

    facts = learnt.report | abilities(learnt) | {"output": str(path)}
    if json:
        show_json(facts)
    else:
        news = facts | {"importances": {}} if update else facts  # an update does not renew them
        lines = [*wording.model_lines(facts), *wording.estimate_lines(news)]
        saved = f"Saved {path} and {report}." if report else f"Saved {path}."
        show([*lines[bool(update) :], "", saved, *wording.ability_lines(facts)])


def _criterion(word: str | None, costs: str | None) -> str | tuple[float, ...] | None:
    if costs is None:
        return word and str(word)
    if word:
        raise ValueError("--choose-threshold and --costs each choose the threshold. Give only one.")
    with suppress(ValueError):
        pair = tuple(map(float, costs.split(":")))
        if len(pair) == 2 and all(0 < each < math.inf for each in pair):
            return pair
    raise ValueError(
        "--costs must be two positive numbers, for a false alarm and for a miss, such as 1:5; "
        f"got {costs!r}."
    )


def _class_weights(texts: list[str] | None) -> str | dict[str, float] | None:
    if not texts or texts == ["balanced"]:
        return "balanced" if texts else None
    form = "balanced or CLASS=NUMBER"
    weights = flags.pairs(texts, "--class-weight", form)
    try:
        return {label: float(weight) for label, weight in weights.items()}
    except ValueError:
        raise ValueError(f"--class-weight must be spelled {form}; got {' '.join(texts)}.") from None
