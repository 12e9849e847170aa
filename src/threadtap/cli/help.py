"""How `--help` is laid out: commands by job, arguments as the usage line spells them, and an example."""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

from threadtap.cli.commands import COMMANDS_BY_JOB

# Typer's contexts and formatters come from click in some releases, and from a private copy of it in others.
TyperContext = Any
Formatter = Any
WHOLE_SENTENCE = 200


class GroupHelp(TyperGroup):
    def format_commands(self, ctx: TyperContext, formatter: Formatter) -> None:
        width = max(map(len, self.commands))
        for job, commands in COMMANDS_BY_JOB.items():
            names = [command.name for command in commands]
            rows = [(name.ljust(width), self.commands[name].get_short_help_str(WHOLE_SENTENCE)) for name in names]
            with formatter.section(job):
                formatter.write_dl(rows)


class CommandHelp(TyperCommand):
    def collect_usage_pieces(self, ctx: TyperContext) -> list[str]:
        """Without the braces that Typer puts around a required argument."""
        return [re.sub("[{}]", "", piece) for piece in super().collect_usage_pieces(ctx)]

    def format_options(self, ctx: TyperContext, formatter: Formatter) -> None:
        """Typer would follow each argument's name with its Python type."""
        arguments, options = [], []
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record and parameter.param_type_name == "argument":
                dots = "" if parameter.nargs == 1 else "..."
                arguments.append((f"{parameter.metavar}{dots}", record[1]))
            elif record:
                options.append(record)
        for heading, rows in (("Arguments", arguments), ("Options", options)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: TyperContext, formatter: Formatter) -> None:
        """The epilog is the example, which is never wrapped, so that it can be copied."""
        with formatter.section("Example"):
            formatter.write(f"  {self.epilog}\n")
