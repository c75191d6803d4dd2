"""Idempotency: a write that is repeated under the same key returns its first answer and changes nothing."""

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
from commission.core.model.git_facts import GitContext, GitOperation, with_facts
from commission.core.model.records import NO_PROJECT, SECOND
from commission.core.query.readiness import LIVE_CLAIM
from commission.refusal import Code, Refusal, command

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")

# How long a derived key answers for a write that filed tasks. After a day, filing the same task again is
# taken to be deliberate.
_NEW_TASK_RECEIPT_LIFETIME = 24 * 3600 * SECOND
# The state of each task is its version and its live claim. The claim is included because it can end without
# raising the version, and an answer that names it must not be replayed after that.
_STATES = f"""SELECT json_group_object(t.key, json_array(version,
        (SELECT id FROM claims c WHERE c.task = t.key AND {LIVE_CLAIM}))) FROM tasks t WHERE t.key IN"""


@dataclass(frozen=True)
class Retry:
    """The idempotency key of a write. If `key` is None, one is derived from the call.

    A key that the caller chose replays its answer forever, and for that one request only. A derived key
    replays it only while the tasks that the write changed are as it left them; after that, the same request
    is a new write.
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
    """Make a write, or replay its answer if it has already been made under this key.

    The answer is stored as a receipt, in the same transaction as the write.
    """
    # Stored receipts hash the function's name and the form of its arguments, so neither may change.
    call = [write.__name__, args, kwargs]
    if not isinstance(write, GitOperation):
        return _with_receipt(ctx, retry, call, _adapter(unwrap(write)), lambda: write(ctx, *args, **kwargs))
    needs, run = write.needs, write.run
    answer: _Answer = with_facts(
        ctx,
        lambda: needs(ctx, *args, **kwargs),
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
        if (recorded := _stored_answer(ctx, *identity)) is not None:
            replayed: _Answer = answers.validate_json(recorded)
            return replayed
        (start,) = ctx.store.row("SELECT coalesce(max(cursor), 0) FROM events")
        answer = write()
        # The write may have registered the project. If so, a retry will see the new project's key as its
        # scope.
        identity = identify(ctx.scope) if scope in (None, NO_PROJECT) else identity
        _record(ctx, *identity, answers.dump_json(answer).decode(), None if chosen else start)
        return answer


def _stored_answer(ctx: Context, key: str, request: str) -> str | None:
    """The answer stored under a key, if it is still valid. Refuses a key that served another request."""
    # A derived receipt for a change to a project's settings has no tasks. It is valid until the next change
    # of settings.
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
    """Store the receipt for a write.

    `start` is the log's last cursor before the write if the key is derived, and None if it was chosen.
    """
    tasks = expires = None
    if start is not None:
        logged = {
            kind for (kind,) in ctx.store.rows("SELECT type FROM events WHERE cursor > :start", start=start)
        }
        # A write that changed nothing needs no receipt: it has no state to compare, and is safe to repeat.
        if not logged:
            ctx.store.change("DELETE FROM receipts WHERE key = :key", key=key)
            return
        sql = f"{_STATES} (SELECT task FROM events WHERE cursor > :start)"
        (tasks,) = ctx.store.row(sql, start=start, now=ctx.now())
        expires = ctx.now() + _NEW_TASK_RECEIPT_LIFETIME if EventType.CREATED in logged else None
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
