"""Making spares of the folders of workspaces that have gone down."""

import time
from contextlib import ExitStack
from dataclasses import replace
from itertools import takewhile

from commission import daemon_socket
from commission.orchestrator.context.session import Session
from commission.orchestrator.lifecycle import pool_size, spares
from commission.orchestrator.supervision import daemon, recovery, teardown
from commission.refusal import Refusal
from commission.workspace import occupants
from commission.workspace.git import bases
from commission.workspace.output.reporter import Reporter
from commission.workspace.provision import chain, movable_output, restore, seals
from commission.workspace.state import used_trees
from commission.workspace.state.records import Phase, Repository, Workspace

# Seconds in which whoever ran `down` from inside the workspace has left it, if they are going to.
_LEAVING = 0.3


def waiting(session: Session) -> list[Workspace]:
    return [each for each in session.state.all().values() if each.phase is Phase.USED]


def takes_back(session: Session, workspace: Workspace) -> bool:
    """Whether the pool wants the folder of a workspace that goes down."""
    # A restored workspace took no spare, so there is no demand for one more.
    if restore.STEP in workspace.steps:
        return False
    # An agent that we cannot see, as from inside a sandbox, may still stand in it.
    if workspace.agent and workspace.agent.process and workspace.agent.process.out_of_reach:
        return False
    return pool_size.takes_back(session, workspace, len(spares.of_pool(session, workspace)))


def recycle(session: Session, spare_id: str, *, replace_if_in_use: bool = True) -> bool:
    """Make a spare of a used tree, with the steps that come before `setup`. Return False if someone else was quicker.

    A tree that is still in use is deleted, and a new checkout takes its place. If that fails, the pool has one less.
    """
    with ExitStack() as stack:
        if not spares.borrow(session, spare_id, Phase.REFRESHING, stack, only=[Phase.USED]):
            return False
        used = session.state.all()[spare_id]
        job = replace(session.job(used), reporter=Reporter())
        try:
            patience = _LEAVING if replace_if_in_use else 0.0
            if occupants.stay_in(
                used_trees.path_for(used), used_trees.checked_out_at(used), session.home, patience
            ):
                if not replace_if_in_use:
                    teardown.finish(session, job)
                    return True
                used_trees.discard(used)
            start = bases.default(used.repository, job.config.base)
            job.update(base=start.name, commit=start.commit)
            ahead = [step for step in chain.plan(job) if step.ahead]
            steps = list(takewhile(lambda step: step.name != "setup", ahead))
            if steps != ahead:
                movable_output.rescue(job)
            seals.prepare_spare(job, steps)
        except BaseException as error:
            teardown.finish(session, job)
            if not isinstance(error, Refusal):
                raise
            session.reporter.note(f"a spare could not be made: {error.message}")
            return True
        spares.give_back(job, stack)
    daemon_socket.notify(session.home, (daemon.SET_UP, used.repository.git_dir) if steps != ahead else ())
    return True


def await_all(session: Session, repository: Repository) -> None:
    """Wait until a repository has no used tree. A late write to one has then been kept, or is being swept."""
    left = [each for each in session.state.all().values() if each.repository == repository]
    while left := list(filter(_is_being_recycled, left)):
        help_along(session, left)
        records = session.state.all()
        left = [records[each.id] for each in left if each.id in records]


def _is_being_recycled(spare: Workspace) -> bool:
    return spare.recycled and not spare.sealed_ns and spare.phase is not Phase.REMOVING


def help_along(session: Session, awaited: list[Workspace]) -> None:
    """Recycle a used tree that the daemon has not begun on, or else wait a moment."""
    if not any(recycle(session, each.id) for each in awaited if each.phase is Phase.USED):
        time.sleep(0.005)
        session.reporter.tick()
        recovery.recover(session)
