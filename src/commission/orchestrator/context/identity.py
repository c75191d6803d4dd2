"""Who is calling: under what name, and whether as a person or as an agent."""

import os
import pwd
from collections.abc import Callable

from commission.core.model.records import Actor
from commission.host import client_process
from commission.workspace.state.records import OWNER_VARIABLE

# Setting this marks the process as an agent. Its value tells two agents of one name apart.
SESSION_VARIABLE = "COMMISSION_SESSION"
# For a command that commission starts under another's claim: the name under which what it does is logged.
CALLER_VARIABLE = "COMMISSION_CALLER"


def identify(named: str | None, declared_kind: Callable[[str], str | None] = lambda _name: None) -> Actor:
    """Return the actor of this process. Its name is `named`, or else the agent's name, or else the user's.

    `declared_kind` looks a name up in the config's `actors`, and returns "human", "agent" or None.
    """
    from commission.workspace import plugins

    environ = os.environ
    runtime, owner = plugins.calling_runtime(environ), environ.get(OWNER_VARIABLE)
    name = (owner and environ.get(CALLER_VARIABLE)) or named or (runtime.name if runtime else _os_user())
    claim, model = environ.get("COMMISSION_CLAIM") or None, environ.get("COMMISSION_MODEL")
    session = environ.get(SESSION_VARIABLE)
    if session or runtime or owner:
        session = session or (runtime.session_in(environ) if runtime else None) or claim or owner
        if runtime and not session:
            session = session_by_process(runtime.name, runtime.program)
        return Actor(name, False, session, claim, model, confined=bool(owner and claim))
    # A name that was given counts as an agent unless the config declares it human. The user's login name
    # counts as a person unless the config declares it an agent.
    human = declared_kind(name) == "human" if named else declared_kind(name) != "agent"
    return Actor(name, human, claim, claim, model)


def session_by_process(agent: str, program: str) -> str | None:
    """Tell an agent from others of its kind by the process that runs it, if that is among our ancestors."""
    pid = ancestor_running(program)
    return f"{agent}:{pid}" if pid else None


def ancestor_running(program: str) -> int | None:
    """Return the pid of the caller's nearest ancestor that runs `program`, or None."""
    from commission.workspace import processes

    ancestors = processes.ancestors(client_process.pid()) if program else []
    return next((pid for pid in ancestors if processes.runs(pid, program)), None)


def _os_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid{os.getuid()}"
