"""The shape of `.commission.json`."""

import difflib
import json
import posixpath
import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    model_validator,
)

from commission.refusal import Refusal
from commission.text import durations, name_patterns
from commission.workspace.config import placeholders

MOST_SPARES, MOST_PORTS = 64, 100


def _inside_repository(path: str) -> str:
    clean = posixpath.normpath(path)
    parts = clean.lower().split("/")
    if not path or posixpath.isabs(clean) or ".." in parts or ".git" in parts:
        raise ValueError("must be a path inside the working tree, from its top")
    return clean


def _protected_glob(glob: str) -> str:
    if not glob.strip("/") or glob.startswith("!") or ".." in glob.split("/"):
        raise ValueError("must be a glob for paths inside the working tree, and cannot start with !")
    return glob


def _seconds(value: object) -> object:
    try:
        return durations.parse(value) if isinstance(value, str) else value
    except Refusal as refusal:
        raise ValueError(refusal.message) from None


def _short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


def _number_as_text(value: object) -> object:
    return json.dumps(value) if isinstance(value, int) else value


Text = Annotated[str, Field(pattern=r"^[^\x00]*$")]
TreePath = Annotated[Text, AfterValidator(_inside_repository)]
Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0, allow_inf_nan=False)]
Name = Annotated[str, Field(pattern=f"^{name_patterns.NAME}$")]
Variables = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")],
    Annotated[Text, BeforeValidator(_number_as_text)],
]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _no_unknown_keys(cls, value: Any) -> Any:
        for key in value if isinstance(value, dict) else ():
            if key not in cls.model_fields:
                (nearest,) = difflib.get_close_matches(key[:100].lower(), cls.model_fields, n=1, cutoff=0)
                raise ValueError(f"unknown key {key[:100]!r}; the nearest valid one is {nearest!r}")
        return value


class Hook(_Section):
    run: Text | None = None
    recipe: Name | None = None
    cwd: TreePath = "."
    timeout: Seconds | None = None
    inputs: list[TreePath] | None = None
    incremental: bool | None = None

    @model_validator(mode="after")
    def _one_command(self) -> Self:
        if (self.run is None) == (self.recipe is None):
            raise ValueError("a hook needs either 'run' or 'recipe'")
        return self

    @property
    def label(self) -> str:
        where = "" if self.cwd == "." else f" (in {self.cwd})"
        return (f"recipe {self.recipe}" if self.run is None else self.run) + where


HookList = Annotated[
    list[Annotated[Hook, _short_for("run")]],
    BeforeValidator(lambda value: [value] if isinstance(value, str | dict) else value),
]


class Hooks(_Section):
    pre_up: HookList = []
    setup: HookList = []
    post_up: HookList = []
    verify: HookList = []
    submit: HookList = []
    pre_down: HookList = []
    post_down: HookList = []

    def named(self, name: str) -> list[Hook]:
        hooks: list[Hook] = getattr(self, name)
        return hooks


class EnvFile(_Section):
    path: TreePath
    set: Variables = {}


class Env(_Section):
    # Paths, or objects with `path` and `set`. By default, the untracked `.env` and its kin at the top.
    files: list[Annotated[EnvFile, _short_for("path")]] | None = None
    # For the first file. A value may hold `{task}`, `{slug}`, `{path}`, `{folder}` and `{ports.NAME}`.
    set: Variables = {}
    # Variables whose values are no secret.
    public: list[str] = []

    def settings(self) -> Iterator[tuple[str, str]]:
        for values in (self.set, *(file.set for file in self.files or ())):
            yield from values.items()


class Service(_Section):
    run: Text
    cwd: TreePath = "."
    port: Name | None = None
    autostart: bool = False
    # How long to wait for its port.
    timeout: Seconds = 60.0


class AgentConfig(_Section):
    args: list[Text] = []


class Queue(_Section):
    # The most tasks that are verified together. 1 verifies each alone.
    batch: Annotated[int, Field(ge=1, le=200)] = 16
    # How often a failed check is repeated before a task is blamed.
    retries: Annotated[int, Field(ge=0, le=10)] = 0


class WorkspaceConfig(_Section):
    # Where workspaces start. By default, the default branch.
    base: Text | None = None
    # The folder for workspaces, from the main checkout. By default, beside the store.
    root: Text | None = None
    # How many spares to keep at least. Workspaces that go down add to them for a while. With 0 there are none.
    pool: Annotated[int, Field(ge=0, le=MOST_SPARES)] = 1
    # The names of each workspace's ports.
    ports: Annotated[list[Name], Field(max_length=MOST_PORTS)] = ["web"]
    # A task's branch. It may hold `{task}` and `{slug}`.
    branch: Text = "task/{task}"
    # Or `"squash"`, or `"merge"`.
    land: Literal["rebase", "squash", "merge"] = "rebase"
    queue: Queue = Field(default_factory=Queue.model_construct)
    # Globs, as in `.gitignore`, that only a person's approval lets an agent change.
    protect: Annotated[list[Annotated[Text, AfterValidator(_protected_glob)]], Field(max_length=500)] = []
    env: Env = Field(default_factory=Env.model_construct)
    # By name, such as `setup`, a list of commands.
    hooks: Hooks = Field(default_factory=Hooks.model_construct)
    # By name, a command that keeps running.
    services: dict[Name, Annotated[Service, _short_for("run")]] = {}
    # The deadline of a hook that sets none, and of git's own hooks, in seconds.
    timeout: Seconds = 600.0
    # How many megabytes of `build`, `dist` and `target` folders `down` keeps, over all tasks.
    kept_output_mb: Annotated[int, Field(ge=0, le=10**9)] = 2000
    # The folders to check out. By default, as in the main checkout.
    sparse: list[TreePath] | None = None
    # Or `"pointers"`.
    lfs: Literal["content", "pointers"] = "content"
    # By name: a provider's options, or `false` to switch it off.
    providers: dict[str, Literal[False] | dict[str, JsonValue]] = {}

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        if len({port_variable(name) for name in self.ports}) < len(self.ports):
            raise ValueError("two of 'ports' have the same name")
        for name, service in self.services.items():
            if service.port and service.port not in self.ports:
                raise ValueError(f"the service {name} uses the port {service.port!r}, which 'ports' lacks")
        placeholders.check("branch", self.branch, ["task", "slug"])
        known = ["task", "slug", "path", "folder", *(f"ports.{name}" for name in self.ports)]
        for name, template in self.env.settings():
            placeholders.check(name, template, known)
        return self


class Config(_Section):
    # The project's name when it is registered. By default, the folder's.
    project: Annotated[Text, Field(min_length=1, max_length=200)] | None = None
    # What its ids start with, from when it is registered. By default, its name.
    prefix: Annotated[str, Field(pattern=f"^{name_patterns.PREFIX}$")] | None = None
    # Names, each `"human"` or `"agent"`.
    actors: dict[str, Literal["human", "agent"]] = {}
    # The files whose change a claim should notice. By default, `AGENTS.md` and its kin.
    guidance: Annotated[list[TreePath], Field(max_length=100)] | None = None
    # By name: `args`, which are added when that agent is launched.
    agents: dict[Name, AgentConfig] = {}
    workspace: WorkspaceConfig = Field(default_factory=WorkspaceConfig.model_construct)


def port_variable(name: str) -> str:
    return "COMMISSION_PORT_" + re.sub("-", "_", name).upper()
