"""The ready-made hooks in `hooks/`. Each is a shell script whose header says when it fits."""

import re
from dataclasses import dataclass
from pathlib import Path

import commission_hooks
from commission.refusal import Code, Refusal, command
from commission.workspace.config.schema import Hook, Hooks

_FOLDER = Path(commission_hooks.__file__).parent


@dataclass(frozen=True)
class Offer:
    """A command that `init` proposes along with a recipe, if the text of one of `files` matches `pattern`."""

    # `verify`, or the name of a service and its port.
    role: str
    command: str
    files: str
    pattern: str

    def fits(self, folder: Path) -> bool:
        return _any_has(folder, self.files, self.pattern)


@dataclass(frozen=True)
class Recipe:
    name: str
    path: Path
    # The hook that `init` proposes the recipe for. It does so if a file in `detect` exists and none in
    # `unless` does, if an env file has a line with a prefix in `env`, or if `origin` is on a host in
    # `remote`.
    hook: str
    detect: list[str]
    unless: list[str]
    env: list[str]
    remote: list[str]
    inputs: list[str]
    incremental: bool
    # The teardown hooks in which the recipe also runs.
    also: list[str]
    offers: list[Offer]
    # Globs, each with a pattern. If such a file matches, the recipe builds the project's own sources.
    builds: list[tuple[str, str]]

    def builds_sources(self, folder: Path) -> bool:
        return any(_any_has(folder, files, pattern) for files, pattern in self.builds)

    def fits(self, folder: Path) -> bool:
        detected, excluded = (
            any((folder / name).exists() for name in names) for names in (self.detect, self.unless)
        )
        return detected and not excluded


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
    text = path.read_text()
    offers = [Offer(*words) for words in re.findall(r"^# offer (\w+): `(.*)` if (\S+) has (.*)$", text, re.M)]
    header = {key: words.split() for key, words in re.findall(r"^# ([a-z]+): (.*)$", text, re.M)}
    lists = {key: header.get(key, []) for key in ("detect", "unless", "env", "remote", "inputs", "also")}
    (hook,) = header.get("hook", ["setup"])
    builds = re.findall(r"^# builds if (\S+) has (.*)$", text, re.M)
    incremental = header.get("incremental") == ["yes"]
    return Recipe(name, path, hook, incremental=incremental, offers=offers, builds=builds, **lists)


def implied(hooks: Hooks, name: str) -> list[Hook]:
    """The `post_up` recipes that also run as the teardown hook `name`, to clean up after themselves."""
    return [hook for hook in reversed(hooks.post_up) if hook.recipe and name in also(hook.recipe)]


def _any_has(folder: Path, files: str, pattern: str) -> bool:
    """Whether a file matches the pattern. `files` is one or more globs, separated by commas."""
    paths = (path for glob in files.split(",") for path in folder.glob(glob) if path.is_file())
    return any(re.search(pattern, path.read_text("utf-8", "replace")) for path in paths)
