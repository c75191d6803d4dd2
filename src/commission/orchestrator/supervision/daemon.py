"""The daemon, as commands see it."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from commission import daemon_socket
from commission.host import client_process, daemon_control, limits
from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import leases
from commission.refusal import Code, Refusal, command
from commission.workspace.config.schema import WorkspaceConfig
from commission.workspace.job import Job
from commission.workspace.provision import services
from commission.workspace.state.exits import Cause, Exit
from commission.workspace.state.records import OWNER_VARIABLE, Phase, Repository, Workspace

# A notice to the daemon: keep a pool full, in this environment.
REFILL = "refill"
# Another: a recycled spare of this git folder needs its `setup` hooks run.
SET_UP = "set up"


@dataclass(frozen=True)
class DaemonStatus:
    running: bool
    pid: int | None
    db: str
    log: str


def ensure(session: Session, notice: tuple[object, ...] = ()) -> bool:
    """Start the daemon if need be, and send it a notice. Return False if it is switched off or out of reach."""
    if not daemon_socket.allowed():
        return False
    try:
        _require_store(session)
        daemon_control.start(session.home)
    except OSError:
        return False  # A sandbox, or a file system without sockets.
    return daemon_socket.notify(session.home, notice)


def announce(session: Session, repository: Repository, *, refill_in: float | None = 0.0) -> bool:
    """Ask the daemon to keep the repository's pool full and its queue moving. Return whether it was reached.

    It keeps our environment and limits for that, in memory only. It looks at the pool in `refill_in` seconds, if
    that is given.
    """
    personal = (OWNER_VARIABLE.encode(), b"COMMISSION_CLAIM", b"COMMISSION_TASK")
    environ = {name: value for name, value in os.environb.items() if name not in personal}
    inherited = environ, daemon_socket.own_umask(), limits.own()
    return ensure(session, (REFILL, repository.git_dir, repository.root, *inherited, refill_in))


def status(session: Session) -> DaemonStatus:
    pid, _ = daemon_control.identity(session.home)
    return DaemonStatus(pid is not None, pid, session.home.db, session.home.path("logs", "daemon.log"))


def start(session: Session, *, restart: bool = False) -> bool:
    """Start or restart the daemon, and return whether that changed anything. Agents run on through a restart."""
    if not daemon_socket.allowed():
        raise Refusal(
            Code.NO_DAEMON,
            "COMMISSION_NO_DAEMON is set",
            hint="env -u COMMISSION_NO_DAEMON commission daemon start",
        )
    _require_store(session)
    if restart:
        daemon_control.restart(session.home)
    return daemon_control.start(session.home) or restart


def become(session: Session, announce: Callable[[DaemonStatus], object]) -> None:
    """Turn the caller's process into the daemon, replacing any that runs. It does not exit when idle."""
    client_process.require_own_process()
    _require_store(session)
    session.close()
    files = daemon_control.take_over(session.home)
    announce(status(session))
    daemon_control.become(session.home, files)


def stop(session: Session, *, force: bool = False) -> bool:
    """Stop the daemon, and return whether one was running.

    Running agents would lose their leases, so this refuses while agents or services run. With `force` it
    stops them first.
    """
    if session.actor.confined:
        session.tasks.require_own_task(None, "stop the daemon of")
    records = session.state.all().values() if os.path.exists(session.home.db) else ()
    living = [each for each in records if each.phase is Phase.READY and _has_something_running(each)]
    if living and not force and daemon_control.running(session.home):
        raise Refusal(
            Code.AGENT_RUNNING,
            "agents or services are running. Forcing the daemon to stop ends them; their workspaces stay",
            missing=[each.task for each in living],
            hint=command("daemon stop", "--force"),
        )
    for each in living if force else ():
        with session.state.lock(each.id):
            if workspace := session.state.all().get(each.id):
                workspace = leases.stop_agent(session, workspace, ending=Exit(Cause.STOPPED_WITH_DAEMON))
                # No config is needed for this, and a broken one must not get in the way.
                job = Job(workspace, WorkspaceConfig.model_construct(), session.state, {}, session.reporter)
                for name in workspace.services:
                    services.stop(job, name)
    return daemon_control.stop(session.home)


def _has_something_running(workspace: Workspace) -> bool:
    return bool(workspace.agent and workspace.agent.alive) or any(
        run.running for run in workspace.services.values()
    )


def _require_store(session: Session) -> None:
    """Create the store if it does not exist, and refuse if the daemon could not open it."""
    session.tasks.write_counter()
