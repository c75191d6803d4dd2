"""Agents and other commands in a workspace."""

import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from commission import daemon_socket
from commission.host import client_process, daemon_control
from commission.orchestrator.agents import prompts
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import identity, lookup
from commission.orchestrator.context.identity import SESSION_VARIABLE
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import up
from commission.orchestrator.lifecycle.request import Handle, Request
from commission.orchestrator.supervision import daemon, leases
from commission.refusal import Code, Refusal, command, task_command
from commission.workspace import plugins, processes
from commission.workspace.config.environment import LOADED_VARIABLE
from commission.workspace.config.exports import Reader
from commission.workspace.contract import Runtime
from commission.workspace.job import Job
from commission.workspace.provision import launch
from commission.workspace.state.exits import Exit
from commission.workspace.state.records import Agent, Process, Workspace

# The end of the line in a log after which an agent's output begins.
LAUNCHED = " agent starts\n"

_LONGEST_TICK = 0.5


def watch(session: Session, request: Request, pid: int) -> workspace_views.View:
    """Bring a workspace up, and renew its lease for as long as the process `pid` lives.

    That process is only watched: commission did not start it.
    """
    process = processes.named_by_caller(pid) if 0 < pid < 1 << 31 else None
    if process is None:
        raise Refusal(Code.INVALID, f"no process has the pid {pid}", hint="ps")
    return _watch(session, request, process, unless_launched=False)


def _watch(
    session: Session, request: Request, process: Process, *, unless_launched: bool
) -> workspace_views.View:
    if not daemon.ensure(session):
        session.reporter.note("with no daemon to watch the pid, the claim gets an ordinary lease")
        return up.up(session, request)
    with up.opened(session, replace(request, tied_to_process=True)) as handle:
        present = handle.job.workspace.agent
        # The lease is renewed already if this process is being watched, or if we launched the agent.
        if not (
            present
            and (present.process == process or (unless_launched and present.launched and present.process))
        ):
            agent = _register_agent(session, handle, request, release=handle.took, launched=False)
            launch.watching(session.home, process, partial(_record, session, handle.job, agent))
        return workspace_views.view(session, handle.job.workspace)


def up_for_caller(session: Session, request: Request, runtime: Runtime | None = None) -> workspace_views.View:
    """Bring a workspace up. If the caller is an agent whose process can be found, tie the lease to its life."""
    runtime = runtime or plugins.installed().runtime_in(os.environ)
    named = os.environ.get(runtime.pid, "") if runtime else ""
    if named.isdecimal() and len(named) < 10:
        process = processes.named_by_caller(int(named))
    else:
        pid = identity.ancestor_running(runtime.program) if runtime else None
        process = Process.of(pid) if pid else None
    if process is None or request.lease == 0 or not daemon_socket.allowed():
        return up.up(session, request)
    return _watch(session, request, process, unless_launched=True)


def detached(session: Session, request: Request, program: Program) -> workspace_views.View:
    """Bring a workspace up, and start an agent there in the background. The daemon renews its lease."""
    program.require()
    if not daemon.ensure(session):
        raise Refusal(
            Code.NO_DAEMON,
            "a detached agent needs the daemon, which is switched off or out of reach",
            hint=command("workspace run", "--help"),
        )
    return _under_keeper(session, request, program, None)


def for_fleet(
    session: Session, request: Request, program: Program, before_launch: Callable[[Handle], None]
) -> None:
    """Start a fleet's agent in the background. This needs no daemon: the fleet holds the claim and renews it."""
    program.require()
    _under_keeper(session, request, program, before_launch)


def _under_keeper(
    session: Session, request: Request, program: Program, before_launch: Callable[[Handle], None] | None
) -> workspace_views.View:
    fleet = before_launch is not None
    with up.opened(
        session, replace(request, tied_to_process=True, for_agent=_name(session, program, fleet=fleet))
    ) as handle:
        job = handle.job
        agent = _register_agent(session, handle, request, release=handle.took, launched=True, tended=fleet)
        if before_launch:
            before_launch(handle)
        branch = lookup.branch(session, session.tasks.show(job.workspace.task))
        is_new = handle.made and not request.restore and not (branch and branch.has_commits())
        called = prompts.invocation(session, job, program, headless=True, fleet=fleet, is_new=is_new)
        with closing(job.log()) as log:
            log.remark(LAUNCHED.strip())
        environ = _environment(session, job, agent, program) | dict(called.variables)
        launch.detached(job, called.argv, environ, agent.run, partial(_record, session, job, agent))
        return workspace_views.view(session, job.workspace)


