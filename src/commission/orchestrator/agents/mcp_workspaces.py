"""`up` and `down` for a long-lived caller. Hooks adopt orphans for their whole process, so each gets its own."""

import json
import os
import subprocess
from typing import Any

from commission.core.model import validation
from commission.host import daemon_control
from commission.orchestrator.context.session import SESSION_VARIABLE, Session
from commission.refusal import Code, Refusal


def up(
    session: Session,
    task: str | None = None,
    *,
    new: str | None = None,
    base: str | None = None,
    lease: float | None = None,
) -> dict[str, Any]:
    """With neither a task nor the title of a new one, it takes the next that is ready."""
    options = {"new": new, "base": base, "lease": None if lease is None else f"{lease:f}"}
    words = [f"--{name}={value}" for name, value in options.items() if value is not None]
    which = ["--", task] if task is not None else ["--next"] if new is None else []
    return _run(session, "up", *words, *which)


def down(session: Session, task: str, *, force: bool = False) -> dict[str, Any]:
    return _run(session, "down", *(["--force"] if force else []), "--", task)


def _run(session: Session, action: str, *words: str) -> dict[str, Any]:
    actor = session.actor
    for word in words:
        validation.text("an argument", word, validation.LINE)
    done = subprocess.run(
        [*daemon_control.python("commission"), "workspace", action, "--json", *words],
        cwd=session.folder,
        env=os.environ | {"COMMISSION_ACTOR": actor.name, SESSION_VARIABLE: actor.session or actor.name},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    if done.returncode not in (0, 2):
        raise RuntimeError(f"`workspace {action}` exited with {done.returncode}")
    answer: dict[str, Any] = json.loads(done.stdout)
    if error := answer.get("error"):
        raise Refusal(Code(error["code"]), error["message"], missing=error["missing"], hint=error["hint"])
    return answer
