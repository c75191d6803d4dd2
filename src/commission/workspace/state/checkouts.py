"""The record of a checkout, from which its tree can later be put back as it was."""

import marshal
from dataclasses import dataclass
from pathlib import Path

from commission.workspace.state import files
from commission.workspace.state.inventory import Inventory


@dataclass
class Checkout:
    """A worktree as it was when git had checked it out, and nothing else had run in it."""

    commit: str
    settings: object
    # The index, and its shared part if it is split, by their names.
    index: dict[str, bytes]
    inventory: Inventory

    @staticmethod
    def read(path: Path) -> "Checkout | None":
        try:
            return Checkout(*marshal.loads(path.read_bytes()))
        except (OSError, EOFError, ValueError, TypeError):
            return None

    def write(self, path: Path) -> None:
        files.publish(path, marshal.dumps(tuple(vars(self).values())))
