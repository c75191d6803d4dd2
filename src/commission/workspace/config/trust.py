"""A config's commands run only once a person has seen them."""

import hashlib
import re
import shlex
from collections.abc import Collection
from pathlib import Path

from commission.home import Home
from commission.refusal import Code, Refusal, command
from commission.workspace.config import recipes
from commission.workspace.config.schema import Config, Hooks
from commission.workspace.state import files
from commission.workspace.state.records import CONFIG_FILE, Repository

# Set in an env file, these make an innocent command load other code.
LOADS_CODE = re.compile(
    r"PATH|ENV|BASH_ENV|SHELL|(LD|DYLD|GIT)_\w+|PYTHON(PATH|HOME|STARTUP)|NODE_(OPTIONS|PATH)|RUBYOPT|PERL5(OPT|LIB)"
)


def commands(config: Config, only: Collection[str] | None = None) -> list[str]:
    """Return a line for each thing in the config that needs trust, as it is shown to a person.

    With `only`, list just the hooks of those names, and the env settings that could make them load other
    code.
    """
    workspace = config.workspace
    names = [name for name in Hooks.model_fields if only is None or name in only]
    lines = [f"{name}: {hook.label}" for name in names for hook in workspace.hooks.named(name)]
    if only is not None:
        implied = (hook for name in only for hook in recipes.implied(workspace.hooks, name))
        lines += [f"post_up: {hook.label}" for hook in implied]
    else:
        for name, service in workspace.services.items():
            lines.append(
                f"service {name}: {service.run}" + ("" if service.cwd == "." else f" (in {service.cwd})")
            )
        lines += [
            f"agent {name}: {shlex.join(agent.args)}" for name, agent in config.agents.items() if agent.args
        ]
    if lines or only is None:
        lines += [
            f"env: {name}={value}" for name, value in workspace.env.settings() if LOADS_CODE.fullmatch(name)
        ]
    return lines


def untrusted(home: Home, repository: Repository, wanted: list[str]) -> list[str]:
    if not wanted:
        return []
    path = _record(home, repository)
    trusted = set(path.read_text().split()) if path.exists() else set()
    return [line for line in wanted if _digest(line) not in trusted]


def require(home: Home, repository: Repository, wanted: list[str]) -> None:
    if missing := untrusted(home, repository, wanted):
        raise Refusal(
            Code.UNTRUSTED,
            f"{Path(repository.root, CONFIG_FILE)} runs commands that no person has trusted yet",
            missing=missing,
            hint=command("trust"),
        )


def grant(home: Home, repository: Repository, lines: list[str]) -> None:
    files.publish(_record(home, repository), "".join(f"{_digest(line)}\n" for line in lines).encode())


def move(home: Home, old: Repository, new: Repository) -> None:
    if _record(home, old).exists():
        _record(home, old).replace(_record(home, new))


def _record(home: Home, repository: Repository) -> Path:
    return Path(home.private("trust"), _digest(repository.git_dir)[:32])


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()
