"""What every command does with its flags, beyond what Click does."""

from copy import copy
from typing import Any

from typer import BadParameter
from typer.core import TyperCommand, TyperOption

from elmwood.cli.console import OWN_FLAGS


class StrictCommand(TyperCommand):
    """A command whose flags take one value, unless they are declared repeatable."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        OWN_FLAGS.set({flag for each in self.params for flag in each.opts + each.secondary_opts})
        single = [p for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        parser = self.make_parser(ctx)
        for twin in map(copy, single):  # each takes its flag's place, and gathers every value
            twin.multiple = True
            twin.add_to_parser(parser, ctx)
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(values := list(dict.fromkeys(given.get(str(option.name), ())))) > 1:
                spelled = option.opts + option.secondary_opts if option.is_flag else values
                message = f"it takes one value; got {' and '.join(map(repr, spelled))}."
                raise BadParameter(message, ctx, option)
        return super().parse_args(ctx, args)
