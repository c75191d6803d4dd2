"""The task graph: every write and every derivation.

These are the parts that nearly every command needs. The rest is imported by its module, so that a command
that runs without the daemon loads only what it uses; `commission.library` has it all in one place.
"""

from commission.core.editing.create import add, add_scratch
from commission.core.graph.links import finished_blockers
from commission.core.model.enums import Status, TaskType
from commission.core.model.records import Actor, Change, Claim, Context, Project, Standing, Task
from commission.core.query.lists import list_tasks, next_task, page, ready
from commission.core.query.permissions import require_human
from commission.core.query.projects import (
    all_projects,
    find_project,
    get_project,
    move_project,
    register_project,
    set_prefix,
)
from commission.core.query.reads import show
from commission.core.workflow.authorization import authorize, held, is_holder
from commission.core.workflow.claims import (
    DEFAULT_LEASE,
    claim,
    claim_next,
    end_claim,
    heartbeat,
    release,
    renew,
    standings,
)
from commission.core.workflow.transitions import transition

__all__ = [
    "DEFAULT_LEASE", "Actor", "Change", "Claim", "Context", "Project", "Standing", "Status", "Task", "TaskType",
    "add", "add_scratch", "all_projects", "authorize", "claim", "claim_next", "end_claim", "find_project",
    "finished_blockers", "get_project", "heartbeat", "held", "is_holder", "list_tasks", "move_project", "next_task",
    "page", "ready", "register_project", "release", "renew", "require_human", "set_prefix", "show", "standings",
    "transition",
]  # fmt: skip
