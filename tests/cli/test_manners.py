import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import elmwood
from elmwood.cli.console import Console

COMMAND = [sys.executable, "-m", "elmwood"]


def test_help_imports_nothing_slow():
    line = [sys.executable, "-X", "importtime", "-m", "elmwood", "fit", "--help"]
    done = subprocess.run(line, capture_output=True, text=True, check=True)
    imported = {each.rpartition("|")[2].strip() for each in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "polars", "sklearn", "rich.console"}


@pytest.mark.parametrize(
    "name", ["fit", "predict", "evaluate", "embed", "sample", "inspect", "export"]
)
def test_help_has_examples(run, name):
    assert f"elmwood {name} " in run(f"{name} --help").out.partition("Examples:")[2]


def test_the_top_help_starts_with_the_main_models(run):
    lines = run("--help").out.partition("Examples:")[0].splitlines()
    assert [line.split()[0] for line in lines if line.strip()][-3:] == ["auto", "additive", "elm"]


def test_the_version_and_misused_flags(run, refusal, monkeypatch):
    monkeypatch.setenv("ELMWOOD_BACKEND", "numpy")
    assert run("--version").out == f"elmwood {elmwood.__version__} (NumPy backend)\n"
    monkeypatch.setenv("ELMWOOD_BACKEND", "fast")
    assert "ELMWOOD_BACKEND is 'fast'" in refusal("--version")
    assert "--target" in refusal("fit t.csv --targt y", code=2)
    assert "between 0 and 1" in refusal("fit t.csv --holdout 25", code=2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (bytes(range(256)), "binary"),
        (b"a,y\n1,2\n3,4\n5,6,7\n8,9\n", "ine 4"),
        (b"a,a,y\n1,2,3\n4,5,6\n", "named 'a'"),
        (b"a,y\n1,2\n3,2\n", "only one value"),
    ],
)
def test_bad_files_get_one_line_and_no_model(refusal, content, message):
    Path("t.csv").write_bytes(content)
    assert message in refusal("fit t.csv -t y")
    assert not Path("model.elm").exists()


def test_a_full_disk_leaves_the_old_files(refusal, pricer, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("os.fsync", full)
    assert "price.elm: No space left" in refusal("fit --update price.elm test.csv")
    assert "train.csv: No space left" in refusal("predict price.elm test.csv -o train.csv")
    Path(".price.elm.lock").unlink(missing_ok=True)  # which is empty, and is meant to stay
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly(pricer):
    line, pipe = [*COMMAND, "predict", "price.elm", "test.csv"], subprocess.PIPE
    with subprocess.Popen(line, stdout=pipe, stderr=pipe) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_quiet_keeps_results_and_drops_messages(run, pricer):
    assert "Wrote 300 rows" in run("predict price.elm test.csv -o p.csv").err
    assert not run("predict price.elm test.csv -o p.csv --quiet").err


def test_a_terminal_gets_progress_but_the_saved_model_is_silent(run, homes, monkeypatch):
    monkeypatch.setattr(Console, "shows_progress", True)
    err = run("fit train.csv -t price --model elm --neurons 20").err
    assert (err.count("Fitting"), err.count("Estimating"), err.count("Predicting")) == (1, 1, 0)
    assert not run("predict model.elm test.csv").err


def test_inspect_repeats_what_fit_found(run, pricer):
    report = run("inspect price.elm --json --plot p.png").json
    assert all(report[key] == pricer[key] for key in pricer.keys() - {"output"})
    assert "3 categories" in run("inspect price.elm").out


def test_a_model_saved_from_python_is_described(run, refusal, blobs):
    elmwood.save(elmwood.ELMClassifier(10).fit(*blobs), "plain.elm")
    assert "Classes: 0, 1, 2" in run("inspect plain.elm").out
    assert "saved from Python" in refusal("fit t.csv --update plain.elm")


def test_the_exported_graph_takes_raw_columns(run, pricer, homes):
    runtime, test = pytest.importorskip("onnxruntime"), homes[1]
    assert run("export price.elm --json").json["inputs"] == ["area", "town", "noise"]
    session = runtime.InferenceSession("price.onnx")
    types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}
    feed = {
        each.name: test[each.name].to_numpy(types[each.type]).reshape(-1, *each.shape[1:])
        for each in session.get_inputs()
    }
    expected = run("predict price.elm test.csv").table.prediction
    np.testing.assert_allclose(session.run(None, feed)[0].ravel(), expected, rtol=1e-4)


def test_a_narrow_encoding_stops_no_report_and_changes_no_table(run, monkeypatch):
    rows = "".join(f"{k},{'Łódź' if k < 15 else 'Ayr'}\n" for k in range(30))
    Path("t.csv").write_text(f"x,town\n{rows}", encoding="utf-8")

    def printed(line):
        monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "ascii"))
        run(line)
        stream.flush()
        return stream.buffer.getvalue()

    assert rb"\u0141" in printed("fit t.csv -t town --model elm -o m.elm")
    assert "Łódź" in json.loads(printed("evaluate m.elm t.csv --json"))["classes"]
    assert "Łódź".encode() in printed("predict m.elm t.csv")


@pytest.mark.parametrize("command", ["predict price.elm", "explain price.elm", "embed", "sample"])
def test_a_file_of_an_input_folder_is_not_overwritten(refusal, pricer, command):
    Path("days/monday").mkdir(parents=True)
    old = Path("test.csv").rename("days/monday/a.csv").read_bytes()
    assert "read with the folder days" in refusal(f"{command} days -o days/monday/a.csv")
    assert Path("days/monday/a.csv").read_bytes() == old


def test_other_files_of_an_input_folder_may_be_written_again(run, homes):
    Path("days").mkdir()
    Path("train.csv").rename("days/a.csv")
    Path("days/model.elm").write_text("old")
    run("fit days -t price --model elm -o days/model.elm")
    assert len(run("predict days/model.elm test.csv").table) == len(homes[1])


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="Windows ends a process without asking it")
def test_sigterm_leaves_no_temporary_file(tmp_path):
    line, environment = [*COMMAND, "fit", "-", "-t", "y"], {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(line, stdin=subprocess.PIPE, cwd=tmp_path, env=environment) as process:
        while not list(tmp_path.glob("*/table")):  # the copy of standard input, which stays open
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
        process.stdin.close()  # or a signal that came just before the read would wait for it
        assert process.wait(60) == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
