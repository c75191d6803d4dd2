import pytest

from commission.core.model.fleets import Outcome
from commission.orchestrator.fleet import outcomes
from commission.orchestrator.fleet.messages import Verb
from commission.refusal import Code, Refusal
from commission.workspace.state.exits import Cause, Exit


def verdict(result):
    if result.outage:
        return "outage"
    if result.maybe_outage:
        return "maybe an outage"
    return "idle failure" if result.idle else result.outcome


@pytest.mark.parametrize(
    ("ending", "output", "idle", "expected"),
    [
        (Exit.of_code(1), b"Traceback", False, Outcome.FAILED),
        (Exit.of_code(1), b"Traceback", True, "idle failure"),
        (Exit.of_code(0), b"Nothing to do", True, Outcome.FAILED),
        (Exit(Cause.TIMED_OUT, "2h"), b"", True, Outcome.FAILED),
        (Exit.of_code(127), b"not found", True, "maybe an outage"),
        (Exit.of_code(127), b"not found", False, Outcome.FAILED),
        (Exit.of_code(1), b"Usage limit reached", False, "outage"),
        (Exit.of_code(0), b"I added a usage limit", False, Outcome.FAILED),
        (Exit.of_code(1), b"usage limit" + b"." * 200, False, Outcome.FAILED),
    ],
)
def test_run_is_judged_by_its_exit_and_its_last_words(ending, output, idle, expected):
    assert verdict(outcomes.of_fruitless_run(ending, output, "", "usage limit", idle=idle)) == expected


@pytest.mark.parametrize(
    ("code", "hook", "expected"),
    [
        (Code.CONFLICT, None, Outcome.FAILED),
        (Code.HOOK_FAILED, "verify", Outcome.FAILED),
        (Code.HOOK_FAILED, "submit", "maybe an outage"),
        (Code.DISK_FULL, None, "outage"),
        (Code.ON_HOLD, None, Outcome.DROPPED),
        (Code.NEEDS_APPROVAL, None, Outcome.REVIEW),
    ],
)
def test_refused_shipping_spends_an_attempt_only_if_the_work_is_at_fault(code, hook, expected):
    assert verdict(outcomes.of_refusal(Refusal(code, "No", hint="true"), Verb.SHIP, hook)) == expected