def foreground(
    session: Session, request: Request, program: Program, *, output_to_stderr: bool = False
) -> int:
    """Run an agent on the caller's own streams, and return its exit code."""
    client_process.require_own_process()
    program.require()
    with ExitStack() as preparing:
        handle = preparing.enter_context(
            up.opened(session, replace(request, tied_to_process=True, for_agent=_name(session, program)))
        )
        job = handle.job
        stays_with_person = session.actor.human and os.isatty(0)
        agent = _register_agent(
            session, handle, request, release=handle.took and not stays_with_person, launched=True
        )
        next_tick = 0.0

        def started(process: Process | None, keeper: Process | None) -> None:
            _record(session, job, agent, process, keeper)
            # The agent has started, so unlock the workspace. A later failure no longer undoes `up`.
            preparing.close()

        def on_tick() -> None:
            nonlocal next_tick
            # Renew the lease, and stop an agent that has lost its task. If a daemon runs, it does both
            # instead.
            if time.monotonic() >= next_tick and not daemon_control.running(session.home):
                leases.renew_leases(session)
                if any(each.id == job.workspace.id for each in leases.to_reap(session)):
                    leases.reap(session, job.workspace.id)
                next_tick = time.monotonic() + min(_LONGEST_TICK, agent.lease / 6 or _LONGEST_TICK)

        with closing(job.log()) as log:
            called = prompts.invocation(session, job, program, headless=not os.isatty(0))
            environ = _environment(session, job, agent, program) | dict(called.variables)
            code, _ = launch.attached(
                job,
                called.argv,
                environ,
                cwd=job.workspace.path,
                to_stderr=output_to_stderr,
                started=started,
                on_tick=on_tick,
                log=log.write,
            )
            log.remark(f"agent {Exit.of_code(code)}")
    with session.state.lock(job.workspace.id):
        workspace = session.state.all().get(job.workspace.id)
        if workspace and workspace.agent and workspace.agent.run == agent.run:
            leases.stop_agent(session, workspace, ending=Exit.of_code(code))
    return _shell_exit_code(code)


def execute(
    session: Session, task_id: str | None, argv: Sequence[str], *, output_to_stderr: bool = False
) -> int:
    """Run a command with the workspace's variables. It touches no claim."""
    if not argv:
        raise Refusal(Code.USAGE, "give the command to run after --", hint=command("workspace", "--help"))
    if client_process.has_terminal():
        client_process.require_own_process()
    task = session.tasks.authorize(session.here.task_id(task_id), "run commands for")
    job = session.job(lookup.usable(session, task.id))
    cwd = session.here.path if job.workspace.contains(session.here.path) else job.workspace.path
    environ = job.variables(cwd=cwd) | {identity.CALLER_VARIABLE: session.actor.name}
    code, left = launch.attached(job, argv, environ, cwd=cwd, to_stderr=output_to_stderr)
    job.keep_track_of([process for pid in left if (process := Process.of(pid))])
    return _shell_exit_code(code)


def require_no_agent(workspace: Workspace) -> None:
    present = workspace.agent
    if present and present.process and present.launched:
        raise Refusal(
            Code.AGENT_RUNNING,
            f"an agent runs in {workspace.task} already, as pid {present.process.pid}",
            hint=task_command("workspace stop", workspace.task),
        )


def _register_agent(
    session: Session, handle: Handle, request: Request, *, release: bool, launched: bool, tended: bool = False
) -> Agent:
    """Record that this command is about to start an agent, so that a crash from here on is cleared up."""
    workspace = handle.job.workspace
    require_no_agent(workspace)
    if workspace.agent and workspace.agent.process:
        leases.release_keeper(workspace.agent)
    lease = leases.LEASE if request.lease is None else request.lease
    agent = Agent(
        os.urandom(4).hex(), workspace.claim, lease, release, launched, Process.of(os.getpid()), tended=tended
    )
    handle.job.update(agent=agent)
    return agent


def _record(
    session: Session, job: Job, agent: Agent, process: Process | None, keeper: Process | None
) -> None:
    job.update(agent=replace(agent, process=process, keeper=keeper))
    session.tasks.renew_leases({job.workspace.task: agent.claim}, agent.lease)
    daemon_socket.notify(session.home)


def _name(session: Session, program: Program, *, fleet: bool = False) -> str:
    """The name of a launched agent. The claim is under that of whoever launches it, who may be a person or a fleet."""
    return program.name if program.agent or fleet or session.actor.human else session.actor.name


def _environment(session: Session, job: Job, agent: Agent, program: Program) -> dict[str, str]:
    environ = job.variables(reader=Reader.AGENT, run=agent.run)
    # A value that is set for the application must not become the agent's own account.
    accounts = tuple(prefix for runtime in plugins.installed().runtimes for prefix in runtime.account)
    for name in environ.get(LOADED_VARIABLE, "").split():
        if name.startswith(accounts):
            del environ[name]
            environ |= {name: job.environ[name]} if name in job.environ else {}
    environ.pop(SESSION_VARIABLE, None)
    environ[identity.CALLER_VARIABLE] = _name(session, program, fleet=agent.tended)
    # Remove the variables that agents set, since an agent that inherits them may refuse to start nested.
    for runtime in plugins.installed().runtimes:
        for name in (*runtime.markers, *runtime.session, *runtime.also_sets):
            environ.pop(name, None)
    return environ


def _shell_exit_code(code: int) -> int:
    return 128 - code if code < 0 else code
