"""``elmwood forecast``."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from elmwood.cli import options as flags
from elmwood.cli.console import Console, show, show_json
from elmwood.cli.files import check_picture, checked_file, checked_output, picture

_MOST_DRAWN = 12


@flags.reads_a_table
def forecast(
    table: flags.TableFile,
    *,
    target: Annotated[str | None, flags.target("The values to forecast.")] = None,
    time: Annotated[
        str | None, flags.column("Dates, periods or whole numbers. [default: the rows' order]")
    ] = None,
    series: Annotated[
        str | None, flags.column("Names each row's series, if there are several.")
    ] = None,
    horizon: Annotated[int | None, flags.count("Steps to forecast. [default: 1]")] = None,
    known: Annotated[
        list[str] | None, flags.column("A column that is known in advance; repeatable.")
    ] = None,
    static: Annotated[
        list[str] | None, flags.column("A column that describes a series; repeatable.")
    ] = None,
    holidays: Annotated[
        str | None, Option(metavar="COUNTRY", help="Whose public holidays count, such as US.")
    ] = None,
    absent: Annotated[
        Literal["zero", "fill"] | None, Option(help="What a time with no row means.")
    ] = None,
    repeats: Annotated[
        Literal["sum", "mean"] | None, Option(help="What several rows at one time give.")
    ] = None,
    lags: Annotated[int | None, flags.count("Past values to go by. [default: chosen]")] = None,
    season: Annotated[int | None, flags.count("Steps in a season. [default: chosen]")] = None,
    interval: Annotated[
        float | None, flags.coverage("Add lower and upper, such as for 0.9.")
    ] = None,
    quantiles: flags.Quantiles = None,
    backtest: Annotated[int | None, flags.count("Score the last N horizons instead.")] = None,
    output: flags.TableOutput = None,
    plot: flags.Plot = None,
    plot_series: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="A series to draw; repeatable. [default: the first four]"),
    ] = None,
    save: Annotated[Path | None, Option(metavar="MODEL", help="Write the model here.")] = None,
    load: Annotated[
        Path | None, Option(metavar="MODEL", help="Add the rows to this model; do not fit.")
    ] = None,
    seed: flags.Seed = 0,
    json: Annotated[
        bool, Option("--json", help="Write JSON Lines, or a backtest's scores as JSON.")
    ] = False,
    quiet: flags.Quiet = False,
    reading: dict[str, Any],
) -> None:
    """Forecast one series or thousands.

    Give the future of --known columns in further rows, with the target empty. A backtest prints
    scores beside the seasonal naive forecast's, and writes its forecasts only with -o.

    \b
    Examples:
      elmwood forecast load.csv --target mw --time hour --horizon 24 --interval 0.9 --plot load.png
      elmwood forecast load.csv --target mw --time hour --horizon 24 --backtest 30
      elmwood forecast sales.csv -t units --time day --series shop --horizon 14 --save sales.elm
      elmwood forecast sales.csv -t units --time day --series item --holidays US --quantiles 0.95
      elmwood forecast today.csv --load sales.elm --save sales.elm -o next.csv
    """  # noqa: D301
    path, console = checked_output(output, table, save, load), Console(quiet)
    check_picture(plot, table, path, save, load)
    if save:
        checked_file(save, table)
    if backtest and (save or load):
        raise ValueError("--backtest fits a model of its own. Leave out --save and --load.")
    if plot_series and not (plot and len(plot_series) <= _MOST_DRAWN):
        raise ValueError(f"--plot-series needs --plot, which draws up to {_MOST_DRAWN} series.")
    roles = flags.given(target=target, time=time, series=series, known=known, static=static)
    settings = flags.given(
        horizon=horizon, lags=lags, season=season, holidays=holidays, absent=absent, repeats=repeats
    )
    levels = flags.levels(quantiles)

    import elmwood
    from elmwood._io.tables.writer import write_table
    from elmwood._workflow import forecasting

    with console.updating(load, save):
        model = forecasting.loaded(load, roles | settings) if load else None
        if model and not reading["date_format"]:
            reading |= {"date_format": model._state.layout.date_format}
        with console.opened(table, reading) as rows:
            if model:
                roles, keeps_labels = forecasting.columns_of(model), bool(model._state.layout.form)
            else:
                roles = forecasting.found(rows, roles)
                keeps_labels = not reading["date_format"]
            frame, form = forecasting.read(rows, roles, keeps_labels, console.notes)
        if model:
            model.update(frame)
        else:
            model = elmwood.ELMForecaster(
                **roles, **settings, verbose=console.shows_progress, random_state=seed
            )
        if backtest:
            scores = model.backtest(frame, backtest, interval or 0.9, levels or None)
            forecasts = scores.pop("forecasts")
        else:
            model = model if load else forecasting.fitted(model, frame, form)
            console.say(forecasting.described(model))
            forecasts = forecasting.forecasts_of(model, interval, levels)
        if plot:
            past = frame if backtest else None
            with picture(plot) as axes:
                forecasting.draw(model, past, forecasts, plot_series or (), axes)
        if save:
            elmwood.save(model, save)
    if path or not backtest:
        count = write_table([forecasting.for_file(forecasts, path)], path, json and not backtest)
        console.wrote(count, path)
    if backtest and json:
        show_json(scores)
    elif backtest:
        show(forecasting.score_lines(scores))
