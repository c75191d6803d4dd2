"""A fleet's attempts at a task. They are entries in the log, so any fleet can count them and go on from there."""

import json
import textwrap
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from commission.core.history import events
from commission.core.model import validation
from commission.core.model.enums import EventType
from commission.core.model.records import Context
from commission.core.query import reads

MOST = 3
REJECTED = "Rejected by "
# A fleet's claims have its id after this as their session.
FLEET = "fleet:"

_LONGEST_REASON = 8000


class Outcome(StrEnum):
    STARTED = "started"
    # The agent has committed work, which has yet to be landed or submitted.
    WORKED = "worked"
    LANDED = "landed"
    SUBMITTED = "submitted"
    REVIEW = "review"
    FAILED = "failed"
    # Takes back the latest failure, which was not the task's fault after all.
    EXCUSED = "excused"
    # It ended with no verdict on the work: the fleet was stopped, or the task has to wait for something.
    DROPPED = "dropped"


@dataclass(frozen=True)
class Engagement:
    """A task whose latest claim a fleet took."""

    task: str
    claim: str
    session: str
    ended: bool
    # Its latest attempt's entry in the log; empty if it has had none.
    attempt: dict[str, Any]

    @property
    def outcome(self) -> str | None:
        return self.attempt.get("outcome")


def record(ctx: Context, task: str, outcome: Outcome, reason: str | None = None, **facts: object) -> None:
    # A reason quotes a program's output, which may hold anything.
    told = reason and reason.encode(errors="replace").decode().replace("\0", "")[:_LONGEST_REASON]
    with ctx.store.write():
        events.record(ctx, task, EventType.ATTEMPT, outcome=outcome, reason=told, **facts)


def failures(ctx: Context, task: str) -> list[str]:
    """Why each attempt failed, or was rejected, since a person last answered a question or the task landed."""
    reasons: list[str] = []
    for kind, actor, payload in ctx.store.rows(
        """SELECT type, actor, payload FROM events
        WHERE task = :key AND type IN ('attempt', 'rejected', 'answered') ORDER BY cursor""",
        key=reads.key_of(ctx, task),
    ):
        entry = json.loads(payload)
        match entry.get("outcome", kind):
            case Outcome.FAILED:
                reasons.append(entry["reason"])
            case EventType.REJECTED:
                reasons.append(f"{REJECTED}{actor}: {entry['reason']}")
            case Outcome.EXCUSED:
                del reasons[-1:]
            case Outcome.LANDED | EventType.ANSWERED:
                reasons.clear()
    return reasons


def question(ctx: Context, task: str) -> str:
    """For a person, once the attempts are spent. As Markdown, what a program printed is a block of code."""
    reasons = [reason.partition("\n") for reason in failures(ctx, task)[-MOST:]]
    items = (
        f"{number}. {first}\n\n{textwrap.indent(textwrap.dedent(rest), ' ' * 7)}".rstrip()
        for number, (first, _, rest) in enumerate(reasons, 1)
    )
    text = "\n".join([f"{len(reasons)} attempts failed. What should the next one do differently?", *items])
    return text[: validation.TEXT]


def engagements(ctx: Context, tasks: list[str] | None = None) -> dict[str, Engagement]:
    """Of these tasks, or of all unfinished ones."""
    chosen = "t.closed_at IS NULL" if tasks is None else "t.id IN (SELECT value FROM json_each(:tasks))"
    rows = ctx.store.rows(
        f"""SELECT t.id, c.id, c.session, c.ended,
            (SELECT payload FROM events WHERE task = t.key AND type = 'attempt' ORDER BY cursor DESC LIMIT 1)
        FROM tasks t JOIN claims c ON c.task = t.key
        WHERE {chosen} AND {reads.in_scope(ctx) if tasks is None else 1} AND c.session GLOB '{FLEET}*'""",
        tasks=json.dumps(tasks),
    )
    return {
        task: Engagement(task, claim, session, bool(ended), json.loads(attempt or "{}"))
        for task, claim, session, ended, attempt in rows
    }


def adopt(ctx: Context, found: Engagement) -> bool:
    """Take over from a fleet that has died. The claim keeps its id, which a running agent knows it by."""
    with ctx.store.write():
        sql = "UPDATE claims SET session = :ours WHERE task = :key AND id = :claim AND session = :theirs"
        key = reads.key_of(ctx, found.task)
        return bool(
            ctx.store.change(sql, ours=ctx.actor.session, key=key, claim=found.claim, theirs=found.session)
        )
