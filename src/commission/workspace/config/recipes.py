"""The ready-made hooks in `hooks/`. Each is a shell script whose header says what its result depends on."""

import importlib
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import commission_hooks
from commission.refusal import Code, Refusal, command
from commission.workspace.config.schema import Hook, Hooks

_FOLDER = Path(commission_hooks.__file__).parent


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    # For a `setup` recipe, the module in `commission_hooks.ecosystems` that knows its projects.
    ecosystem: str | None
    inputs: list[str]
    # Files that its tool writes whenever it is used, such as a lock file, whether or not the project commits them.
    writes: list[str]
    incremental: bool
    # If what it installs also works at another path, a script that prints the versions and settings of its tools.
    movable: Path | None
    # The teardown hooks in which the recipe also runs.
    also: list[str]

    def builds_sources(self, folder: Path) -> bool:
        """Whether what the recipe makes in this folder is outdated by a change to the project's own sources."""
        if self.ecosystem is None:
            return False
        module = importlib.import_module(f"commission_hooks.ecosystems.{self.ecosystem}")
        # The tools of some ecosystems only download.
        return hasattr(module, "builds_sources") and bool(module.builds_sources(folder))


def every() -> list[Recipe]:
    return [named(path.stem) for path in sorted(_FOLDER.glob("*.sh"))]


def also(name: str) -> list[str]:
    """Return the teardown hooks in which the named recipe also runs, or [] if there is no such recipe."""
    return named(name).also if (_FOLDER / f"{name}.sh").is_file() else []


def named(name: str) -> Recipe:
    path = _FOLDER / f"{name}.sh"
    if not path.is_file():
        known = ", ".join(recipe.name for recipe in every())
        raise Refusal(
            Code.BAD_CONFIG, f"there is no recipe {name!r}; there are {known}", hint=command("init")
        )
    header: dict[str, list[str]] = defaultdict(list)
    for key, words in re.findall(r"^# ([a-z]+): (.*)$", path.read_text(), re.M):
        header[key] += words.split()
    ecosystem = next(iter(header["ecosystem"]), None)
    return Recipe(
        name,
        path,
        ecosystem,
        header["inputs"],
        header["writes"],
        header["incremental"] == ["yes"],
        _FOLDER / header["movable"][0] if header["movable"] else None,
        header["also"],
    )


def implied(hooks: Hooks, name: str) -> list[Hook]:
    """The `post_up` recipes that also run as the teardown hook `name`, to clean up after themselves."""
    return [hook for hook in reversed(hooks.post_up) if hook.recipe and name in also(hook.recipe)]
