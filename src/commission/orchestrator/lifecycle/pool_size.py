"""How many spares a pool holds.

It is kept filled to a steady size. Each workspace that goes down adds one more, which stays while demand lasts. So
after a wave of workspaces there is a spare for each of the next wave.
"""

import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import fleet_registry
from commission.workspace.config.schema import MOST_SPARES
from commission.workspace.state import files
from commission.workspace.state.records import Workspace

# Seconds for which a recycled spare beyond the steady size waits for an `up`.
IDLE = 15 * 60.0
# A disk is short when less than this share of it is free, and less than this many bytes.
_SHORT_SHARE, _SHORT_BYTES = 0.05, 2 * 10**9
# A pool stops growing at this many times as much free room, or growing and shrinking would take turns.
GROWTH_MARGIN = 2
# The bytes of the index of some 20,000 files.
_LARGE_INDEX = 2_000_000
# A fleet has about this many more workspaces than agents, since it starts a task while it ships the last.
_FOR_SHIPPING = 2


def steady(session: Session, draft: Workspace) -> int:
    """The configured size, or the number of agents in the project's fleets if that is larger. A size of 0 stays 0."""
    configured = session.configs.of(draft.repository).workspace.pool
    fleets = sum(each.agents for each in fleet_registry.living(session.home, draft.repository.git_dir))
    return configured and min(MOST_SPARES, max(configured, fleets))


def lacks_one(session: Session, draft: Workspace, spares: int) -> bool:
    """Whether a spare is to be built."""
    wanted = steady(session, draft)
    if wanted and is_large(draft) and fleet_registry.living(session.home, draft.repository.git_dir):
        # The fleet's workspaces come back sooner than new ones are checked out.
        records = session.state.all().values()
        in_use = sum(bool(each.task) and each.repository == draft.repository for each in records)
        wanted = min(wanted, wanted + _FOR_SHIPPING - in_use)
    return spares < wanted and _may_grow(draft, spares)


def is_large(draft: Workspace) -> bool:
    """Whether one checkout of the repository keeps all of a machine's cores busy for seconds."""
    return sum(files.signature(f"{draft.repository.git_dir}/index")[1:2]) > _LARGE_INDEX


def takes_back(session: Session, workspace: Workspace, spares: int) -> bool:
    """Whether a workspace that goes down is to become a spare."""
    is_on = session.configs.of(workspace.repository).workspace.pool > 0
    return is_on and spares < MOST_SPARES and _may_grow(workspace, spares)


def surplus(session: Session, draft: Workspace, spares: Iterable[Workspace]) -> list[Workspace]:
    """Those of one pool's spares that are to go. The least wanted is last."""
    size = steady(session, draft)
    ranked = sorted(spares, key=lambda each: (each.recycled, -each.since))
    if not size or is_disk_short(draft):
        return ranked[min(size, 1) :]
    return [each for each in ranked[size:] if not each.recycled or is_idle(each)]


def is_idle(spare: Workspace) -> bool:
    return spare.recycled and time.time() - spare.since > IDLE


def is_disk_short(workspace: Workspace, margin: float = 1) -> bool:
    folder = next(each for each in Path(workspace.path).parents if os.path.exists(each))
    usage = shutil.disk_usage(folder)
    return usage.free < margin * min(_SHORT_SHARE * usage.total, _SHORT_BYTES)


def _may_grow(workspace: Workspace, spares: int) -> bool:
    return not spares or not is_disk_short(workspace, margin=GROWTH_MARGIN)
