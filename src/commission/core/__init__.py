"""The task graph: every write and every derivation."""

from commission.core.claims import (
    DEFAULT_LEASE,
    claim,
    claim_next,
    end_claim,
    heartbeat,
    release,
    renew,
    standings,
)
from commission.core.holders import authorize, held, holds
from commission.core.links import finished_blockers
from commission.core.model import Actor, Change, Claim, Context, Project, Standing, Status, Task, TaskType
from commission.core.projects import (
    all_projects,
    find_project,
    get_project,
    move_project,
    register_project,
    set_prefix,
)
from commission.core.reads import children, list_tasks, next_task, ready, show
from commission.core.tasks import add
from commission.core.transitions import transition

__all__ = [
    "DEFAULT_LEASE",
    "Actor",
    "Change",
    "Claim",
    "Context",
    "Project",
    "Standing",
    "Status",
    "Task",
    "TaskType",
    "add",
    "all_projects",
    "authorize",
    "children",
    "claim",
    "claim_next",
    "end_claim",
    "find_project",
    "finished_blockers",
    "get_project",
    "heartbeat",
    "held",
    "holds",
    "list_tasks",
    "move_project",
    "next_task",
    "ready",
    "register_project",
    "release",
    "renew",
    "set_prefix",
    "show",
    "standings",
    "transition",
]
