"""What the state file says of a workspace. No field can hold a variable's value.

A field with an `alias` is stored under that name. Stored names change only through a migration.
"""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from commission.home import Home
from commission.host import presence, start_ids
from commission.host.locks import Lock

# Folder names start with this. git names a worktree's admin folder after its folder.
FOLDER_PREFIX = "cm-"
CONFIG_FILE = ".commission.json"
# In the environment of every process that commission starts: its workspace's id, a slash, and its run's.
OWNER_VARIABLE = "COMMISSION_OWNER"


@dataclass(frozen=True)
class Process:
    pid: int
    start_id: str = field(metadata={"alias": "birthmark"})
    # The file in which a lock is held while the process lives, if there is such a lock.
    presence: str = field(default="", compare=False)

    @staticmethod
    def of(pid: int) -> "Process | None":
        start_id = start_ids.of(pid)
        if start_id is None:
            return None
        return Process(pid, start_id, presence.own_file() if pid == os.getpid() else "")

    @property
    def local_pid(self) -> int | None:
        """The pid that this very process has for us. None if it has ended, or is out of our sight."""
        return start_ids.local_pid(self.pid, self.start_id)

    @property
    def alive(self) -> bool:
        """Whether the process still runs. One that we cannot see counts as alive, unless its lock shows otherwise."""
        running = start_ids.is_running(self.pid, self.start_id)
        if running is None:
            return not (self.presence and presence.is_released(self.presence, self.pid, self.start_id))
        return running

    @property
    def out_of_reach(self) -> bool:
        """Whether the process lives where we cannot stop it, as when it is outside our sandbox."""
        return not start_ids.reachable_pid(self.pid, self.start_id) and self.alive


@dataclass(frozen=True)
class Repository:
    git_dir: str
    # The main checkout as git knows it, which is `git_dir` if git calls the repository bare.
    registered_root: str = field(metadata={"alias": "root"})

    @property
    def root(self) -> str:
        """The main checkout. In a bare clone, that is the user's worktree for the default branch, if there is one."""
        is_bare_clone = self.registered_root == self.git_dir
        return (_default_worktree(self.git_dir) if is_bare_clone else None) or self.registered_root

    @property
    def bare(self) -> bool:
        return self.root == self.git_dir

    def own(self, name: str) -> Path:
        """Return the path of one of commission's own files inside the git folder."""
        folder = Path(self.git_dir, "commission")
        folder.mkdir(exist_ok=True)
        return folder / name

    def lock(self) -> Lock:
        """Return the lock for git's lists of worktrees, branches and settings, which git does not guard well."""
        return Lock(str(self.own("lock")))


def _default_worktree(git_dir: str) -> str | None:
    """The worktree that has the default branch checked out, or else one that is named after that branch."""
    found: dict[bool, str] = {}
    with suppress(OSError):
        head = Path(git_dir, "HEAD").read_bytes()
        # With reftable every HEAD file is the same placeholder.
        is_known = not head.endswith(b"/.invalid\n")
        names = [os.fsdecode(head).strip().rpartition("/")[2]] if is_known else ["main", "master", "trunk"]
        for name in sorted(os.listdir(f"{git_dir}/worktrees")):
            if name.startswith(FOLDER_PREFIX):
                continue
            admin = Path(git_dir, "worktrees", name)
            with suppress(OSError):
                has_branch = is_known and (admin / "HEAD").read_bytes() == head
                link = admin / os.fsdecode((admin / "gitdir").read_bytes()).removesuffix("\n")
                if (has_branch or name in names) and link.is_file():
                    found[has_branch] = os.path.realpath(link.parent)
    return found.get(True) or found.get(False)


class Phase(StrEnum):
    BUILDING = "building"
    # A spare that has no worktree yet, but a used tree to be made of.
    USED = "used"
    REFRESHING = "refreshing"
    SPARE = "spare"
    PREPARING = "preparing"
    READY = "ready"
    REMOVING = "removing"

    @property
    def settled(self) -> bool:
        """Whether the phase is a resting one.

        In any other phase, some process has the workspace's lock, or died while it was changing the
        workspace.
        """
        return self in (Phase.USED, Phase.SPARE, Phase.READY)


@dataclass(frozen=True)
class Agent:
    """The process whose life keeps the claim alive."""

    run: str
    claim: str
    lease: float
    # Whether the claim is released when the agent exits. If not, its holder keeps it with an ordinary lease.
    release: bool
    # False for a pid that is only watched, and so never signalled.
    launched: bool
    # Until the process has started, the keeper is the command that is about to start it.
    keeper: Process | None = None
    process: Process | None = None
    # True if the holder goes on renewing the claim after the agent exits, as a fleet does. The lease then
    # stays short.
    tended: bool = False

    @property
    def alive(self) -> bool:
        if self.process and self.process.alive:
            return True
        return bool((self.launched or not self.process) and self.keeper and self.keeper.alive)


