import io
import json
import shlex
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from elmwood.cli import main


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out), keep_default_na=False)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in an empty folder, and check its exit status."""
    monkeypatch.chdir(tmp_path)

    def command(line, code=0):
        with pytest.raises(SystemExit) as ended:
            main(shlex.split(line))
        result = Result(ended.value.code, *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return command


@pytest.fixture
def refusal(run):
    """Run a command line that must fail, and return its one line of error."""

    def command(line, code=1):
        (message,) = run(line, code).err.splitlines()
        assert message.startswith("error: ")
        return message

    return command


@pytest.fixture
def homes(run, rng):
    """train.csv and test.csv, where price and grade follow area and town, and not noise."""
    area, town = rng.uniform(30, 200, 500).round(1), rng.choice(["Ayr", "Ely", "Rye"], 500)
    price = (10 * area + 400 * (town == "Ely") + rng.normal(0, 40, 500)).round(2)
    table = pd.DataFrame({"id": [f"H{k:03}" for k in range(500)], "area": area, "town": town})
    table = table.assign(noise=rng.normal(size=500).round(3), price=price)
    table["grade"] = np.where(price > 1500, "dear", "cheap")
    table[:200].to_csv("train.csv", index=False)
    table[200:].to_csv("test.csv", index=False)
    return table[:200].copy(), table[200:].reset_index(drop=True)


@pytest.fixture
def grader(run, homes):
    """grade.elm, and what fit said of it."""
    return run("fit train.csv -t grade --drop price --model elm -o grade.elm --json").json


@pytest.fixture
def pricer(run, homes):
    """price.elm, and what fit said of it."""
    return run("fit train.csv -t price --drop grade --model elm -o price.elm --json").json
