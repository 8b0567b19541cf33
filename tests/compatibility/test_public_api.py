"""A program that follows a release's manual goes on working."""

import doctest
import enum
import inspect
import re
import subprocess
import typing
from operator import attrgetter
from pathlib import Path

import pytest
import typer
from sklearn.base import BaseEstimator

import elmwood
from elmwood._models.table.model import TableModel
from elmwood.cli import app

HERE = Path(__file__).parent
LINES = (HERE / "released_names.txt").read_text("utf-8").splitlines()
RELEASES = [line[2:] for line in LINES if line.startswith("#")]


def members(prefix, module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from members(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", value


def names_of(value):
    """Return an object's attributes, and the parameters of itself and its methods."""
    own = {name: getattr(value, name) for name in dir(value) if not name.startswith("_")}
    functions = [each for each in (value, *own.values()) if inspect.isfunction(each)]
    functions += [value] if isinstance(value, type) else []
    documented = re.findall(r"^ *(\w+) : ", value.__doc__ or "", re.M)
    return {
        *own,
        *documented,
        *(name for f in functions for name in inspect.signature(f).parameters),
    }


def choices_in(command):
    kinds = [each.annotation for each in inspect.signature(command.callback).parameters.values()]
    for each in kinds:
        kinds += typing.get_args(each)
    return [word for each in kinds if isinstance(each, enum.EnumType) for word in each]


def present(owner):
    commands = typer.main.get_command(app).commands
    if owner.startswith("command "):
        options = commands[owner.split()[1]].params
        return {flag for each in options for flag in each.opts + each.secondary_opts}
    if owner == "choices":
        return {word for command in app.registered_commands for word in choices_in(command)}
    return names_of(TableModel if owner == "model" else attrgetter(owner)(elmwood))


def test_the_names_and_flags_in_each_releases_manual_exist():
    listed = (line.split(":") for line in LINES if not line.startswith("#"))
    lost = [(owner, set(names.split()) - present(owner)) for owner, names in listed]
    assert [each for each in lost if each[1]] == []


def git(*words):
    return subprocess.run(
        ["git", *words], cwd=HERE.parents[1], capture_output=True, encoding="utf-8"
    )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("release", RELEASES)
def test_the_examples_in_each_releases_manual_run(release, tmp_path, monkeypatch):
    pytest.importorskip("onnxruntime")
    if (listing := git("ls-tree", "-r", "--name-only", release, "README.md", "docs")).returncode:
        pytest.skip("this copy has no history")
    monkeypatch.chdir(tmp_path)
    count = 0
    for page in (name for name in listing.stdout.split() if name.endswith(".md")):
        names = {}
        for example in doctest.DocTestParser().get_examples(
            git("show", f"{release}:{page}").stdout
        ):
            if not example.exc_msg and not example.options.get(doctest.SKIP):
                exec(compile(example.source, f"{release}:{page}", "exec"), names)
                count += 1
    assert count > 50


def test_every_public_name_is_in_the_reference_with_an_example():
    listed = re.findall(
        r"::: elmwood\.(\w+)", (HERE.parents[1] / "docs/reference.md").read_text("utf-8")
    )
    assert sorted(listed) == sorted(elmwood.__all__)
    documented = {name: value for name, value in members("elmwood", elmwood) if callable(value)}
    assert [name for name, value in documented.items() if ">>>" not in value.__doc__] == []


def test_every_parameter_is_documented():
    for name, value in members("elmwood", elmwood):
        if isinstance(value, type) and issubclass(value, BaseEstimator):
            described = re.findall(r"^ *(\w+) : ", value.__doc__, re.M)
            assert set(value().get_params()) <= set(described), name
