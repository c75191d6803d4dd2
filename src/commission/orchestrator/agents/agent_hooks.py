"""`setup`: our hooks in an agent's settings, and what those hooks do."""

import json
import os
import shlex
import shutil
import sysconfig
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from commission.core.interface import PRIMER
from commission.core.model.records import Actor
from commission.host.locks import Lock
from commission.orchestrator.agents import run
from commission.orchestrator.context import identity, relocation
from commission.orchestrator.context.session import Session, open_session
from commission.orchestrator.inspect import bundles, workspace_views
from commission.orchestrator.lifecycle import down
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, command
from commission.text import json_input
from commission.workspace import plugins
from commission.workspace.config import agent_settings
from commission.workspace.contract import Installation, Runtime
from commission.workspace.state import files

# The most characters that an agent takes into its conversation from a hook.
_LONGEST_GREETING = 9_000


@dataclass(frozen=True)
class SetUp:
    agent: str
    files: list[str]
    changed: bool


def set_up(session: Session, agent: str, *, project: bool = False, remove: bool = False) -> SetUp:
    """Merge our hooks and MCP server into an agent's user or project settings. With `remove`, take them out."""
    runtime = plugins.installed().runtime(agent)
    if runtime.settings is None:
        raise Refusal(Code.NOT_FOUND, f"{agent} has nothing to set up", hint=command("setup", "--help"))
    primer = Path(session.home.private(), "primer.md")
    # A project's settings go to other machines, where this installation's path means nothing.
    ours = (
        "commission"
        if project or shutil.which("commission")
        else f"{sysconfig.get_path('scripts')}/commission"
    )
    where = Installation(
        project=session.repository().root if project else None,
        hook=lambda event: shlex.join([ours, "hook", agent, event]),
        mcp=[ours, "mcp", "--agent", agent],
        primer=str(primer),
    )
    wanted = runtime.settings(where)
    with Lock(f"{session.home.private('run')}/setups.lock"):
        added = _added(session)
        # Read every settings file before writing any, so that a refusal changes nothing.
        plans = [
            agent_settings.plan(path, added.get(path), content, remove=remove)
            for path, content in wanted.items()
        ]
        added |= {plan.path: plan.added for plan in plans if not remove}
        _remember(session, added)
        changed = [agent_settings.carry_out(plan) for plan in plans]
        if remove:
            _remember(session, {path: each for path, each in added.items() if path not in wanted})
        else:
            files.publish(primer, PRIMER.encode())
    return SetUp(agent, list(wanted), any(changed))


def installed(session: Session) -> list[str]:
    """Return the paths of the agents' settings files that `setup` has added to."""
    return list(_added(session))


def remove_all(session: Session) -> None:
    for plan in [
        agent_settings.plan(path, added, {}, remove=True) for path, added in _added(session).items()
    ]:
        agent_settings.carry_out(plan)
    _remember(session, {})


def on_event(session: Session, agent: str, event: str, raw: bytes) -> str:
    """Handle an event from an agent's hook, whose input is `raw`. Return what the hook should print."""
    runtime = plugins.installed().runtime(agent)
    try:
        given = dict(json_input.load(raw)) if raw.strip() else {}
    except (ValueError, TypeError) as error:
        raise _bad_call(f"its input is not a JSON object: {error}") from None
    folder = given.get("worktree_path" if event == "worktree-remove" else "cwd")
    own_folder = os.path.realpath(folder) if isinstance(folder, str) and os.path.isabs(folder) else None
    with closing(open_session(session.home, folder=own_folder, reporter=session.reporter)) as there:
        relocation.follow(there)
        return _handle(there, runtime, event, given)


def _handle(session: Session, runtime: Runtime, event: str, given: dict[str, Any]) -> str:
    agent = runtime.name
    if not plugins.installed().runtime_in(os.environ):
        # A hook does not get the variables that mark its agent, and must not be taken for the person.
        session.act_as(Actor(agent, session=identity.session_by_process(agent, runtime.program)))
    match event:
        case "start":
            text = _greeting(session)
            return text and runtime.greeting(text)
        case "worktree-create" if isinstance(name := given.get("name"), str):
            return run.up_for_caller(session, _request(session, name), runtime).path
        case "worktree-remove":
            # This hook cannot refuse the removal, so it forces `down`, which keeps unsaved work.
            if session.here.task and isinstance(given.get("worktree_path"), str):
                down.down(session, session.here.task, force=True)
            return ""
    raise _bad_call(f"there is no event {event!r} with that input")


def _greeting(session: Session) -> str:
    """Return the text that an agent gets when it starts. It is empty where commission is not in use."""
    if not os.path.exists(session.home.db) or not session.tasks.registered_project():
        return ""
    text, task = session.tasks.prime(), session.here.task
    # An agent that we launched has its task in its prompt.
    if task and "COMMISSION_PROMPT" not in os.environ and not session.tasks.show(task).scratch:
        text += f"\nYou are in the workspace of {task}.\n\n{bundles.bundle(session, task).text}"
    return text[:_LONGEST_GREETING]


def _request(session: Session, name: str) -> Request:
    """Turn the name that an agent gave a worktree into a request for `up`.

    A task's id selects that task. Any other name gets a scratch task, which is reused while it has a
    workspace.
    """
    project = session.tasks.own_project()
    if session.tasks.show_all([name]) and session.tasks.project_of(name) == project:
        return Request(name)
    title = f"Work on {name}"
    with_workspace = [
        each.task
        for each in session.state.all().values()
        if each.task and workspace_views.in_scope(session, each)
    ]
    same = [
        task.id for task in session.tasks.show_all(with_workspace) if task.scratch and task.title == title
    ]
    return Request(same[0]) if same else Request(new=title, scratch=True)


def _added(session: Session) -> dict[str, Any]:
    try:
        added: dict[str, Any] = json.loads(Path(session.home.path("setups.json")).read_bytes())
    except FileNotFoundError:
        return {}
    return added


def _remember(session: Session, added: dict[str, Any]) -> None:
    path = Path(session.home.path("setups.json"))
    files.publish(path, json.dumps(added).encode()) if added else path.unlink(missing_ok=True)


def _bad_call(reason: str) -> Refusal:
    return Refusal(
        Code.USAGE, f"this is for an agent's hooks to call, and {reason}", hint=command("setup", "--help")
    )
