"""``elmwood reproduce``."""

import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from typer import Option

from elmwood.cli.console import Console

_RESULTS = Path("results")


def reproduce(
    output: Annotated[Path, Option("--output", "-o", help="Folder for the results.")] = _RESULTS,
    repeats: Annotated[int, Option(min=1, help="Repeats of each comparison.")] = 50,
    dataset: Annotated[
        list[str] | None,
        Option(help="waveform, abalone, magic, letter or shuttle; repeatable. [default: all]"),
    ] = None,
    m: Annotated[
        list[int] | None,
        Option("--m", "-m", min=20, help="Rows in a sample; repeatable. [default: 1000, 1500]"),
    ] = None,
    neurons: Annotated[int, Option(min=2, help="Hidden neurons.")] = 300,
    lam: Annotated[
        float | None,
        Option("--lambda", min=0, help="The paper's penalty. [default: by leave-one-out error]"),
    ] = None,
    data: Annotated[
        Path | None, Option(help="Folder of UCI's files. [default: $ELMWOOD_DATA, or OpenML]")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seed of the samples and the neurons.")] = 0,
    quiet: Annotated[bool, Option("--quiet", "-q", help="Show no progress.")] = False,
) -> None:
    """Repeat the Markov paper's experiments, with controls.

    Writes report.md, tables.csv, differences.csv, repeats.csv and the figures.

    \b
    Examples:
      elmwood reproduce --repeats 50 -o results/
      elmwood reproduce --dataset waveform -m 500 --neurons 100 --repeats 10
    """  # noqa: D301
    from elmwood._models.markov.reproduction import experiment, report
    from elmwood._models.markov.reproduction.statistics import Scores
    from elmwood._utils.files import write_atomically
    from elmwood.datasets import MARKOV_TASKS, load_markov_task

    tasks, notes = {}, []
    for name in dict.fromkeys(each.lower() for each in dataset or MARKOV_TASKS):
        try:
            tasks[name] = load_markov_task(name, data_folder=data)
            notes.append(f"{name}: {tasks[name].source}")
        except FileNotFoundError as error:
            notes.append(str(error))
            print(error, file=sys.stderr)
    if not tasks:
        raise FileNotFoundError("None of the data sets asked for is at hand.")
    if not (can_draw := find_spec("matplotlib")):
        print(
            "There will be no pictures without Matplotlib: pip install matplotlib", file=sys.stderr
        )

    output.mkdir(parents=True, exist_ok=True)
    sizes = tuple(dict.fromkeys(m or experiment.TABLE_SIZES))
    settings = experiment.Experiment(repeats, sizes, neurons, lam, seed)
    results = experiment.run(tasks, settings, verbose=not quiet)
    report.write_tables(output, results, settings)
    scores, pictures = Scores(results), []
    if can_draw:
        from elmwood._models.markov.reproduction.figures import draw_figures

        pictures = draw_figures(output, scores, settings)
    with write_atomically(output / "report.md") as file:
        file.write(report.report(scores, settings, notes, pictures).encode())
    tables, guesses = report.paper_tables(scores, settings), report.guesses(settings)
    print(tables, "## Our guesses\n", guesses, sep="\n")
    where = output / "report.md"
    Console(quiet).say(f"The controls, the noisy labels and the figures are in {where}.")
