import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from elmwood._models.markov.reproduction.statistics import learning_rate
from elmwood.cli import main


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(list(map(str, arguments)))
    return ended.value.code


@pytest.mark.slow
def test_reproduce_goes_on_without_the_missing_sets(tmp_path, capsys):
    assert (
        run("reproduce", "--repeats", 3, "--neurons", 30, "--data", tmp_path, "-o", tmp_path) == 0
    )
    out, err = capsys.readouterr()
    assert "0.1410 ± 0.0076" in out
    assert err.count("is missing: put UCI's") == 4

    tables, repeats, gaps = (
        pd.read_csv(tmp_path / f"{n}.csv") for n in ("tables", "repeats", "differences")
    )
    assert list(tables) == ["dataset", "m", "sampling", "mean", "std"]
    assert len(tables) == 4
    clean = repeats[repeats.flipped == 0].groupby(["m", "sampling"]).error
    for cell in tables.itertuples():
        errors = clean.get_group((cell.m, cell.sampling))
        assert (cell.mean, cell.std) == pytest.approx((errors.mean(), errors.std()))
        assert 0.08 < cell.mean < 0.2
    paired = ttest_rel(*(clean.get_group((1000, each)).to_numpy() for each in ("markov", "iid")))
    assert (gaps.low[0], gaps.high[0]) == pytest.approx(paired.confidence_interval())
    pictures = re.findall(r"\((\w+\.png)\)", (tmp_path / "report.md").read_text("utf-8"))
    assert len(pictures) == 4
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in pictures)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--dataset", "magik"], "Did you mean 'magic'"), (["-m", 3000], "2,500 training rows")],
)
def test_bad_options_end_in_one_line(tmp_path, capsys, arguments, message):
    assert run("reproduce", "--dataset", "waveform", *arguments, "-o", tmp_path) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_planted_learning_rate_is_recovered():
    m = np.array([125, 250, 500, 1000, 2000])
    assert learning_rate(list(m), 0.3 + 2 * m**-0.5).exponent == pytest.approx(0.5)
    assert learning_rate(list(m), 0.3 + np.log(m) / m).r_squared == pytest.approx(1)


@pytest.mark.slow
def test_the_demo_scores_every_method(capsys):
    assert run("demo") == 0
    rows = re.findall(r"^(\w+).* ([\d.]+)% +[\d.]+ s$", capsys.readouterr().out, re.M)
    assert [name for name, _ in rows] == ["handwritten"] * 5 + ["waveforms"] * 5
    assert all(float(error) < (4 if name == "handwritten" else 18) for name, error in rows)
