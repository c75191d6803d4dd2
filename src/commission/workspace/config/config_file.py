"""Reading `.commission.json` from the main checkout."""

import shlex
from pathlib import Path

from commission.refusal import Code, Refusal
from commission.text import json_input
from commission.workspace.config.schema import Config
from commission.workspace.git.command import Git
from commission.workspace.state.records import CONFIG_FILE, Repository

LIMIT = 1 << 20


def load(repository: Repository) -> Config:
    """Load the config from the main checkout, or from HEAD in a bare repository.

    It is never read from a workspace, so an agent's edit changes nothing until it is merged.
    """
    path = Path(repository.root, CONFIG_FILE)
    raw = _read(repository, path)
    if raw is None:
        return Config.model_construct()
    if len(raw) > LIMIT:
        raise _bad(path, [f"it is larger than {LIMIT:,} bytes"])
    try:
        return Config.model_validate(json_input.load(raw) if raw.strip() else {})
    except ValueError as error:
        raise _bad(path, json_input.problems(error)) from None


def _read(repository: Repository, path: Path) -> bytes | None:
    if repository.bare:
        code, raw, _ = Git().of(repository).attempt("cat-file", "blob", f"HEAD:{CONFIG_FILE}")
        return raw if code == 0 else None
    try:
        with path.open("rb") as file:
            return file.read(LIMIT + 1)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise _bad(path, [str(error.strerror)]) from None


def _bad(path: Path, problems: list[str]) -> Refusal:
    return Refusal(
        Code.BAD_CONFIG,
        f"cannot use {path}: {problems[0]}",
        missing=problems[1:20],
        hint=shlex.join(["cat", "-n", str(path)]),
    )
