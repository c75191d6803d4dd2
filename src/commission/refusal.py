"""Refusals are data: what was refused, what is missing, and a command that helps."""

import errno
import shlex
from collections.abc import Iterable
from enum import StrEnum


class Code(StrEnum):
    USAGE = "usage"
    INVALID = "invalid"
    NOT_FOUND = "not_found"
    NO_REPOSITORY = "no_repository"
    STORE_TOO_NEW = "store_too_new"
    STORE_UNUSABLE = "store_unusable"
    NOT_EMPTY = "not_empty"
    VERSION_CONFLICT = "version_conflict"
    RETRY_CONFLICT = "retry_conflict"
    CYCLE = "cycle"
    BLOCKED = "blocked"
    ON_HOLD = "on_hold"
    UNANSWERED = "unanswered"
    OPEN_CHILDREN = "open_children"
    UNCHECKED_CRITERIA = "unchecked_criteria"
    NEEDS_APPROVAL = "needs_approval"
    MISSING_EVIDENCE = "missing_evidence"
    WRONG_STATUS = "wrong_status"
    NOTHING_READY = "nothing_ready"
    HELD = "held"
    NOT_CLAIMED = "not_claimed"
    SUPERSEDED = "superseded"
    HUMAN_ONLY = "human_only"
    OWNER_ONLY = "owner_only"
    BAD_CONFIG = "bad_config"
    BAD_ENV_FILE = "bad_env_file"
    UNTRUSTED = "untrusted"
    BAD_PROVIDER = "bad_provider"
    NO_WORKSPACE = "no_workspace"
    WORKSPACE_EXISTS = "workspace_exists"
    BAD_REF = "bad_ref"
    BASE_LACKS_BLOCKERS = "base_lacks_blockers"
    PORT_TAKEN = "port_taken"
    HOOK_FAILED = "hook_failed"
    STEP_FAILED = "step_failed"
    GIT_FAILED = "git_failed"
    UNSAVED_WORK = "unsaved_work"
    NO_COMMITS = "no_commits"
    CONFLICT = "conflict"
    CHECKOUT_IN_THE_WAY = "checkout_in_the_way"
    AGENT_RUNNING = "agent_running"
    PAUSED = "paused"
    CANNOT_START = "cannot_start"
    NO_DAEMON = "no_daemon"
    SERVICE_FAILED = "service_failed"
    MISSING_TOOL = "missing_tool"
    DAMAGED = "damaged"
    DISK_FULL = "disk_full"
    UNAUTHORIZED = "unauthorized"
    FORBIDDEN = "forbidden"
    TOO_LARGE = "too_large"


class Refusal(Exception):
    """A request that was turned down. Nothing of it was stored."""

    def __init__(self, code: Code, message: str, *, hint: str, missing: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.hint = hint
        self.missing = tuple(missing)

    def as_json(self) -> dict[str, object]:
        return {"code": self.code, "message": self.message, "missing": self.missing, "hint": self.hint}


def command(*words: str) -> str:
    """A commission command line that can be pasted into a shell."""
    return shlex.join(["commission", *words])


def disk_full(detail: str) -> Refusal:
    message = f"the disk is full ({detail}). Free some room and try again; nothing was lost"
    return Refusal(Code.DISK_FULL, message, hint=command("doctor"))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
