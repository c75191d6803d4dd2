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
    # `init` proposes it as this hook: where one of the files in `detect` stands and none in `unless`, or
    # where an env file has a line that starts as in `env`, or `origin` is on a host in `remote`.
    hook: str
    detect: list[str]
    unless: list[str]
    env: list[str]
    remote: list[str]
    inputs: list[str]
    incremental: bool
    # The teardown hooks as which it runs too.
    also: list[str]


def every() -> list[Recipe]:
    return [named(path.stem) for path in sorted(_FOLDER.glob("*.sh"))]


def also(name: str) -> list[str]:
    return named(name).also if (_FOLDER / f"{name}.sh").is_file() else []


def named(name: str) -> Recipe:
    path = _FOLDER / f"{name}.sh"
    if not path.is_file():
        known = ", ".join(recipe.name for recipe in every())
        raise Refusal(
            Code.BAD_CONFIG, f"there is no recipe {name!r}; there are {known}", hint=command("init")
        )
    header = {key: words.split() for key, words in re.findall(r"^# ([a-z]+): (.*)$", path.read_text(), re.M)}
    lists = {key: header.get(key, []) for key in ("detect", "unless", "env", "remote", "inputs", "also")}
    (hook,) = header.get("hook", ["setup"])
    return Recipe(name, path, hook, incremental=header.get("incremental") == ["yes"], **lists)
