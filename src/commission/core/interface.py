"""The one interface through which the orchestrator reaches tasks.

Each method is one named operation of core, and makes at most one write transaction. Its arguments and its
result are plain data, and facts about git are read before it begins (see `model.git_facts`). So a store on
another machine needs only another implementation of `_call`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import update_wrapper
from typing import Concatenate, ParamSpec, TypeVar

from commission.core.history import attempts
from commission.core.model.git_facts import GitContext
from commission.core.orchestration import (
    fleet_claims,
    fleet_selection,
    gate,
    merge_queue,
    merges,
    queries,
    repairs,
    workspace_claims,
)
from commission.core.orchestration.workspace_claims import Claimed, ClaimTerms, Occupant
from commission.core.query import lists, projects, queue_entries, reads
from commission.core.settings import registration
from commission.core.views import agent_context, details, explanations
from commission.core.views.agent_context import PRIMER, Bundle, Place
from commission.core.views.details import Detail
from commission.core.views.explanations import Why
from commission.core.workflow import claims, rewrites
from commission.core.workflow.authorization import new_nonce
from commission.core.workflow.claims import DEFAULT_LEASE

# With `core.model`, this is all of core that the orchestrator may import.
__all__ = [
    "DEFAULT_LEASE", "PRIMER", "Bundle", "ClaimTerms", "Claimed", "Detail", "LocalTasks", "Occupant", "Place",
    "Tasks", "Why", "new_nonce",
]  # fmt: skip

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def _method(
    operation: Callable[Concatenate[GitContext, _Arguments], _Result],
) -> Callable[Concatenate["Tasks", _Arguments], _Result]:
    """Wrap an operation of core as a method of `Tasks` that runs it through `_call`."""

    def method(tasks: "Tasks", /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        return tasks._call(operation, *args, **kwargs)

    update_wrapper(method, operation, updated=())
    return method


class Tasks(ABC):
    @abstractmethod
    def _call(
        self,
        operation: Callable[Concatenate[GitContext, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Run one of the operations below for the caller."""

    # The store and its projects
    write_counter = _method(queries.write_counter)
    store_damage = _method(queries.store_damage)
    all_projects = _method(projects.all_projects)
    find_project = _method(projects.find_project)
    project_of = _method(projects.get_project)
    registered_project = _method(queries.registered_project)
    own_project = _method(queries.own_project)
    set_prefix = _method(registration.set_prefix)
    move_project = _method(registration.move_project)

    # Reading tasks
    show = _method(reads.show)
    show_all = _method(reads.show_all)
    list_tasks = _method(lists.list_tasks)
    next_task = _method(lists.next_task)
    finished_blockers = _method(queries.finished_blockers)
    detail = _method(details.detail)
    why = _method(explanations.why)
    bundle = _method(agent_context.bundle)
    prime = _method(agent_context.prime)

    # Claims and leases
    authorize = _method(queries.authorize)
    authorize_shipping = _method(queries.authorize_shipping)
    require_own_task = _method(queries.require_own_task)
    is_holder = _method(queries.is_holder)
    lease_states = _method(claims.lease_states)
    renew_leases = _method(claims.renew_leases)
    end_claim = _method(claims.end_claim)

    # Workspaces
    claim_for_workspace = _method(workspace_claims.claim_for_workspace)
    file_for_workspace = _method(workspace_claims.file_for_workspace)
    find_claim = _method(workspace_claims.find_claim)
    give_back = _method(workspace_claims.give_back)
    record_purge = _method(workspace_claims.record_purge)

    # Shipping
    require_shippable = _method(gate.require_shippable)
    allow_secrets = _method(gate.allow_secrets)
    pull_request = _method(merges.pull_request)
    was_submitted = _method(merges.was_submitted)
    record_submitted = _method(merges.record_submitted)
    record_merged = _method(merges.record_merged)

    # The merge queue
    queued = _method(queue_entries.pending)
    entries_of = _method(queue_entries.latest)
    projects_with_entries = _method(queue_entries.projects_in)
    enqueue = _method(merge_queue.enqueue)
    leave_unattended = _method(merge_queue.leave_unattended)
    dequeue = _method(merge_queue.dequeue)
    set_entries = _method(merge_queue.set_entries)
    refuse_entry = _method(merge_queue.refuse_entry)
    park_entry = _method(merge_queue.park_entry)
    begin_merge = _method(merge_queue.begin_merge)
    record_landed = _method(merge_queue.record_landed)
    is_rewritten = _method(rewrites.is_unseen)
    repair_task = _method(repairs.repair_task)
    repaired_base = _method(repairs.repaired_base)

    # What a fleet can take
    frontier = _method(fleet_selection.frontier)
    busy_globs = _method(fleet_selection.busy_globs)
    within = _method(fleet_selection.within)
    take = _method(fleet_selection.take)
    why_parent_stays_open = _method(fleet_selection.why_parent_stays_open)
    close_parent = _method(fleet_selection.close_parent)
    unfinished_claims = _method(fleet_selection.unfinished_claims)
    shippable = _method(fleet_selection.shippable)
    take_for_shipping = _method(fleet_selection.take_for_shipping)

    # A fleet's claims and attempts
    own_claims = _method(fleet_claims.own_claims)
    adopt = _method(fleet_claims.adopt)
    retake = _method(fleet_claims.retake)
    let_go = _method(fleet_claims.let_go)
    hand_to_person = _method(fleet_claims.hand_to_person)
    record_work = _method(fleet_claims.record_work)
    record_attempt = _method(attempts.record)
    attempts_spent = _method(fleet_claims.attempts_spent)
    ask_for_approval = _method(fleet_claims.ask_for_approval)
    fleet_claims = _method(fleet_claims.fleet_claims)


class LocalTasks(Tasks):
    """The tasks of a store on this machine."""

    def __init__(self, ctx: GitContext) -> None:
        self._ctx = ctx

    def _call(
        self,
        operation: Callable[Concatenate[GitContext, _Arguments], _Result],
        /,
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        return operation(self._ctx, *args, **kwargs)
