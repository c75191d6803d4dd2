"""The claims of a client whom this process serves. They are renewed for as long as it runs."""

import os
from contextlib import suppress

from commission import core
from commission.core.model.records import Actor
from commission.orchestrator.agents import run
from commission.orchestrator.context.session import Session
from commission.refusal import Refusal
from commission.workspace import plugins


def client(session: Session, agent: str | None) -> Actor:
    """Never a person. Where it can be, it is the same holder as the commands that the agent runs."""
    known, environ = plugins.installed(), os.environ
    runtime = known.runtime(agent) if agent else known.runtime_in(environ)
    own = session.identify(environ.get("COMMISSION_ACTOR") or (runtime.name if runtime else "mcp"))
    # A server is not given its agent's markers.
    pid = run.ancestor_running(runtime.program) if runtime and runtime.pid else None
    which = f"{runtime.name}:{pid}" if runtime and pid else f"mcp:{os.getpid()}"
    return Actor(own.name, False, own.session or which, own.claim, own.model)


class Attendance:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._claims: dict[str, str] = {}

    def resume(self) -> None:
        """Take up the claims from before the client restarted its server."""
        session = self._session
        # A claim that the client was launched under is renewed by whoever launched it.
        if os.path.exists(session.home.db) and not session.actor.claim:
            for task in core.list_tasks(session, holder=session.actor.name):
                self.attend(task.id)

    def attend(self, task_id: str) -> None:
        """If the client holds it."""
        task = core.show(self._session, task_id)
        with suppress(Refusal):
            if task.claim and core.is_holder(self._session, task):
                self._claims[task.id] = task.claim.id

    def renew(self) -> None:
        for task, standing in core.standings(self._session, self._claims).items() if self._claims else ():
            if standing.ended or standing.claim != self._claims[task]:
                del self._claims[task]
            elif standing.due:
                core.renew(self._session, task, standing.claim)
