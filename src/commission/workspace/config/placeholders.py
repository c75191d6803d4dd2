"""Placeholders such as `{task}` and `{ports.NAME}`, for branch names and env values but never commands."""

import re
from collections.abc import Collection, Mapping

from commission.workspace.state.records import Workspace

# `${NAME}` is not a placeholder: whatever reads the env file expands it.
_PLACEHOLDER = re.compile(r"(?<!\$)\{([a-z]+(?:\.[\w-]+)?)\}")


def check(where: str, template: str, known: Collection[str]) -> None:
    for name in _PLACEHOLDER.findall(template):
        if name not in known:
            choices = ", ".join(f"{{{each}}}" for each in known)
            raise ValueError(f"{where} uses {{{name}}}, which is none of {choices}")


def values(workspace: Workspace) -> dict[str, str]:
    ports = {f"ports.{name}": str(port) for name, port in workspace.ports.items()}
    return {
        "task": workspace.name,
        "slug": workspace.slug,
        "path": workspace.path,
        "folder": workspace.id,
        **ports,
    }


def fill(template: str, known: Mapping[str, str]) -> str:
    return _PLACEHOLDER.sub(lambda match: known.get(match[1], match[0]), template)
