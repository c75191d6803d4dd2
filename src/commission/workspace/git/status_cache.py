"""Which files each workspace has changed, remembered for as long as the daemon sees no file event there.

The daemon makes a folder for each workspace that it watches, and unlinks the entry in it at every event.
A reader opens the entry before it asks git. If an edit happens meanwhile, the outdated answer goes to an
unlinked file and is never read.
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
# A notice to the daemon that someone has listed workspaces, so the watches that it dropped are useful again.
LISTED = "listed"

# A watch costs about 1 KB in the daemon and as much in the kernel. Workspaces that do not fit in this limit
# are not cached, and git is asked each time.
MOST_WATCHES = 60_000


def watch_budget() -> int:
    """Return how many folders the daemon may watch. Half the user's limit is left for editors and servers."""
    return min(MOST_WATCHES, (system.watch_limit() or 2 * MOST_WATCHES) // 2)


def cache_folder(home: Home, daemon: tuple[int | None, str]) -> Path:
    """Return the cache folder of one run of the daemon. Its entries are valid only while that daemon watches."""
    return Path(home.run, "status", f"{daemon[0]}-{daemon[1].replace('/', '-')}")


@dataclass(frozen=True)
class WorktreeStatus:
    # A line for each uncommitted or untracked file: git's two status letters, a space, and the path.
    lines: list[str]
    # A random value that is new each time git is asked. While it stays the same, so do those files' contents.
    token: str

    @property
    def paths(self) -> list[str]:
        return [line[3:] for line in self.lines]


def of(
    home: Home, workspaces: Sequence[Workspace], heads: Sequence[str | None]
) -> list[WorktreeStatus | None]:
    """Return each workspace's status, from the cache if possible. An item is None if git cannot tell."""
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
            with suppress(OSError):  # The folder is missing if the workspace is not watched.
                entry = stack.enter_context(open(cache / workspace.id / ENTRY, "w"))
            found[place] = status = fresh(workspace)
            if entry and status:
                json.dump([keys[place], status.lines, status.token], entry)

    if stale := [place for place, status in enumerate(found) if status is None]:
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(ask, stale))
    return found


def fresh(workspace: Workspace) -> WorktreeStatus | None:
    """Ask git for a workspace's status, bypassing the cache. Return None if git cannot tell."""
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
