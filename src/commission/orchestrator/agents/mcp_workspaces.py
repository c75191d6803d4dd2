"""`up` and `down` as MCP tools. The server lives long, so each call runs in a process of its own."""

import os
from dataclasses import dataclass
from typing import Any

from commission.core.model import validation
from commission.orchestrator.agents import run
from commission.orchestrator.context.identity import SESSION_VARIABLE
from commission.orchestrator.context.self_call import SelfCall
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import down as taking_down
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Hint, Refusal
from commission.text import durations, json_output


@dataclass(frozen=True)
class UpCall:
    task: str | None
    new: str | None
    base: str | None
    lease: float | None


@dataclass(frozen=True)
class DownCall:
    task: str
    force: bool


def up(
    session: Session,
    task: str | None = None,
    *,
    new: str | None = None,
    base: str | None = None,
    lease: float | None = None,
) -> dict[str, Any]:
    """Claim a task and prepare its workspace. With neither `task` nor `new`, take the next ready task."""
    return _run_in_own_process(
        session, UpCall(task, new, base, None if lease is None else durations.parse(f"{lease:f}"))
    )


def down(session: Session, task: str, *, force: bool = False) -> dict[str, Any]:
    return _run_in_own_process(session, DownCall(task, force))


def perform(session: Session, call: UpCall | DownCall) -> object:
    """Carry out a call in the separate process that was started for it.

    A refusal is returned together with the parts of its hint, which the refusal's usual JSON lacks.
    """
    try:
        if isinstance(call, DownCall):
            return taking_down.down(session, call.task, force=call.force)
        take_next = call.task is None and call.new is None
        return run.up_for_caller(
            session, Request(call.task, take_next, call.new, call.base, lease=call.lease)
        )
    except Refusal as refusal:
        parts = vars(refusal.hint) if isinstance(refusal.hint, Hint) else None
        return {"error": refusal.as_json(), "hint_parts": parts}


def _run_in_own_process(session: Session, call: UpCall | DownCall) -> dict[str, Any]:
    for value in vars(call).values():
        if isinstance(value, str):
            validation.text("an argument", value, validation.LINE)
    actor = session.actor
    environ = os.environ | {"COMMISSION_ACTOR": actor.name, SESSION_VARIABLE: actor.session or actor.name}
    words = ["workspace", "tool-call", json_output.compact(call)]
    answer: dict[str, Any] | None = SelfCall(words, session.here.path, environ, quiet=False).answer()
    error = answer and answer.get("error")
    if answer is None or (error and error["code"] not in tuple(Code)):
        raise RuntimeError("the workspace command failed; its stderr says why")
    if not error:
        return answer
    hint = error["hint"]
    if parts := answer.get("hint_parts"):
        hint = Hint(hint)
        hint.name, hint.task, hint.arguments = parts["name"], parts["task"], parts["arguments"]
    raise Refusal(Code(error["code"]), error["message"], missing=error["missing"], hint=hint)
