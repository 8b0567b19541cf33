"""``elmwood sample``."""

from enum import StrEnum
from typing import Annotated, Any

from typer import Option

from elmwood._report import wording
from elmwood.cli import options as flags
from elmwood.cli.console import Console
from elmwood.cli.files import check_picture, checked_output, picture

Energy = StrEnum("Energy", "squared hinge margin")


@flags.reads_a_table
def sample(
    table: flags.TableFile,
    *,
    target: flags.Target = None,
    output: flags.TableOutput = None,
    samples: flags.Samples = None,
    task: flags.TaskOption = None,
    balance: flags.Balance = False,
    keep_shares: Annotated[
        bool | None, Option(help="Each class keeps its share of the rows. [default: yes]")
    ] = None,
    distinct: Annotated[bool, Option("--distinct", help="Record no row twice.")] = False,
    energy: Annotated[
        Energy | None,
        Option(help="The losses seek easy rows, margin hard ones. [default: squared]"),
    ] = None,
    temperature: Annotated[
        float | None, Option(metavar="X", help="Higher is closer to uniform. [default: 1]")
    ] = None,
    drop: flags.Drop = None,
    categorical: flags.Categorical = None,
    case_sensitive: flags.CaseSensitive = False,
    plot: flags.Plot = None,
    seed: flags.Seed = 0,
    json: flags.JsonLines = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Write the rows that a Markov chain picks.

    The chain prefers rows that a pilot model gets right. Rows come in the chain's order, with all
    their columns, and may recur. Each class keeps its share; with --no-keep-shares, rare ones
    become rarer. The picture is the chain's trace.

    \b
    Examples:
      elmwood sample big.csv --target label --samples 1000 -o small.csv
      elmwood sample big.csv --target label --balance --distinct --plot chain.png
    """  # noqa: D301
    import elmwood
    from elmwood._io.tables.writer import format_of, write_table
    from elmwood._workflow.dataset import Roles
    from elmwood._workflow.models import check_shares
    from elmwood._workflow.sampling import pick_rows, share_lines

    path, console = checked_output(output, table), Console(quiet)
    typed = format_of(path, json) in ("parquet", "jsonl", "xlsx")
    check_picture(plot, table, output)
    columns = flags.given(
        task=task, drop=drop, categorical=categorical, case_sensitive=case_sensitive
    )
    tuning = flags.given(samples=samples, balance=balance, energy=energy, temperature=temperature)
    tuning |= {"keep_shares": keep_shares, "replace": not distinct, "random_state": seed}
    check_shares(tuning)
    with console.opened(table, reading) as rows:
        roles = Roles(flags.required_target(target, rows.names), **columns)
        picked = pick_rows(rows, roles, tuning, console.notes)
    chain, facts = picked.sampler, picked.facts
    if plot:
        with picture(plot) as axes:
            elmwood.plot.chain_trace(chain, ax=axes)
    # Cells keep their spelling, and decimal commas are ambiguous among commas.
    separator = ";" if picked.separator == ";" else ","
    frame = picked.typed if typed else picked.spelled
    write_table([frame], path, json, header=rows.has_header, separator=separator)
    console.say(wording.task_lines(facts)[0])
    if missing := facts["rows_without_target"]:
        console.say(f"{missing:,} rows with no target were skipped.")
    console.say(
        f"Picked {frame.height:,} rows of {facts['rows']:,}; {chain.n_distinct_:,} are distinct. "
        f"The chain accepted {chain.acceptance_rate_:.0%} of its proposals."
    )
    for line in share_lines(picked):
        console.say(line)
