"""What a provider works with: one workspace, and safe ways to act on it."""

import json
import os
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from commission.home import Home
from commission.host import system
from commission.refusal import Code, Refusal, command, task_command
from commission.text import durations
from commission.workspace import runner
from commission.workspace.config import env_plan, environment, placeholders, virtualenvs
from commission.workspace.config.environment import Visibility
from commission.workspace.config.exports import Exports, Reader
from commission.workspace.config.schema import EnvFile, WorkspaceConfig
from commission.workspace.config.secret_sources import SecretSources
from commission.workspace.git.command import Git, without_location
from commission.workspace.output import escape_codes
from commission.workspace.output.logfile import Log
from commission.workspace.output.masking import MaskedStream, Masker
from commission.workspace.output.reporter import Reporter
from commission.workspace.output.secret_watch import Masks, SecretWatch
from commission.workspace.state import files, ports
from commission.workspace.state.records import OWNER_VARIABLE, Process, Workspace
from commission.workspace.state.state_file import State

# In the admin folder: what a `post_up` hook exports.
EXPORT_FILE = "commission.export"
_LAST_LINES = 20
_LAST_BYTES = 4096


class HookFailed(Refusal):
    def __init__(self, hook: str, message: str, *, hint: str) -> None:
        super().__init__(Code.HOOK_FAILED, f"{hook} hook {message}", hint=hint)
        self.hook = hook


