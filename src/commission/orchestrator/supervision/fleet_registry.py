"""The fleets that run on this machine: one small file each, which counts only while its process lives."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import TypeAdapter

from commission.home import Home
from commission.host import presence
from commission.workspace.state import files
from commission.workspace.state.records import Process


@dataclass(frozen=True)
class Entry:
    id: str
    git_dir: str
    agents: int
    pid: int
    start_id: str = field(metadata={"alias": "birthmark"})
    presence: str = ""

    @property
    def process(self) -> Process:
        return Process(self.pid, self.start_id, self.presence)


_FILE = TypeAdapter(Entry)


@contextmanager
def enlisted(home: Home, fleet: str, git_dir: str, agents: int) -> Iterator[None]:
    """Register this process as a fleet for the duration of the block."""
    presence.show_in(home)
    process = Process.of(os.getpid())
    assert process
    path = Path(home.private("run", "fleets"), f"{fleet}.json")
    entry = Entry(fleet, git_dir, agents, process.pid, process.start_id, process.presence)
    files.publish(path, _FILE.dump_json(entry, by_alias=True))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def living(home: Home, git_dir: str | None = None) -> list[Entry]:
    """Return the running fleets, of one repository or of all. The files of dead fleets are deleted."""
    found = []
    for path in Path(home.run, "fleets").glob("*.json"):
        with suppress(FileNotFoundError):
            entry = _FILE.validate_json(path.read_bytes())
            if not entry.process.alive:
                path.unlink()
            elif git_dir in (None, entry.git_dir):
                found.append(entry)
    return found
