"""Refusals are data: what was refused, what is missing, and a command that helps."""

import errno
import shlex
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import Any


class Code(StrEnum):
    USAGE = "usage"  # The command line is wrong.
    INVALID = "invalid"  # A value is wrong, or past a limit.
    NOT_FOUND = "not_found"  # No such task, gate, field, question, service, log or kept work.
    NO_REPOSITORY = "no_repository"  # Not in a git repository, or the task's repository is gone.
    STORE_TOO_NEW = "store_too_new"  # The store, state file or backup is from a newer commission.
    STORE_UNUSABLE = "store_unusable"  # The file is no store, or cannot be opened.
    NOT_EMPTY = "not_empty"  # A backup goes only into a store that has no data.
    VERSION_CONFLICT = "version_conflict"  # The task has changed since you read it.
    RETRY_CONFLICT = "retry_conflict"  # The idempotency key served another request.
    CYCLE = "cycle"  # Tasks would wait on each other in a loop.
    BLOCKED = "blocked"  # It waits on an unfinished task.
    ON_HOLD = "on_hold"  # It is on hold, or an ancestor is.
    UNANSWERED = "unanswered"  # It waits for a person's answer.
    OPEN_CHILDREN = "open_children"  # It has unfinished children.
    UNCHECKED_CRITERIA = "unchecked_criteria"  # A criterion is not checked.
    NEEDS_APPROVAL = "needs_approval"  # It lacks a person's approval, or that is stale.
    MISSING_EVIDENCE = "missing_evidence"  # Its gate lacks evidence.
    REWRITTEN = "rewritten"  # The task's text has changed since its work began.
    TOO_LATE = "too_late"  # The task has landed, or its base is moving at this moment.
    WRONG_STATUS = "wrong_status"  # Its status does not allow that.
    NOTHING_READY = "nothing_ready"  # No task is ready for you.
    HELD = "held"  # Another holds the task.
    NOT_CLAIMED = "not_claimed"  # You hold no claim on it.
    SUPERSEDED = "superseded"  # Your claim has been replaced.
    HUMAN_ONLY = "human_only"  # Only a person may.
    OWNER_ONLY = "owner_only"  # Only the task's owner may.
    BAD_CONFIG = "bad_config"  # The config, or an agent's settings, with the place in it.
    BAD_ENV_FILE = "bad_env_file"  # An env file, with the line.
    UNTRUSTED = "untrusted"  # The config has commands that no person has seen.
    BAD_PROVIDER = "bad_provider"  # A plugin does not load, or a provider's need is not met.
    NO_WORKSPACE = "no_workspace"  # The task has no workspace.
    WORKSPACE_EXISTS = "workspace_exists"  # It has one that differs from what was asked.
    BAD_REF = "bad_ref"  # The base or branch cannot be used.
    BASE_LACKS_BLOCKERS = "base_lacks_blockers"  # The base lacks work that the task builds on.
    PORT_TAKEN = "port_taken"  # A pinned port, or a server's, is in use.
    HOOK_FAILED = "hook_failed"  # A hook failed; the message has its last lines.
    STEP_FAILED = "step_failed"  # A provider raised an error.
    GIT_FAILED = "git_failed"  # git failed; the message has what it said.
    UNSAVED_WORK = "unsaved_work"  # Work is not committed; `missing` lists it.
    NO_COMMITS = "no_commits"  # The branch has no work of its own.
    CONFLICT = "conflict"  # The branch does not merge.
    SECRET = "secret"  # A commit or a text holds a known secret; the message names its variable.
    UNFIT_COMMIT = "unfit_commit"  # It has conflict markers, or a gitlink or link that leads nowhere.
    UNSHOWN_COMMITS = "unshown_commits"  # It would take along commits that its diff leaves out.
    DEQUEUED = "dequeued"  # The task was taken out of the merge queue.
    CHECKOUT_IN_THE_WAY = "checkout_in_the_way"  # git would not move the base.
    AGENT_RUNNING = "agent_running"  # An agent, service or fleet is in the way.
    PAUSED = "paused"  # A fleet could not go on; its JSON has the summary beside the `error`.
    CANNOT_START = "cannot_start"  # A program does not start.
    NO_DAEMON = "no_daemon"  # The daemon is needed, and switched off or out of reach.
    SERVICE_FAILED = "service_failed"  # A service's port did not answer.
    MISSING_TOOL = "missing_tool"  # The repository needs a program that is not set up.
    DAMAGED = "damaged"  # The workspace's folder is gone, or git no longer knows it.
    DISK_FULL = "disk_full"  # Free some room and repeat the command.
    UNAUTHORIZED = "unauthorized"  # The request has no token that is in force.
    FORBIDDEN = "forbidden"  # The token's scope, or the request's `Host` or `Origin`.
    TOO_LARGE = "too_large"  # The request's body is past the limit.


class Hint(str):
    """A commission command that helps. It is the line to paste into a shell, and also holds its parts as data.

    A hint that runs another program, such as git, is a plain `str`.
    """

    name: str
    task: str | None
    arguments: Mapping[str, Any]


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


def command(name: str, *words: str) -> Hint:
    """The hint to run the command `name`, such as `workspace list`, with further words."""
    hint = Hint(shlex.join(["commission", *name.split(), *words]))
    hint.name, hint.task, hint.arguments = name, None, {}
    return hint


def task_command(name: str, task: str, *words: str, **arguments: bool | list[int] | dict[str, str]) -> Hint:
    """The hint to run a command on one task.

    `arguments` are those that the command's MCP tool takes too. True is written as a flag, a list as its
    items, and a dict as `KEY=VALUE` words.
    """
    spelled = []
    for key, value in arguments.items():
        if isinstance(value, dict):
            spelled += [f"{kind}={ref}" for kind, ref in value.items()]
        elif isinstance(value, list):
            spelled += map(str, value)
        elif value:
            spelled.append(f"--{key}")
    hint = command(name, task, *spelled, *words)
    hint.task, hint.arguments = task, arguments
    return hint


def disk_full(detail: str) -> Refusal:
    message = f"the disk is full ({detail}). Free some room and try again; nothing was lost"
    return Refusal(Code.DISK_FULL, message, hint=command("doctor"))


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
