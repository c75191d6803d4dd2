"""What a plugin imports. A plugin is a module, named by an entry point in the group `commission`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    from commission.workspace.job import Job

GROUP = "commission"

hookimpl = pluggy.HookimplMarker(GROUP)
_hookspec = pluggy.HookspecMarker(GROUP)


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a step reports. It has no field for a variable's value, so none can reach a log or a record."""

    # A few words for the step's line of progress.
    detail: str = ""
    # True if the step found nothing to do, and needs no line of progress.
    quiet: bool = False
    # Files that the step wrote whose values must be masked, relative to the top of the workspace.
    secret_files: Sequence[str] = ()
    # For a step that runs ahead of time: text that changes whenever the files that the step wrote change.
    fingerprint: str = ""


@dataclass(frozen=True, kw_only=True)
class Provider:
    """One step of the chain that prepares a workspace."""

    name: str
    prepare: Callable[["Job"], Result | None]
    # Called at `down` and after a failure or crash, so `prepare` may have run in part or not at all.
    undo: Callable[["Job"], None] | None = None
    provides: Sequence[str] = ()
    requires: Sequence[str] = ()
    wanted: Callable[["Job"], bool] = lambda job: True
    # Raises a refusal for what is sure to fail, before a task is claimed or anything is built.
    check: Callable[["Job"], None] | None = None
    # True if the step needs no task, and so can run in spares. It runs again at each `up`, to bring its work
    # up to date.
    ahead: bool = False
    # Among steps whose needs are met, the lowest goes first. Env files are at 40 and `post_up` at 90.
    order: int = 50


class Stale(Exception):
    """Raised by a step that cannot bring a spare up to date. The worktree is then built afresh."""


@dataclass(frozen=True, kw_only=True)
class Launch:
    """What an agent is to be started with."""

    prompt: str
    # True if no person is there to answer the agent's questions.
    headless: bool
    # From `agents.NAME.args` in the config.
    args: Sequence[str]
    # What the agent must be allowed besides editing its workspace: command prefixes, and folders to write in.
    commands: Sequence[str]
    folders: Sequence[str]
    # A private folder that lasts as long as the workspace.
    scratch: str


@dataclass(frozen=True)
class Invocation:
    argv: Sequence[str]
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Installation:
    """Where `commission setup` is to put its hooks, and what they run."""

    # The main checkout if the settings are for that project alone, or None if they are the user's.
    project: str | None
    # The shell command for an event: `start`, `worktree-create` or `worktree-remove`.
    hook: Callable[[str], str]
    # The program that serves MCP to this agent on stdio, and its arguments.
    mcp: Sequence[str]
    # A file with what `prime` teaches, for an agent that has no hooks.
    primer: str


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """A coding agent, known by what it puts into the environment of the commands that it runs."""

    name: str
    # Any one of these means that the caller is this agent.
    markers: Sequence[str]
    # The value of the first of these variables that is set tells the agent's sessions apart.
    session: Sequence[str] = ()
    # Variables that the agent sets but that do not identify it. They are cleared with the markers when an
    # agent is launched.
    also_sets: Sequence[str] = ()
    # How the variables start that choose the agent's account or server. No env file sets them for an agent.
    account: Sequence[str] = ()
    # The variable that holds the agent's pid. Without one, the agent is the caller's nearest ancestor that
    # runs `program`.
    pid: str = ""
    program: str = ""
    launch: Callable[[Launch], Invocation] | None = None
    # A regular expression for the agent's last output when it is logged out or at a usage limit.
    outage: str = ""
    # Returns what to merge into the agent's settings, by file. A file is JSON unless it ends in `.toml`.
    settings: Callable[[Installation], Mapping[str, Mapping[str, object]]] | None = None
    # Given a text, returns what the agent's `start` hook must print to add it to the conversation.
    greeting: Callable[[str], str] = str

    def session_in(self, environ: Mapping[str, str]) -> str | None:
        return next((f"{self.name}:{environ[name]}" for name in self.session if environ.get(name)), None)


@dataclass(frozen=True, kw_only=True)
class Multiplexer:
    """A program that keeps terminal windows for people to attach to."""

    name: str
    # Given a window's name and a command, returns the command that opens such a window and the command that
    # attaches to it.
    window: Callable[[str, Sequence[str]], tuple[Sequence[str], Sequence[str]]]


class Hookspecs:
    @_hookspec
    def commission_providers(self) -> Sequence[Provider] | None:
        """Steps to add to the chain."""

    @_hookspec
    def commission_runtimes(self) -> Sequence[Runtime] | None:
        """Coding agents to recognise, launch and set up."""

    @_hookspec
    def commission_multiplexers(self) -> Sequence[Multiplexer] | None:
        """Programs that can give an agent a window."""

    @_hookspec
    def commission_variables(self) -> Mapping[str, str] | None:
        """Public variables for every command in a workspace. A value may hold `{folder}` or `{path}`."""

    @_hookspec
    def commission_disposables(self) -> Sequence[str] | None:
        """Name patterns of caches, which `down` does not keep if git ignores them.

        `*/NAME` means any folder that holds NAME.
        """
