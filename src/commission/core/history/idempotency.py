"""Idempotency: a write that is repeated under its key gets its first answer, and does nothing again."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from inspect import unwrap
from typing import Any, Concatenate, ParamSpec, TypeVar, get_type_hints

from pydantic import TypeAdapter

from commission.core.model import validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.git_facts import GitContext, GitOperation, with_answers
from commission.core.model.records import NO_PROJECT, SECOND
from commission.core.query.readiness import LIVE_CLAIM
from commission.refusal import Code, Refusal, command

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")

# Filing the same task again on another day is meant.
_NEW_TASKS_LAST = 24 * 3600 * SECOND
# A claim can end with no new version, and an answer that names it must not outlive it.
_STATES = f"""SELECT json_group_object(t.key, json_array(version,
        (SELECT id FROM claims c WHERE c.task = t.key AND {LIVE_CLAIM}))) FROM tasks t WHERE t.key IN"""


@dataclass(frozen=True)
class Retry:
    """A key that the caller chose, or with none, one that is derived from the call.

    A chosen key answers for good, and for that one request only. A derived one answers while the tasks that
    the write changed stand as it left them; after that, the same request is a new write.
    """

    key: str | None = None


def once(
    ctx: GitContext,
    retry: Retry,
    write: Callable[Concatenate[GitContext, _Arguments], _Answer],
    /,
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> _Answer:
    """Make a write, unless it has been made under this key. The receipt is part of the same transaction."""
    # Stored receipts depend on this name and on the form of the arguments, so neither may change.
    call = [write.__name__, args, kwargs]
    if not isinstance(write, GitOperation):
        return _with_receipt(ctx, retry, call, _adapter(unwrap(write)), lambda: write(ctx, *args, **kwargs))
    ask, run = write.ask, write.run
    answer: _Answer = with_answers(
        ctx,
        lambda: ask(ctx, *args, **kwargs),
        lambda git: _with_receipt(ctx, retry, call, _adapter(run), lambda: run(ctx, git, *args, **kwargs)),
    )
    return answer


def _with_receipt(
    ctx: Context,
    retry: Retry,
    call: list[object],
    answers: TypeAdapter[Any],
    write: Callable[[], _Answer],
) -> _Answer:
    chosen = (
        None if retry.key is None else validation.filled("the idempotency key", retry.key, validation.NAME)
    )

    def identify(scope: int | None) -> tuple[str, str]:
        asker = ctx.actor.name, None if chosen else ctx.actor.session
        described = json.dumps([*call, scope, ctx.reach, asker], sort_keys=True, default=str)
        request = hashlib.sha256(described.encode()).hexdigest()
        return f"chosen {chosen}" if chosen else f"derived {request}", request

    with ctx.write():
        identity = identify(scope := ctx.scope)
        if (recorded := _recorded(ctx, *identity)) is not None:
            replayed: _Answer = answers.validate_json(recorded)
            return replayed
        (start,) = ctx.store.row("SELECT coalesce(max(cursor), 0) FROM events")
        answer = write()
        # A project's first write is what gives it a key.
        identity = identify(ctx.scope) if scope in (None, NO_PROJECT) else identity
        _record(ctx, *identity, answers.dump_json(answer).decode(), None if chosen else start)
        return answer


def _recorded(ctx: Context, key: str, request: str) -> str | None:
    # A receipt of a project's settings has no tasks, and stands until those change again.
    row = ctx.store.row(
        f"""SELECT request, answer, CASE
            WHEN tasks IS NULL THEN 1
            WHEN expires_at <= :now THEN 0
            WHEN tasks <> '{{}}' THEN tasks = ({_STATES} (SELECT j.key + 0 FROM json_each(r.tasks) j))
            ELSE NOT EXISTS (SELECT 1 FROM events WHERE task IS NULL AND cursor > r.cursor)
        END FROM receipts r WHERE key = :key""",
        key=key,
        now=ctx.now(),
    )
    if row and row[0] != request:
        raise Refusal(
            Code.RETRY_CONFLICT,
            f"the idempotency key {key.removeprefix('chosen ')!r} was used for another request, actor or"
            " project. Give each write a key of its own",
            hint=command("log"),
        )
    return str(row[1]) if row and row[2] else None


def _record(ctx: Context, key: str, request: str, answer: str, start: int | None) -> None:
    """`start` is where the log stood before a write whose key is derived."""
    tasks = expires = None
    if start is not None:
        logged = {
            kind for (kind,) in ctx.store.rows("SELECT type FROM events WHERE cursor > :start", start=start)
        }
        # With nothing changed there is no state to go by, and to repeat the write is as safe as to replay it.
        if not logged:
            ctx.store.change("DELETE FROM receipts WHERE key = :key", key=key)
            return
        sql = f"{_STATES} (SELECT task FROM events WHERE cursor > :start)"
        (tasks,) = ctx.store.row(sql, start=start, now=ctx.now())
        expires = ctx.now() + _NEW_TASKS_LAST if EventType.CREATED in logged else None
    ctx.store.change(
        """INSERT OR REPLACE INTO receipts
        VALUES (:key, :request, :now, :expires, (SELECT max(cursor) FROM events), :tasks, :answer)""",
        key=key,
        request=request,
        now=ctx.now(),
        expires=expires,
        tasks=tasks,
        answer=answer,
    )


@cache
def _adapter(write: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(write)["return"])
