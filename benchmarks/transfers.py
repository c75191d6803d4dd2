"""Import against reading the same lines, and how import, backup and restore grow."""

import json
from collections.abc import Iterator

import graphs
from harness import COMMISSION, PYTHON, Bench, Row, at_most, bench, medians, within

_IN_PROCESS = """
import json, sys, tempfile, time, commission
raw = open("../issues.jsonl", "rb").read()
lines = raw.decode().split("\\n")[:-1]
with tempfile.TemporaryDirectory(dir="..") as folder, commission.connect(db=folder + "/commission.db") as session:
    run = commission.import_beads
    commission.ready(session)
    started = time.perf_counter()
    run(session, raw) if sys.argv[1] == "import" else [json.loads(line) for line in lines]
    print(time.perf_counter() - started)
"""
_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def _write_issues(b: Bench, size: int) -> None:
    """As in the exports of real projects: most are closed, and most have a link."""
    when = "2026-01-05T10:{:02}:07.123456789-08:00".format
    with (b.folder / "issues.jsonl").open("w") as file:
        for n, task in enumerate(graphs.plan("chains", size)):
            closed = {"status": "closed", "closed_at": when(59), "close_reason": "Done"} if n % 5 else {}
            links = [
                {"issue_id": f"bd-{n}", "depends_on_id": f"bd-{ref}", "type": "blocks", "created_at": when(1)}
                for ref in task.get("after", ())
            ]
            issue = {
                "id": f"bd-{n}",
                "title": task["title"],
                "description": task["description"],
                "status": "open",
            }
            issue |= {
                "priority": n % 4,
                "issue_type": "task",
                "created_at": when(n % 50),
                "updated_at": when(55),
            }
            print(json.dumps(issue | closed | ({"dependencies": links} if links else {})), file=file)


def transfers() -> Iterator[Row]:
    times, peaks = {}, {}
    for size in (10_000, 100_000):
        with bench() as b:
            _write_issues(b, size)
            trials = (
                lambda what=what: float(b.run(PYTHON, "-c", _IN_PROCESS, what)) for what in ("import", "read")
            )
            yield within(
                f"import of {size:,} issues in process, against `json.loads`", *medians(3, *trials), 15
            )
            direct = {"COMMISSION_NO_DAEMON": "1"}
            other = direct | {"COMMISSION_DB": str(b.folder / "other" / "commission.db")}
            times["import beads", size] = b.time(COMMISSION, "import", "beads", "../issues.jsonl")
            times["backup", size] = b.time(COMMISSION, "backup", "../copy")
            times["restore", size] = b.time(COMMISSION, "restore", "../copy", **other)
            peaks[size] = float(b.run(PYTHON, "-c", _PEAK, COMMISSION, "backup", "../copy", **direct))
    for name in ("import beads", "backup", "restore"):
        yield within(f"`{name}`, 100,000 tasks against 10,000", times[name, 100_000], times[name, 10_000], 12)
    yield at_most(
        "what `backup`'s peak memory gains from 10,000 tasks to 100,000",
        peaks[100_000] - peaks[10_000],
        10,
        "MB",
    )
