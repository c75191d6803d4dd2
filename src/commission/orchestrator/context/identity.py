"""Who is calling: under what name, and whether as a person or as an agent."""

import os
import pwd
from collections.abc import Callable

from commission.core.model.records import Actor
from commission.workspace.state.records import OWNER_VARIABLE

# Setting this marks the process as an agent. Its value tells two agents of one name apart.
SESSION_VARIABLE = "COMMISSION_SESSION"


def identify(named: str | None, declared_kind: Callable[[str], str | None] = lambda _name: None) -> Actor:
    """Return the actor of this process. Its name is `named`, or else the agent's name, or else the user's.

    `declared_kind` looks a name up in the config's `actors`, and returns "human", "agent" or None.
    """
    from commission.workspace import plugins

    environ = os.environ
    runtime = plugins.installed().runtime_in(environ)
    name = named or (runtime.name if runtime else _os_user())
    claim, model = environ.get("COMMISSION_CLAIM") or None, environ.get("COMMISSION_MODEL")
    if named_session := environ.get(SESSION_VARIABLE):
        return Actor(name, False, named_session, claim, model)
    if runtime or environ.get(OWNER_VARIABLE):
        return Actor(name, False, (runtime and runtime.session_in(environ)) or claim, claim, model)
    # A name that was given counts as an agent unless the config declares it human. The user's login name
    # counts as a person unless the config declares it an agent.
    human = declared_kind(name) == "human" if named else declared_kind(name) != "agent"
    return Actor(name, human, claim, claim, model)


def _os_user() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return f"uid{os.getuid()}"
