"""The merge queue's batches, against verifying each attempt alone."""

import json
import random
from collections.abc import Iterator

import graphs
from harness import COMMISSION, Row, bench, faster

_TASKS, _AGENTS, _VERIFY_SECONDS = 32, 16, 3
# An agent works for a second. One whose task is listed in $BAD leaves a broken file at its first attempt.
_AGENT = """sleep 1; result=good
if [ ! -e "$COMMISSION_TASK" ]; then case " $BAD " in *" $COMMISSION_TASK "*) result=broken;; esac; fi
echo $result > "$COMMISSION_TASK"; git add "$COMMISSION_TASK"; git commit -qm Work"""


def queue() -> Iterator[Row]:
    for label, failing, target in (
        ("all good", 0, 4),
        ("one in 16 fails its first attempt", _TASKS // 16, 2),
        ("one in three does", round(_TASKS / 3), 0.9),
    ):
        bad = [f"shop-{number}" for number in random.Random(failing).sample(range(1, _TASKS + 1), failing)]
        (batched, runs), (alone, runs_alone) = _night(bad), _night(bad, batch=1)
        yield faster(f"{_TASKS} tasks, {label}: {runs} verifies against {runs_alone}", batched, alone, target)


def _night(bad: list[str], **queue: int) -> tuple[float, int]:
    """The seconds that a fleet takes to land every task, and how often it verifies."""
    with bench() as b:
        count = b.folder / "verifies"
        verify = f"echo >> {count}; sleep {_VERIFY_SECONDS}; ! git grep -q broken"
        b.configure(hooks={"verify": [verify]}, queue=queue)
        graphs.fill(b, [{"title": "A task"}] * _TASKS)
        b.settle()
        fleet = ("fleet", "--agents", _AGENTS, "--land", "--json")
        took = b.time(COMMISSION, *fleet, "--", "sh", "-ec", _AGENT, BAD=" ".join(bad))
        summary = json.loads(b.last)
        assert (len(summary["landed"]), summary["failed_attempts"]) == (_TASKS, len(bad)), summary
        return took, len(count.read_text())
