"""All that `import commission` offers: `connect`, `once`, the named operations, and the types that they use."""

from typing import TYPE_CHECKING

from commission.api.connection import connect as connect, once as once
from commission.api.operations import *
from commission.core.editing.plans import Applied as Applied, Plan as Plan, PlannedTask as PlannedTask
from commission.core.graph.attachments import Comment as Comment, Evidence as Evidence, Url as Url
from commission.core.history.idempotency import Retry as Retry
from commission.core.history.log import Changes as Changes, Event as Event
from commission.core.model.enums import (
    EventType as EventType,
    FieldType as FieldType,
    LinkType as LinkType,
    Order as Order,
    Resolution as Resolution,
    Stage as Stage,
    Status as Status,
    TaskType as TaskType,
    UrlKind as UrlKind,
)
from commission.core.model.inputs import (
    Closing as Closing,
    Edit as Edit,
    Fields as Fields,
    Move as Move,
    OtherEdit as OtherEdit,
    Where as Where,
    Work as Work,
)
from commission.core.model.records import (
    Change as Change,
    Claim as Claim,
    Criterion as Criterion,
    Delivery as Delivery,
    Hold as Hold,
    Link as Link,
    Task as Task,
)
from commission.core.query.field_values import Field as Field
from commission.core.query.lists import Page as Page
from commission.core.settings.gates import Gate as Gate
from commission.core.settings.policy import Policy as Policy
from commission.core.transfer.backups import Restored as Restored
from commission.core.transfer.beads.importer import Imported as Imported
from commission.core.views.agent_context import Bundle as Bundle
from commission.core.views.boards import Board as Board, Standup as Standup
from commission.core.views.details import Detail as Detail
from commission.core.views.divergences import Divergence as Divergence
from commission.core.views.explanations import Why as Why
from commission.core.views.inbox import Item as Item
from commission.core.views.reports import Epic as Epic, Finding as Finding, Stats as Stats, Tally as Tally
from commission.core.workflow.completion import Unmet as Unmet
from commission.core.workflow.questions import Question as Question
from commission.core.workflow.verdicts import Verdict as Verdict
from commission.orchestrator.context.session import Session as Session
from commission.refusal import Code as Code, Refusal as Refusal

# Type checkers cannot evaluate this, and find the same names without it.
if not TYPE_CHECKING:
    __all__ = sorted(name for name in globals() if not name.startswith(("_", "TYPE_")))
