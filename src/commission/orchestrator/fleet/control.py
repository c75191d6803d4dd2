"""Starting a fleet: here, in the background, or only on paper. And telling fleets to end."""

import os
import signal
import time
from dataclasses import dataclass

from commission import core
from commission.core.query import lists, overlaps
from commission.host import client_process, daemon_control, daemon_socket, system
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import selection
from commission.orchestrator.fleet.engine import Audience, Fleet, Summary
from commission.orchestrator.fleet.options import MOST_AGENTS, Orders, Step
from commission.orchestrator.shipping import submit
from commission.orchestrator.supervision import daemon, fleet_registry
from commission.refusal import Code, Refusal, command
from commission.workspace.git import lookups
from commission.workspace.state.records import Process


@dataclass(frozen=True)
class Planned:
    id: str
    title: str
    # start, close (a parent), wait (for an agent, or for work that it overlaps), or why it is passed over.
    action: str


@dataclass(frozen=True)
class Detached:
    pid: int
    log: str


def run(session: Session, orders: Orders, audience: Audience) -> Summary:
    """Until nothing runs and nothing can start. A first Ctrl-C drains it; a second, or another signal, stops it."""
    client_process.require_own_process()
    _prepare(session, orders)
    repository = session.repository()
    fleet = Fleet(session, orders, audience)

    def interrupt(number: int, _frame: object) -> None:
        fleet.interrupts += 1 if number == signal.SIGINT else 2

    for number in daemon_socket.SIGNALS:
        # A shell starts background jobs with SIGINT ignored, and `fleet --stop` has to reach those too.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    with fleet_registry.enlisted(session.home, orders.id, repository.git_dir, orders.agents):
        if orders.wait or lists.ready(session, limit=1, **orders.where):
            daemon.announce(session, repository)
        summary = fleet.work()
    # The pool shrinks again.
    if daemon_control.running(session.home):
        daemon.announce(session, repository)
    return summary


def detach(session: Session, orders: Orders) -> Detached:
    client_process.require_own_process()
    _prepare(session, orders)
    log = f"{session.home.private('logs')}/fleet-{time.strftime('%Y%m%d-%H%M%S')}-{orders.id}.log"
    argv = Step(orders, "all", "").argv()
    with open(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
        pid = system.spawn(argv, dict(os.environ), [None, file.fileno(), file.fileno()])
    # Until it is on the roster, `--stop` would miss it.
    while Process.of(pid) and orders.id not in (each.id for each in fleet_registry.living(session.home)):
        time.sleep(0.01)
    return Detached(pid, log)


def rehearse(session: Session, orders: Orders) -> list[Planned]:
    """What it would do with each task that is ready now. It changes nothing."""
    _prepare(session, orders)
    busy, room = overlaps.in_use(session), min(orders.agents, orders.max_tasks or orders.agents)
    planned = []
    for each in selection.candidates(session, orders, ()):
        action = "close" if each.is_parent else each.lacks or "wait"
        if action == "wait" and room and not selection.overlaps_with(each.task, busy):
            action, room = "start", room - 1
            busy += each.task.touches
        planned.append(Planned(each.task.id, each.task.title, action))
    return planned


def interrupt(session: Session) -> list[int]:
    """As Ctrl-C would, for each fleet of the caller's project. Returns their pids."""
    fleets = fleet_registry.living(session.home, session.location.git_dir if session.location else None)
    reached = [each.pid for each in fleets if each.process.here]
    for pid in reached:
        os.kill(pid, signal.SIGINT)
    return reached


def _prepare(session: Session, orders: Orders) -> None:
    if orders.agents not in range(1, MOST_AGENTS + 1):
        raise Refusal(
            Code.INVALID, f"a fleet has from 1 to {MOST_AGENTS} agents", hint=command("fleet", "--help")
        )
    orders.program.require()
    lookups.use_libgit2()
    repository = session.repository()
    session.trusted_config(repository)
    if orders.ship == "submit":
        submit.require_hook(session, repository)
    if orders.parent:
        core.show(session, orders.parent)
    session.act_as(orders.actor)
