"""Building typer's tree of commands, with a --help that says how each is called."""

from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup


class _NoFlagMetavar:
    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for each in parameters:
            # An empty metavar stops the help from showing `<bool>` beside each flag, as if it took a value.
            if getattr(each, "is_flag", False):
                each.metavar = ""
        return parameters


class _Command(_NoFlagMetavar, TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Build the usage line from the arguments' names as they are, with no brackets added.

        The names carry their own brackets, since an optional id may come before a required text.
        """
        arguments = (each.display_name_raw for each in self.params if isinstance(each, TyperArgument))
        return [self.options_metavar or "", *arguments]


class _Group(_NoFlagMetavar, TyperGroup):
    pass


def built(root: typer.Typer) -> Any:
    """Turn a typer app into a runnable command, with this module's help format on every group and command."""
    groups = [root]
    for group in groups:
        group.info.cls = _Group
        groups += [each.typer_instance for each in group.registered_groups if each.typer_instance]
        for command in group.registered_commands:
            command.cls = _Command
    return typer.main.get_command(root)
