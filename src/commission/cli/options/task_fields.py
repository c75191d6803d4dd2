"""The options that describe a task, which `add` and `edit` share."""

from typing import Annotated, Any

from commission.cli.options.common import option, settings
from commission.core.model.enums import TaskType

_TEXT, _GRAPH, _FINISH, _WHO, _DATA = "Text", "Graph", "What done takes", "Who may take it", "Data"

Priority = Annotated[
    int | None, option("--priority", "-p", metavar="0-4", help="0 is the most urgent; 2 is usual.")
]
Type = Annotated[TaskType | None, option("--type", help="Its kind.")]
Labels = Annotated[list[str] | None, option("--label", "-l", metavar="L", help="A label. Repeatable.")]
Estimate = Annotated[int | None, option("--estimate", metavar="MINUTES", help="How long it may take.")]

Description = Annotated[
    str | None, option("--description", "-d", metavar="TEXT", help="The details.", panel=_TEXT)
]
Acceptance = Annotated[str | None, option(metavar="TEXT", help="What a good result is.", panel=_TEXT)]
Notes = Annotated[str | None, option(metavar="TEXT", help="What is good to know.", panel=_TEXT)]
Design = Annotated[str | None, option(metavar="TEXT", help="How to go about it.", panel=_TEXT)]

Parent = Annotated[str | None, option(metavar="ID", help="The task that it is a part of.", panel=_GRAPH)]
After = Annotated[
    list[str] | None, option(metavar="ID", help="A task that must finish first. Repeatable.", panel=_GRAPH)
]
Touches = Annotated[
    list[str] | None, option(metavar="GLOB", help="Files that it will change. Repeatable.", panel=_GRAPH)
]

Criteria = Annotated[
    list[str] | None, option("--criterion", metavar="TEXT", help="To be checked. Repeatable.", panel=_FINISH)
]
Gate = Annotated[str | None, option(metavar="NAME", help="A gate whose evidence it needs.", panel=_FINISH)]
NeedsApproval = Annotated[bool | None, option(help="A person has to approve it.", panel=_FINISH)]

Owner = Annotated[
    str | None, option(metavar="NAME", help="Who answers for it, whoever holds it.", panel=_WHO)
]
OwnerOnly = Annotated[bool | None, option(help="Only its owner may take it.", panel=_WHO)]
HumanOnly = Annotated[bool | None, option(help="No agent may take it.", panel=_WHO)]

Custom = Annotated[
    list[str] | None, option("--field", metavar="KEY=VALUE", help="A custom field. Repeatable.", panel=_DATA)
]
Meta = Annotated[
    list[str] | None, option("--meta", metavar="KEY=VALUE", help="Metadata. Repeatable.", panel=_DATA)
]


def data(custom: list[str] | None, meta: list[str] | None) -> dict[str, Any]:
    return {"fields": settings(custom, "--field"), "metadata": settings(meta, "--meta")}