@dataclass
class Job:
    workspace: Workspace
    config: WorkspaceConfig
    state: State
    environ: Mapping[str, str]
    reporter: Reporter
    # The variables that plugins set for every command, with their placeholders not yet filled.
    variable_templates: Mapping[str, str] = field(default_factory=dict)
    pinned_ports: Mapping[str, int] = field(default_factory=dict)
    # Called several times a second while a command runs.
    on_tick: runner.OnTick | None = None
    # The task in whose log the output of hooks goes, if not the workspace's own.
    logs_for: str = ""
    # `provision.chain` updates these two fields as it runs the steps.
    visibility: Visibility = Visibility.WHOLE
    fingerprints: dict[str, str] = field(default_factory=dict)

    @property
    def home(self) -> Home:
        return self.state.home

    @property
    def logged_task(self) -> str:
        """The task in whose log the output of hooks and services goes. Empty in a spare."""
        return self.logs_for or self.workspace.task

    @property
    def plugin_variables(self) -> dict[str, str]:
        return environment.plugin_variables(self.variable_templates, self.workspace)

    def options(self, provider: str) -> Mapping[str, Any]:
        """What the config has under `workspace.providers` for this provider."""
        return self.config.providers.get(provider) or {}

    def update(self, **changes: Any) -> None:
        """Write to the workspace's record, if that changes it."""
        if any(getattr(self.workspace, name) != value for name, value in changes.items()):
            self.workspace = self.state.update(self.workspace.id, **changes)

    def reserve_ports(self, names: Sequence[str]) -> dict[str, int]:
        """Ports for these names, which are the workspace's until `down`."""
        with self.state.edit() as records:
            current = records[self.workspace.id]
            pinned = {name: port for name, port in self.pinned_ports.items() if name not in current.ports}
            fresh = [name for name in names if name not in current.ports]
            chosen = current.ports | ports.choose(current, fresh, pinned, records.values())
            self.workspace = records[current.id] = replace(current, ports=chosen)
        return {name: chosen[name] for name in names}

    def recall(self, name: str) -> Any:
        """What was last given to `remember` in this worktree, or None."""
        try:
            return json.loads(self.memo(name).read_bytes())
        except (FileNotFoundError, ValueError):
            return None

    def remember(self, name: str, value: object) -> None:
        files.publish(self.memo(name), json.dumps(value).encode())

    @cached_property
    def git(self) -> Git:
        """A `Git` that runs in the workspace."""
        return self._git.at(self.workspace.path)

    @property
    def git_with_hooks(self) -> Git:
        """A `Git` that runs in the workspace with the repository's hooks, under the deadline that hooks have."""
        active = virtualenvs.activate(self.git.environ, self.home, self.workspace, ["."])
        return replace(self.git, environ=active, hooks=True, timeout=self.config.timeout)

    @cached_property
    def main_git(self) -> Git:
        """A `Git` that runs in the main checkout."""
        return self._git.of(self.workspace.repository)

    def variables(
        self,
        *,
        reader: Reader = Reader.ANY,
        run: str | None = None,
        cwd: str | Path | None = None,
        script: str = "",
    ) -> dict[str, str]:
        """The environment for a command of this workspace. `script` is the shell code that it runs, if known."""
        workspace = self.workspace
        is_inside = cwd is None or workspace.contains(str(cwd))
        top = workspace.path if is_inside else workspace.repository.root
        folder = Path(os.path.relpath(cwd or top, top))
        inherited = self._inherited
        if is_inside:
            is_at_top = not folder.parts and self.visibility is Visibility.WHOLE
            installed_in = [hook.cwd for hook in self.config.hooks.setup] if is_at_top else []
            nearest_first = [*map(str, (folder, *folder.parents)), *installed_in]
            inherited = virtualenvs.activate(inherited, self.home, workspace, nearest_first)
        is_written = self.visibility is Visibility.WHOLE
        exports = Exports(self.config.env, workspace, self._git, self.plugin_variables, inherited, is_written)
        chosen = exports.variables(reader, str(folder), script, is_inside=is_inside)
        loaded = without_location({name: value for name, value in chosen.items() if value is not None})
        inherited = {name: value for name, value in inherited.items() if chosen.get(name, value) is not None}
        ours = environment.own_variables(self.home, workspace, self.visibility) | {
            OWNER_VARIABLE: f"{workspace.id}/{run or workspace.busy or os.urandom(4).hex()}",
        }
        if loaded:
            ours[environment.LOADED_VARIABLE] = " ".join(loaded)
        return inherited | self.plugin_variables | loaded | ours

    def _secret_sources(self, planned: list[EnvFile]) -> SecretSources:
        workspace, repository = self.workspace, self.workspace.repository
        names = {*(file.path for file in planned), *workspace.env_files, *workspace.secret_files}
        return SecretSources(
            folders=[repository.root, workspace.path],
            names=[*sorted(names), f"{workspace.admin}/{EXPORT_FILE}"],
            public=self.config.env.public,
            harmless=[*placeholders.values(workspace).values(), workspace.branch],
            generated=[name for name, template in self.config.env.settings() if "{" in template],
            git_dir=repository.git_dir,
            base=workspace.base,
            memory=f"{self.home.private('run', 'tracked')}/{files.name_for(workspace.project)}",
        )

    def secrets(self) -> tuple[Masks, SecretWatch, SecretSources]:
        """What is to be masked now, a watch for what the env files gain later, and where those files are."""
        planned = env_plan.files(self.config.env, self.workspace)
        sources = self._secret_sources(planned)
        to_set = [
            pair
            for file in planned
            if file.set
            for pair in env_plan.values(planned, file, self.workspace, {}).items()
        ]
        watch = SecretWatch(
            sources.folders, sources.names, lambda paths: sources.masks(paths, to_set, self.environ)
        )
        return watch.news() or {}, watch, sources

    def masker(self) -> Masker:
        masks, watch, _ = self.secrets()
        return Masker(masks, watch)

    def mask(self, text: str) -> str:
        return self.masker().mask_text(text)

    def quote(self, output: bytes) -> str:
        """The last lines of a program's output, masked, for the end of a refusal."""
        return quoted_tail(self.masker().mask(output))

    def log(self) -> Log:
        return Log(log_path(self.home, self.logged_task or self.workspace.id))

    def run(
        self,
        name: str,
        argv: Sequence[str],
        *,
        label: str = "",
        cwd: Path | None = None,
        timeout: float | None = None,
        variables: Mapping[str, str] | None = None,
        reader: Reader = Reader.HOOK,
        script: str = "",
    ) -> str:
        """Run a command as a hook: timed, masked, streamed and logged.

        Return the end of its output, or raise `HookFailed` if it fails.
        """
        masker = self.masker()
        label = masker.mask_text(label or " ".join(argv))
        folder = str(cwd or self.workspace.path)
        tail: deque[bytes] = deque(maxlen=_LAST_BYTES)

        def keep_tail(data: bytes) -> None:
            if len(data) >= _LAST_BYTES:
                tail.clear()
            tail.append(data[-_LAST_BYTES:])

        with self.reporter.step(name, label), closing(self.log()) as log:
            log.remark(f"{name}: {label}")
            stream = MaskedStream(masker, log.write, self.reporter.output, keep_tail)
            result = runner.run(
                argv,
                cwd=folder,
                environ={
                    **self.variables(reader=reader, cwd=folder, script=script),
                    **(variables or {}),
                    "PWD": folder,
                },
                out=stream.write,
                timeout=timeout or self.config.timeout,
                on_tick=self.beat,
                follow_orphans=True,
            )
            stream.close()
            ending = f"{system.describe_exit(result.code)} after {durations.spell(result.seconds)}"
            log.remark(f"{name} {ending}")
            self.keep_track_of(result.strays)
            if result.code != 0:
                task = self.logged_task
                raise HookFailed(
                    name,
                    f"`{label}` {ending}{quoted_tail(b''.join(tail))}",
                    hint=task_command("workspace logs", task) if task else command("workspace warm"),
                )
        return b"".join(tail)[-_LAST_BYTES:].decode(errors="replace")

    def keep_track_of(self, strays: Sequence[Process]) -> None:
        """Have `down` stop these processes, even if they hide from it."""
        if strays:
            with self.state.edit() as records:
                if current := records.get(self.workspace.id):
                    living = tuple(each for each in {*current.strays, *strays} if each.alive)
                    self.workspace = records[current.id] = replace(current, strays=living)

    @cached_property
    def _inherited(self) -> dict[str, str]:
        return environment.inherited(self.environ)

    @cached_property
    def _git(self) -> Git:
        git = Git("/", self._inherited, self.mask, self.beat).setting(
            **{OWNER_VARIABLE: f"{self.workspace.id}/git"}
        )
        return git.setting(GIT_LFS_SKIP_SMUDGE="1") if self.config.lfs == "pointers" else git

    def memo(self, name: str) -> Path:
        return Path(self.workspace.admin, f"commission-{name}.json")

    def beat(self) -> None:
        """Show progress and renew the lease. Call this regularly during a long wait."""
        self.reporter.tick()
        if self.on_tick:
            self.on_tick()


def log_path(home: Home, name: str, service: str | None = None) -> str:
    # `name_for` escapes `+`, so a service's log cannot have the name of another task's log.
    return (
        f"{home.private('logs', 'workspaces')}/{files.name_for(name)}{f'+{service}' if service else ''}.log"
    )


def quoted_tail(output: bytes) -> str:
    """The last lines of masked output, for the end of a refusal."""
    lines = escape_codes.shown(output[-_LAST_BYTES:]).decode(errors="replace").splitlines()[-_LAST_LINES:]
    return "".join(f"\n  | {line}" for line in lines)
