"""Released names, parameters and flags keep working. Run this file to list the unreleased ones."""

import inspect
import re
from pathlib import Path

import typer
from sklearn.base import BaseEstimator

import elmwood
from elmwood._models.table.model import TableModel
from elmwood.cli import app
from elmwood.cli.embed import Mapping, Method
from elmwood.cli.fit import Effort, Model
from elmwood.cli.options import Task
from elmwood.cli.sample import Energy

HERE = Path(__file__).parent
INHERITED = ("score", "fit_transform", "get_feature_names_out", "set_output")


# Released lines that no longer hold, each with the words of its upgrade step in the changelog.
CHANGED = {
    "elmwood fit --no-store-rows: switch, default False": "`--store-rows`",
    **{
        f"elmwood.{name}(store_rows): keyword, default True": "`store_rows=True`"
        for name in ("AutoELMClassifier", "AutoELMRegressor", "ELMClassifier", "ELMRegressor")
    },
}


def signature_lines(name, function):
    yield name
    for place, each in enumerate(
        p for p in inspect.signature(function).parameters.values() if p.name != "self"
    ):
        where = "keyword" if each.kind == each.KEYWORD_ONLY else f"position {place}"
        default = "required" if each.default is each.empty else f"default {each.default!r}"
        yield f"{name}({each.name}): {where}, {default}"


def members(prefix, module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from members(f"{prefix}.{name}", value)
        else:
            yield f"{prefix}.{name}", value


def attribute_lines(name, kind):
    yield from (f"{name}.{fitted}" for fitted in re.findall(r"^ *(\w+_) : ", kind.__doc__, re.M))
    for attribute in (each for each in dir(kind) if not each.startswith("_")):
        member = getattr(kind, attribute)
        if isinstance(member, property) or (
            attribute in INHERITED and not member.__module__.startswith("elmwood")
        ):
            yield f"{name}.{attribute}"
        elif inspect.isfunction(member) and member.__module__.startswith("elmwood"):
            yield from signature_lines(f"{name}.{attribute}", member)


def form_of(option, command):
    if option.param_type_name == "argument":
        return f"position {command.params.index(option)}"
    form = "switch" if option.is_flag else "value"
    return f"{form}, required" if option.required else f"{form}, default {option.default}"


def pinned(name):
    return set((HERE / name).read_text("utf-8").splitlines())


def released():
    return pinned("files/released_api.txt") | pinned("files/api-aaba9a7.txt")


def public_lines():
    for name, value in members("elmwood", elmwood):
        yield from signature_lines(name, value) if callable(value) else [name]
        if isinstance(value, type) and issubclass(value, BaseEstimator):
            yield from attribute_lines(name, value)
    yield from attribute_lines("the command's model", TableModel)
    group = typer.main.get_command(app)
    yield from (f"elmwood {flag}" for option in group.params for flag in option.opts)
    for name, command in group.commands.items():
        for option in command.params:
            yield from (f"elmwood {name} {flag}" for flag in option.opts + option.secondary_opts)
            yield f"elmwood {name} {option.opts[0]}: {form_of(option, command)}"
    for choices in (Model, Effort, Method, Mapping, Energy, Task):
        yield from (f"the command's {choices.__name__}: {choice}" for choice in choices)


def test_nothing_released_has_changed_without_an_upgrade_step():
    assert released() - set(public_lines()) == CHANGED.keys()
    changelog = (HERE.parents[1] / "CHANGELOG.md").read_text("utf-8")
    assert [step for step in CHANGED.values() if step not in changelog] == []


def test_nothing_becomes_public_by_accident():
    assert set(public_lines()) - released() == pinned("unreleased_api.txt")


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


if __name__ == "__main__":
    for line in sorted(set(public_lines()) - released()):
        print(line)
