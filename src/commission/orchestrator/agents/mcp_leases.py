"""The claims of an MCP client on stdio, which the server renews for as long as it runs."""

import os
from contextlib import suppress
from dataclasses import replace

from commission.core.model.records import Actor
from commission.orchestrator.context import identity
from commission.orchestrator.context.session import Session
from commission.refusal import Refusal
from commission.workspace import plugins


def client(agent: str | None) -> Actor:
    """Return the actor for the MCP client, which is never a person.

    Where possible it has the same session as the commands that the agent runs, so that both count as one
    holder.
    """
    known, environ = plugins.installed(), os.environ
    runtime = known.runtime(agent) if agent else known.runtime_in(environ)
    own = identity.identify(environ.get("COMMISSION_ACTOR") or (runtime.name if runtime else "mcp"))
    # An MCP server does not get the variables that mark its agent, so look for the agent among its ancestors.
    # That gives the session that its commands have, unless those go by an id of its own, as of a conversation.
    by_process = runtime is not None and (runtime.pid or not runtime.session)
    which = identity.session_by_process(runtime.name, runtime.program) if runtime and by_process else None
    return replace(own, human=False, session=own.session or which or f"mcp:{os.getpid()}")


class ClientLeases:
    """The claims that the client holds."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._claims: dict[str, str] = {}

    def resume(self) -> None:
        """Resume renewing the claims that the client held before it restarted its server."""
        session = self._session
        # A claim that the client was launched under is renewed by whoever launched it.
        if os.path.exists(session.home.db) and not session.actor.claim:
            for task in session.tasks.list_tasks(holder=session.actor.name):
                self.track(task.id)

    def track(self, task_id: str) -> None:
        """Renew the task's claim from now on, if the client holds it."""
        task = self._session.tasks.show(task_id)
        with suppress(Refusal):
            if task.claim and self._session.tasks.is_holder(task.id):
                self._claims[task.id] = task.claim.id

    def renew(self) -> None:
        for lost in self._session.tasks.renew_leases(self._claims):
            del self._claims[lost]
