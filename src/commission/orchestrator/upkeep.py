"""Clearing up and refilling: work that no caller asks for."""

import os

from commission import caller
from commission.orchestrator import daemons, pool, teardown
from commission.orchestrator.session import Session
from commission.workspace.reporter import Reporter

_LOW_PRIORITY = 10


def before_command(session: Session) -> None:
    """Every workspace command first clears up after any that died, and sees that the daemon runs."""
    if os.path.exists(session.home.db):
        teardown.recover(session)
        if not caller.served() and session.state.all():
            daemons.ensure(session)


def refill(session: Session) -> None:
    _step_back(session)
    pool.fill(session, session.project())


def tidy(session: Session) -> None:
    _step_back(session)
    teardown.recover(session)
    for spare in pool.expired(session):
        pool.drop(session, spare.id)


def _step_back(session: Session) -> None:
    os.nice(_LOW_PRIORITY)
    session.reporter = Reporter()
