"""What is found out about one project in a checkout."""

from dataclasses import dataclass, field

from commission_hooks.ecosystems.checkout import Folder


@dataclass(frozen=True)
class Check:
    """A command for `verify`."""

    run: str
    folder: Folder
    # For a step that the tests need first: the word by which it is recognised in a command of the user's.
    prepares: str = ""


@dataclass(frozen=True)
class Server:
    """A command that serves on `$PORT`."""

    run: str
    folder: Folder
    # Whether it serves pages rather than an API. The first that does is named `web`.
    pages: bool = True


@dataclass(frozen=True)
class Project:
    """A folder that one run of a recipe installs, with all its members if it is a monorepo."""

    folder: Folder
    recipe: str
    # The program that the recipe needs.
    program: str
    # The files in the folder that the recipe was chosen for.
    files: tuple[str, ...]
    checks: list[Check] = field(default_factory=list)
    servers: list[Server] = field(default_factory=list)
    # Why some tests are not among the checks, as whole sentences.
    remarks: list[str] = field(default_factory=list)
