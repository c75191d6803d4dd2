"""How an agent is launched: its program, its prompt, and the commands that it is allowed to run."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import bundles
from commission.refusal import Code, Refusal, command
from commission.text.wording import storable
from commission.workspace import plugins, runner
from commission.workspace.contract import Invocation, Launch
from commission.workspace.job import Job
from commission.workspace.state import files

PLACEHOLDER = "{prompt}"

_GIT = ("status", "diff", "log", "show", "add", "rm", "mv", "restore", "commit", "rebase", "merge")
# The commands that an agent is allowed. `workspace exec` and `run` are left out, since they run anything.
_COMMISSION = (
    *("prime", "bundle", "show", "why", "list", "ready", "search", "log", "note", "check", "evidence", "ask"),
    *("add", "edit", "link", "review", "done", "release", "workspace diff", "workspace conflicts"),
)
# Linux allows at most 128 KiB in one argument.
_LONGEST_PROMPT = 100_000

_OPENING = """\
You have one task, below. The current folder is a git worktree that is yours alone, on a branch for this task. \
Work only here, and commit what you do. Do not push or switch branches. \
Do not use `git stash`: all worktrees share one stash, so you could take another agent's changes. Commit instead.
`commission note "text"` records progress, `commission check N` ticks a criterion once it is true, and \
`commission add "title"` files other work that you find. `commission prime` explains more."""
_UNATTENDED = """\
Nobody can answer you during this run. If only a person can decide something, run `commission ask "question"` \
and exit."""
_MERGING = "A merge is under way here and has conflicts. First resolve them, and commit the merge."
_FLEET_FINISHES = (
    "commit your work and exit. It is checked and merged for you, so do not run `commission done`"
)


@dataclass(frozen=True)
class Program:
    """What to run in a workspace: either an agent, by name, or any command."""

    agent: str | None = None
    argv: Sequence[str] = ()

    @property
    def name(self) -> str:
        """The name under which the log has what it does."""
        return self.agent or storable(os.path.basename(self.argv[0]))[:100] or "agent"

    def require(self) -> None:
        """Refuse a program that is sure not to start. Call this before a task is claimed for it."""
        if bool(self.agent) == bool(self.argv):
            message = "name an agent with --agent, or give a command after --, but not both"
            raise Refusal(Code.USAGE, message, hint=command("workspace run", "--help"))
        name = self.argv[0] if self.agent is None else plugins.installed().runtime(self.agent).program
        if "/" not in name and name != "commission" and not shutil.which(name):
            raise runner.cannot_start(name or f"{self.agent}", "there is no such program")


def invocation(
    session: Session, job: Job, program: Program, *, headless: bool, fleet: bool = False, is_new: bool = False
) -> Invocation:
    """Return the command line and variables that start the program. If it needs a prompt, write that too."""
    workspace = job.workspace
    if program.agent is None and not fleet and PLACEHOLDER not in program.argv:
        return Invocation(program.argv)
    text = _prompt(session, job, headless=headless, fleet=fleet, is_new=is_new)
    path = Path(workspace.admin, "commission-prompt.md")
    files.publish(path, text.encode())
    variables = {"COMMISSION_PROMPT": str(path)}
    if len(raw := text.encode()) > _LONGEST_PROMPT:
        text = (
            raw[:_LONGEST_PROMPT].decode(errors="ignore")
            + "\n\n(Cut short. `commission bundle` has the rest.)"
        )
    if program.agent is None:
        return Invocation([text if word == PLACEHOLDER else word for word in program.argv], variables)
    launch = plugins.installed().runtime(program.agent).launch
    if launch is None:
        raise runner.cannot_start(program.agent, "its plugin does not say how to launch it")
    configured = session.configs.of(workspace.repository).agents.get(program.agent)
    git_dir = workspace.repository.git_dir
    # The agent may write to these. Git's config and hooks are left out, since through them it could run
    # commands outside its sandbox.
    folders = [workspace.admin, *(f"{git_dir}/{name}" for name in ("objects", "refs", "logs", "reftable"))]
    made = launch(
        Launch(
            prompt=text,
            headless=headless,
            args=configured.args if configured else (),
            commands=_allowed(job),
            folders=[*filter(os.path.isdir, folders), os.path.dirname(session.home.db)],
            scratch=workspace.admin,
        )
    )
    return Invocation(made.argv, {**variables, **made.variables})


def _prompt(session: Session, job: Job, *, headless: bool, fleet: bool, is_new: bool) -> str:
    last_step = _FLEET_FINISHES if fleet else ""
    checks = ", ".join(f"`{hook.label}`" for hook in job.config.hooks.verify)
    protected = ", ".join(f"`{glob}`" for glob in job.config.protect)
    parts = [
        _OPENING,
        checks and f"Your work has to pass these checks: {checks}.",
        protected and f"A change to these needs a person's approval, so avoid it if you can: {protected}.",
        job.workspace.is_merging and _MERGING,
        headless and _UNATTENDED,
        bundles.bundle(session, job.workspace.task, last_step=last_step, untouched=is_new).text,
    ]
    # Mask secrets: the prompt appears in the agent's arguments, and is sent to a model.
    return job.mask("\n\n".join(part for part in parts if isinstance(part, str) and part))


def _allowed(job: Job) -> list[str]:
    """Return the commands that the agent may run without asking: some of git's and ours, and the verify hooks.

    A compound hook is split up, since agents judge each part by itself. A part with special characters is
    left out, since agents' permission rules have no way to quote them.
    """
    parts = (
        part.strip()
        for hook in job.config.hooks.verify
        for part in re.split(r"&&|\|\|?|[;\n]", hook.run or "")
    )
    checks = [part for part in parts if part and not re.search(r"[(),`]|^\*", part)]
    ours = [*(f"git {verb}" for verb in _GIT), *(f"commission {verb}" for verb in _COMMISSION)]
    return list(dict.fromkeys([*ours, *checks]))
