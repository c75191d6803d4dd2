"""How soon a dead agent's task can be taken again."""

import os
import signal
import time
from collections.abc import Iterator

from harness import COMMISSION, Row, at_most, bench


def handover() -> Iterator[Row]:
    with bench() as b:
        task = b.json("add", "A task")["id"]

        def once() -> float:
            # The worst case: it leaves a child behind that has to be killed.
            agent = "(trap '' TERM; exec sleep 600) & exec sleep 600"
            b.run(COMMISSION, "workspace", "run", task, "--detach", "--", "sh", "-c", agent)
            os.kill(b.json("workspace", "list")[0]["agent"]["pid"], signal.SIGKILL)
            started = time.perf_counter()
            while not b.json("show", task)["ready"]:
                time.sleep(0.02)
            return time.perf_counter() - started

        yield at_most(
            "from an agent's SIGKILL until its task is ready, worst of 10",
            max(once() for _ in range(10)),
            2,
            "s",
        )