@dataclass(frozen=True)
class ServiceRun:
    id: str
    port: int | None
    keeper: Process | None = None
    # The service's processes at the time that it finished starting.
    members: tuple[Process, ...] = ()

    @property
    def running(self) -> bool:
        return bool(self.keeper and self.keeper.alive)


@dataclass(frozen=True)
class Workspace:
    id: str
    path: str
    repository: Repository
    project: str
    phase: Phase
    # A full ref name, or a commit.
    base: str
    # Where the worktree started.
    commit: str
    # Seconds since 1970: when a spare was built or recycled, or when the task's workspace came up.
    since: float
    # Whether it lies in the store's own folder, not under a configured root.
    in_home: bool = True
    # Empty in a spare.
    task: str = ""
    slug: str = ""
    claim: str = ""
    actor: str = ""
    branch: str = ""
    made_branch: bool = False
    # The remote branch that a branch made for `--branch` is to follow.
    follows: str = ""
    # Whether taking the workspace down, or undoing it, ends the claim.
    ends_claim: bool = False
    warm: bool = False
    # The providers that have started, and the teardown hooks that are due.
    steps: tuple[str, ...] = ()
    pending_hooks: tuple[str, ...] = field(default=(), metadata={"alias": "owes"})
    ports: dict[str, int] = field(default_factory=dict)
    env_files: tuple[str, ...] = ()
    env_keys: tuple[str, ...] = ()
    # The variables that hooks and providers have set, each with its env file.
    generated: dict[str, str] = field(default_factory=dict)
    secret_files: tuple[str, ...] = ()
    # When the worktree was created and when it became ready, in nanoseconds by the file system's clock. Files
    # last changed between the two were written by commission or its hooks.
    born_ns: int = 0
    ready_ns: int = 0
    # When it was last finished as a spare, by the same clock.
    sealed_ns: int = 0
    agent: Agent | None = None
    # How the last agent ended, as the text of an `Exit`.
    ending: str = ""
    # What hooks and `exec` left running.
    strays: tuple[Process, ...] = ()
    services: dict[str, ServiceRun] = field(default_factory=dict)
    # While a command runs hooks in a workspace whose phase stays READY, their run id. Otherwise empty.
    busy: str = ""
    # The commit of its branch that is known to have landed, even if the base has it only as a copy.
    landed: str = ""
    # Whether it is a verifier: a workspace of no task, in which commits are built and verified. It is in the
    # phase SPARE between uses, but is never handed out.
    verifier: bool = False
    # While it goes down, the id of the spare that its folder is to become.
    successor: str = ""
    # Whether it is a spare that has taken the place of a workspace.
    recycled: bool = False

    @property
    def unsettled(self) -> bool:
        return bool(self.busy) or not self.phase.settled

    @property
    def label(self) -> str:
        """What to call the record in a message. One with a claim and no task is the intent of an `up`."""
        if self.verifier:
            return "a verifier"
        return self.task or ("an `up`" if self.claim else "a spare")

    @property
    def name(self) -> str:
        """What hooks and placeholders get as the task. A verifier has a name that no task has.

        What its hooks make or remove under that name thus never belongs to a task's workspace.
        """
        return self.id if self.verifier else self.task

    @property
    def intact(self) -> bool:
        return os.path.lexists(f"{self.path}/.git") and os.path.isdir(self.admin)

    @property
    def deleted(self) -> bool:
        """Whether the workspace's folder was deleted, and is not just out of reach, as on an unmounted disk."""
        parent = os.path.dirname(self.path)
        reachable = self.in_home or os.path.isdir(parent)
        return reachable and os.path.isdir(self.repository.git_dir) and not os.path.lexists(self.path)

    @property
    def is_merging(self) -> bool:
        """Whether a merge has stopped in the worktree, as at a conflict."""
        return os.path.exists(f"{self.admin}/MERGE_HEAD")

    @property
    def folder(self) -> Path:
        return Path(self.path)

    @property
    def admin(self) -> str:
        """The worktree's own folder inside the repository's git folder."""
        return f"{self.repository.git_dir}/worktrees/{self.id}"

    def contains(self, path: str) -> bool:
        return f"{path}/".startswith(f"{self.path}/")


def new_id() -> str:
    return FOLDER_PREFIX + os.urandom(4).hex()


def state_path(home: Home) -> str:
    return home.path("workspaces.json")


def any_unsettled(home: Home) -> bool:
    """Whether some task's workspace is being changed, or was left half done.

    Every task command asks this, so it reads the file as plain JSON. `State` would load pydantic.
    """
    try:
        records = json.loads(Path(state_path(home)).read_bytes())["workspaces"]
        return any(
            each.get("busy") or not Phase(each["phase"]).settled
            for each in records
            if each.get("claim") or each.get("task")
        )
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return False  # The next workspace command rebuilds a file that is missing or damaged.


def may_have_used_tree(home: Home) -> bool:
    """False if no record is in the phase `USED`. The recycler asks this all the time, so it parses nothing."""
    try:
        return f'"{Phase.USED}"'.encode() in Path(state_path(home)).read_bytes()
    except OSError:
        return False
