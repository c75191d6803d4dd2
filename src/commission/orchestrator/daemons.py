"""The daemon, as commands see it."""

import os
from collections.abc import Callable
from dataclasses import dataclass

from commission import caller, lifeline, link
from commission.orchestrator import agents
from commission.orchestrator.session import Session
from commission.refusal import Code, Refusal, command
from commission.workspace.records import Repository

# Notices: keep a pool full in this environment; and someone has looked at the list of workspaces.
REFILL = "refill"
LISTED = "listed"


@dataclass(frozen=True)
class Report:
    running: bool
    pid: int | None
    db: str
    log: str


def ensure(session: Session, notice: tuple[object, ...] = ()) -> bool:
    """Start the daemon if need be and pass it a notice. False where there can be none."""
    if not link.allowed():
        return False
    try:
        _require_store(session)
        lifeline.start(session.home)
    except OSError:
        return False  # A sandbox, or a file system without sockets.
    return link.notify(session.home, notice)


def announce(session: Session, repository: Repository, *, refill_now: bool = True) -> None:
    """Have the daemon keep the repository's pool full. It holds our environment for that, in memory only."""
    ensure(session, (REFILL, repository.git_dir, repository.root, dict(os.environb), _umask(), refill_now))


def status(session: Session) -> Report:
    pid, _ = lifeline.identity(session.home)
    return Report(pid is not None, pid, session.home.db, session.home.path("logs", "daemon.log"))


def start(session: Session, *, restart: bool = False) -> bool:
    """Whether that changed anything. Agents run on through a restart."""
    if not link.allowed():
        raise Refusal(
            Code.NO_DAEMON,
            "COMMISSION_NO_DAEMON is set",
            hint="env -u COMMISSION_NO_DAEMON commission daemon start",
        )
    _require_store(session)
    if restart:
        lifeline.restart(session.home)
    return lifeline.start(session.home) or restart


def become(session: Session, announce: Callable[[Report], object]) -> None:
    """Turn the caller's process into the daemon. It takes over from any that runs, and never leaves idle."""
    caller.require_own_process()
    _require_store(session)
    session.close()
    files = lifeline.take_over(session.home)
    announce(status(session))
    lifeline.become(session.home, files)


def stop(session: Session, *, force: bool = False) -> bool:
    """Whether a daemon ran. Agents would lose their leases, so they stop it, or are stopped first."""
    known = os.path.exists(session.home.db)
    living = [each for each, agent in agents.attended(session).values() if agent.alive] if known else []
    if living and not force:
        raise Refusal(
            Code.AGENT_RUNNING,
            "running agents need the daemon for their leases. Forcing it stops them; their workspaces stay",
            missing=[each.task for each in living],
            hint=command("daemon", "stop", "--force"),
        )
    for each in living:
        with session.state.lock(each.id):
            if workspace := session.state.all().get(each.id):
                agents.dismiss(session, workspace, ending="was stopped with the daemon")
    return lifeline.stop(session.home)


def _require_store(session: Session) -> None:
    """Refuse a store that the daemon could not open, and make one that is not there."""
    session.store.rows("SELECT 1")


def _umask() -> int:
    umask = os.umask(0o077)
    os.umask(umask)
    return umask
