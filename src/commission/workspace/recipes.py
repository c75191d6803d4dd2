"""The ready-made hooks in `hooks/`. Each is a shell script whose header says when it fits."""

import re
from dataclasses import dataclass
from pathlib import Path

import commission_hooks
from commission.refusal import Code, Refusal, command

_FOLDER = Path(commission_hooks.__file__).parent


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    # `init` proposes it where one of these files stands, and none of `unless`.
    detect: list[str]
    unless: list[str]
    inputs: list[str]
    incremental: bool


def every() -> list[Recipe]:
    return [named(path.stem) for path in sorted(_FOLDER.glob("*.sh"))]


def named(name: str) -> Recipe:
    path = _FOLDER / f"{name}.sh"
    if not path.is_file():
        known = ", ".join(recipe.name for recipe in every())
        raise Refusal(
            Code.BAD_CONFIG, f"there is no recipe {name!r}; there are {known}", hint=command("init")
        )
    header = {key: words.split() for key, words in re.findall(r"^# ([a-z]+): (.*)$", path.read_text(), re.M)}
    lists = (header.get(key, []) for key in ("detect", "unless", "inputs"))
    detect, unless, inputs = lists
    return Recipe(name, path, detect, unless, inputs, incremental=header.get("incremental") == ["yes"])
