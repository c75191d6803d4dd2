"""Whose fault a setback is: the task's, which spends an attempt, or nobody's. Like the machine, this does no I/O."""

import re

from commission.core.model.fleets import Outcome
from commission.orchestrator.fleet.messages import StepResult, Verb
from commission.refusal import Code, Refusal
from commission.workspace.state.exits import Cause, Exit

_OUTAGE_CODES = (
    Code.UNTRUSTED, Code.BAD_CONFIG, Code.BAD_PROVIDER, Code.DISK_FULL, Code.NO_REPOSITORY, Code.STORE_TOO_NEW,
    Code.STORE_UNUSABLE,
)  # fmt: skip
# Every task may meet these, but so may one alone: through its own env file, or a file that only it changes.
_MAYBE_OUTAGE_CODES = (
    Code.BAD_ENV_FILE, Code.CANNOT_START, Code.MISSING_TOOL, Code.CHECKOUT_IN_THE_WAY, Code.UNSHOWN_COMMITS,
)  # fmt: skip


_TASK_UNAVAILABLE_CODES = (
    Code.HELD, Code.SUPERSEDED, Code.NOT_CLAIMED, Code.WRONG_STATUS, Code.HUMAN_ONLY, Code.OWNER_ONLY,
    Code.OPEN_CHILDREN, Code.BASE_LACKS_BLOCKERS, Code.AGENT_RUNNING, Code.DAMAGED, Code.TOO_LATE,
)  # fmt: skip
# The task is offered again as soon as these are over, and no sooner.
_PASSING_CODES = (Code.BLOCKED, Code.ON_HOLD, Code.UNANSWERED, Code.DEQUEUED, Code.VERSION_CONFLICT)


def of_refusal(refusal: Refusal, verb: Verb, failed_hook: str | None) -> StepResult:
    """The result of a step that was refused. `failed_hook` is the kind of hook that failed, if that was why."""
    reason = "\n".join([refusal.message, *(f"- {item}" for item in refusal.missing)])
    if refusal.code in _OUTAGE_CODES:
        return StepResult(Outcome.DROPPED, reason, refusal.hint, outage=True)
    if refusal.code in _MAYBE_OUTAGE_CODES or failed_hook == "submit":
        return StepResult(Outcome.DROPPED, reason, refusal.hint, maybe_outage=True)
    if refusal.code in _PASSING_CODES:
        return StepResult(Outcome.DROPPED, reason, refusal.hint)
    if refusal.code in _TASK_UNAVAILABLE_CODES:
        return StepResult(Outcome.DROPPED, reason, refusal.hint, avoid=True)
    if refusal.code in (Code.NEEDS_APPROVAL, Code.REWRITTEN):
        return StepResult(Outcome.REVIEW, f"it waits for a person's approval\n{refusal.message}")
    return StepResult(Outcome.FAILED, f"{reason}\nHint: {refusal.hint}", idle=verb is Verb.START)


def of_fruitless_run(
    ending: Exit, output: bytes, quoted: str, outage_pattern: str, *, idle: bool
) -> StepResult:
    """The result of a run that left nothing to ship. `idle` says that it did not change the workspace at all.

    `output` is the end of what the agent printed, and `quoted` the same as it goes into the reason.
    `outage_pattern` matches what its vendor says at a usage limit or a lost login.
    """
    reason = f"The agent {ending}{', but changed nothing' if ending.succeeded else ''}{quoted}"
    if _reports_an_outage(outage_pattern, output, ending, idle=idle):
        return StepResult(Outcome.DROPPED, reason, outage=True)
    if idle and ending.could_not_run:
        return StepResult(Outcome.DROPPED, reason, maybe_outage=True)
    crashed = ending.cause is Cause.EXITED and not ending.succeeded
    return StepResult(Outcome.FAILED, reason, idle=idle and crashed, exit=ending)


def _reports_an_outage(pattern: str, output: bytes, ending: Exit, *, idle: bool) -> bool:
    if not pattern or (ending.succeeded and not idle):
        return False
    # An agent that did some work may have hit its limit, but may also just be describing its task. So less of
    # its output is searched.
    tail = output[-2000:] if idle else output[-200:]
    return re.search(pattern, tail.decode(errors="replace"), re.I) is not None
