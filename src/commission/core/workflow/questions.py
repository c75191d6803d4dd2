"""A question to a person keeps its task off the frontier until it is answered."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from commission.core.graph import queue_rows, search_index, versions
from commission.core.history import events
from commission.core.model import refusals, validation
from commission.core.model.context import Context
from commission.core.model.enums import EventType
from commission.core.model.records import Change, maybe_moment, moment
from commission.core.query import reads
from commission.core.workflow import authorization
from commission.refusal import Code, Refusal, command, task_command


@dataclass(frozen=True)
class Question:
    number: int
    text: str
    choices: list[str]
    asked_by: str
    asked_at: datetime
    answer: str | None
    answered_by: str | None
    answered_at: datetime | None


def ask(ctx: Context, task: str, text: str, *, choices: Sequence[str] = ()) -> Change:
    """Put a question into the inbox. The claim on the task stays."""
    text = validation.filled("the question", text)
    validation.count("choices", choices)
    offered = list(
        dict.fromkeys(validation.filled("a choice", choice, validation.TITLE) for choice in choices)
    )
    with ctx.write():
        found, key = reads.show(ctx, task), reads.key_of(ctx, task)
        authorization.require_current(ctx, found)
        refusals.require_unfinished(found, "take a question")
        asked = questions_of(ctx, key)
        if any((each.text, each.choices, each.answer) == (text, offered, None) for each in asked):
            return Change(found, changed=False)
        ctx.store.change(
            """INSERT INTO questions (task, number, text, choices, asked_by, asked_at)
            VALUES (:key, :number, :text, :choices, :actor, :now)""",
            key=key,
            number=len(asked) + 1,
            text=text,
            choices=json.dumps(offered),
            actor=validation.actor(ctx),
            now=ctx.now(),
        )
        queue_rows.withdraw(ctx, [task], Code.UNANSWERED, "has asked a question about it")
        versions.advance(ctx, found)
        events.record(ctx, task, EventType.ASKED, number=len(asked) + 1, text=text, choices=offered or None)
        search_index.update(ctx, [key])
        return Change(reads.show(ctx, task))


def answer(ctx: Context, task: str, text: str, *, number: int | None = None, other: bool = False) -> Change:
    """Answer a question, with one of its choices unless `other` is set. Only a person can."""
    text = validation.filled("the answer", text)
    with ctx.write():
        found, key = reads.show(ctx, task), reads.key_of(ctx, task)
        refusals.require_human(ctx.actor, f"answer a question on {task}", command("inbox"))
        question = _unanswered_question(ctx, task, key, number)
        if question.choices and not other:
            text = _choice(task, question, text)
        ctx.store.change(
            "UPDATE questions SET answer = :text, answered_by = :actor, answered_at = :now"
            " WHERE task = :key AND number = :number",
            text=text,
            actor=validation.actor(ctx),
            now=ctx.now(),
            key=key,
            number=question.number,
        )
        versions.advance(ctx, found)
        events.record(ctx, task, EventType.ANSWERED, number=question.number, text=text)
        search_index.update(ctx, [key])
        return Change(reads.show(ctx, task))


def questions_of(ctx: Context, key: int) -> list[Question]:
    rows = ctx.store.rows(
        """SELECT number, text, choices, asked_by, asked_at, answer, answered_by, answered_at
        FROM questions WHERE task = :key ORDER BY number""",
        key=key,
    )
    return [
        Question(number, text, json.loads(choices), asker, moment(asked), reply, by, maybe_moment(answered))
        for number, text, choices, asker, asked, reply, by, answered in rows
    ]


def unanswered(ctx: Context, task: str) -> list[str]:
    """The task's unanswered questions, each with its number."""
    asked = questions_of(ctx, reads.key_of(ctx, task))
    return [f"question {each.number}: {each.text}" for each in asked if each.answer is None]


def _unanswered_question(ctx: Context, task: str, key: int, number: int | None) -> Question:
    """The unanswered question with this number, or the task's only unanswered question if `number` is None."""
    waiting = [
        each for each in questions_of(ctx, key) if each.answer is None and number in (None, each.number)
    ]
    if not waiting:
        which = "" if number is None else f" {number}"
        raise Refusal(
            Code.NOT_FOUND, f"{task} has no unanswered question{which}", hint=task_command("show", task)
        )
    if len(waiting) > 1:
        raise Refusal(
            Code.INVALID,
            f"{task} has {len(waiting)} unanswered questions: say which one with --question N",
            missing=[f"question {each.number}: {each.text}" for each in waiting],
            hint=command("inbox"),
        )
    return waiting[0]


def _choice(task: str, question: Question, text: str) -> str:
    """The choice that an answer names by its text or its number. Any other answer is refused."""
    # Match a choice's text before its position, because the choices may themselves be numbers.
    spellings = {str(number): choice for number, choice in enumerate(question.choices, 1)}
    spellings |= {choice.casefold(): choice for choice in question.choices}
    if text in question.choices or text.casefold() in spellings:
        return text if text in question.choices else spellings[text.casefold()]
    raise Refusal(
        Code.INVALID,
        "that is none of the question's choices. Give one by its words or its number, or answer freely",
        missing=[f"{number}: {choice}" for number, choice in enumerate(question.choices, 1)],
        hint=task_command("answer", task, "--question", str(question.number), "--other", "--", text),
    )
