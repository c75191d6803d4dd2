"""Starting a fleet in the foreground, in the background or as a dry run, and telling fleets to end."""

import os
import signal
import time
from dataclasses import dataclass

from commission import daemon_socket
from commission.core.model.inputs import Where
from commission.host import client_process, daemon_control, start_ids, system
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import self_call
from commission.orchestrator.context.session import Session
from commission.orchestrator.fleet import dry_run
from commission.orchestrator.fleet.engine import NO_VERIFY_HOOK, Engine, Observer
from commission.orchestrator.fleet.options import MOST_AGENTS, FleetOptions
from commission.orchestrator.fleet.progress import Summary
from commission.orchestrator.shipping import submit
from commission.orchestrator.supervision import daemon, fleet_registry
from commission.refusal import Code, Refusal, command
from commission.text import json_output
from commission.workspace.git import lookups
from commission.workspace.state.records import Process


@dataclass(frozen=True)
class Detached:
    pid: int
    log: str


def run(session: Session, options: FleetOptions, observer: Observer) -> Summary:
    """Run a fleet in this process, until nothing runs and nothing can start.

    A first Ctrl-C drains the fleet. A second, or any other signal, stops it.
    """
    client_process.require_own_process()
    _prepare(session, options)
    repository = session.repository()
    engine = Engine(session, options, observer)

    def interrupt(number: int, _frame: object) -> None:
        engine.interrupts += 1 if number == signal.SIGINT else 2

    for number in daemon_socket.SIGNALS:
        # A shell starts background jobs with SIGINT ignored, and `fleet --stop` has to reach those too.
        if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
    with fleet_registry.enlisted(session.home, options.id, repository.git_dir, options.agents):
        if options.wait or session.tasks.list_tasks(limit=1, **options.bounds.where | Where(ready=True)):
            daemon.announce(session, repository)
        summary = engine.work()
    # Ask for a refill, which shrinks the pool now that this fleet needs no spares.
    if daemon_control.running(session.home):
        daemon.announce(session, repository)
    return summary


def detach(session: Session, options: FleetOptions) -> Detached:
    client_process.require_own_process()
    _prepare(session, options)
    if options.ship == "land" and not session.configs.of(session.repository()).workspace.hooks.verify:
        session.reporter.note(NO_VERIFY_HOOK)
    log = f"{session.home.private('logs')}/fleet-{time.strftime('%Y%m%d-%H%M%S')}-{options.id}.log"
    argv = self_call.argv("fleet-run", json_output.compact(options))
    with open(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as file:
        pid = system.spawn(argv, dict(os.environ), [None, file.fileno(), file.fileno()])
    # Wait until the fleet is in the registry, since `fleet --stop` would miss it before that.
    while Process.of(pid) and options.id not in (each.id for each in fleet_registry.living(session.home)):
        time.sleep(0.01)
    return Detached(pid, log)


def plan(session: Session, options: FleetOptions) -> list[dry_run.Planned]:
    """Return what the fleet would do first, without changing anything."""
    _prepare(session, options)
    return dry_run.DryRun(session, options).plan()


def interrupt(session: Session) -> list[int]:
    """Send SIGINT, as Ctrl-C would, to each fleet of the caller's project. Return their pids."""
    _require_not_confined(session, "stop the fleet of")
    fleets = fleet_registry.living(
        session.home, session.here.location.git_dir if session.here.location else None
    )
    reached = [pid for each in fleets if (pid := start_ids.reachable_pid(each.pid, each.start_id))]
    for pid in reached:
        os.kill(pid, signal.SIGINT)
    return reached


def _prepare(session: Session, options: FleetOptions) -> None:
    if options.agents not in range(1, MOST_AGENTS + 1):
        raise Refusal(
            Code.INVALID, f"a fleet has from 1 to {MOST_AGENTS} agents", hint=command("fleet", "--help")
        )
    _require_not_confined(session, "start a fleet for")
    Program(options.agent, options.argv).require()
    lookups.use_libgit2()
    repository = session.repository()
    session.configs.trusted(repository)
    if options.ship == "submit":
        submit.require_hook(session, repository)
    if options.bounds.parent:
        session.tasks.show(options.bounds.parent)
    session.act_as(options.actor)


def _require_not_confined(session: Session, action: str) -> None:
    if session.actor.confined:
        session.tasks.require_own_task(None, action)
