"""Which files each workspace has changed, remembered for as long as the daemon sees no file event there.

The daemon makes a folder for each workspace that it watches, and unlinks the entry in it at every event.
A reader opens the entry before it asks git, so an answer that an edit overtook is written to no file.
"""

import json
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from commission.home import Home
from commission.host import daemon_control, system
from commission.refusal import Refusal
from commission.workspace.git.command import Git
from commission.workspace.state import files
from commission.workspace.state.records import Workspace

ENTRY = "changed"
# A notice to the daemon: someone has looked, so watches that it dropped are worth having again.
LISTED = "listed"

# Each costs about 1 KB in the daemon and as much in the kernel. Workspaces beyond this are asked of git.
MOST_WATCHES = 60_000


def watch_budget() -> int:
    """Half of the user's watches are left for editors and dev servers."""
    return min(MOST_WATCHES, (system.watch_limit() or 2 * MOST_WATCHES) // 2)


def cache_folder(home: Home, daemon: tuple[int | None, str]) -> Path:
    """Named for one daemon's life, since nobody was watching before it or after."""
    return Path(home.run, "status", f"{daemon[0]}-{daemon[1].replace('/', '-')}")


@dataclass(frozen=True)
class WorktreeStatus:
    # Each uncommitted or untracked file, after git's two letters for it and a space.
    lines: list[str]
    # New whenever git is asked again. While it is the same, so is the content of those files.
    token: str

    @property
    def paths(self) -> list[str]:
        return [line[3:] for line in self.lines]


def of(
    home: Home, workspaces: Sequence[Workspace], heads: Sequence[str | None]
) -> list[WorktreeStatus | None]:
    """None where git cannot tell."""
    cache = cache_folder(home, daemon_control.identity(home))
    keys = [
        [
            head,
            files.signature(f"{each.admin}/index"),
            files.signature(f"{each.repository.git_dir}/info/exclude"),
        ]
        for each, head in zip(workspaces, heads, strict=True)
    ]
    found = [_recall(f"{cache}/{each.id}/{ENTRY}", key) for each, key in zip(workspaces, keys, strict=True)]

    def ask(place: int) -> None:
        workspace = workspaces[place]
        with ExitStack() as stack:
            entry = None
            with suppress(OSError):  # It is not watched.
                entry = stack.enter_context(open(cache / workspace.id / ENTRY, "w"))
            found[place] = status = fresh(workspace)
            if entry and status:
                json.dump([keys[place], status.lines, status.token], entry)

    if stale := [place for place, status in enumerate(found) if status is None]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(ask, stale))
    return found


def fresh(workspace: Workspace) -> WorktreeStatus | None:
    git = Git().at(workspace.path)
    try:
        code, listing, _ = git.attempt("status", "--porcelain", "-z", "--no-renames", "-uall")
    except Refusal:
        if os.path.isdir(workspace.path):
            raise
        return None
    return WorktreeStatus(os.fsdecode(listing).split("\0")[:-1], os.urandom(8).hex()) if code == 0 else None


def _recall(entry: str, key: object) -> WorktreeStatus | None:
    try:
        with open(entry, "rb", buffering=0) as file:
            known, lines, token = json.loads(file.read())
    except (OSError, ValueError):
        return None
    return WorktreeStatus(lines, token) if known == key else None
