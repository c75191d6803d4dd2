"""One task in full, as people read it."""

from collections.abc import Iterable

from commission.cli.output import task_text, terminal
from commission.cli.output.terminal import Cell
from commission.core.model.enums import LinkType
from commission.core.views.details import Detail


def task(shown: Detail) -> None:
    lines: list[list[Cell]] = [[(shown.id, "bold"), "  ", (shown.title, "bold")]]
    lines += [[(f"  {name:<12} ", "dim"), fact] for name, fact in _facts(shown) if fact]
    for heading, body in _sections(shown):
        if body:
            lines += [[], [(heading, "bold")]] if heading else [[]]
            lines += [[text.expandtabs()] for text in body.splitlines()]
    terminal.lines(terminal.OUT, lines)


def _facts(shown: Detail) -> Iterable[tuple[str, Cell | None]]:
    (word, colour), status = task_text.state(shown), task_text.status(shown.status)[0]
    yield "status", (word if word == status else f"{status}, {word}", colour)
    yield "priority", f"P{shown.priority} {shown.type}"
    yield "version", str(shown.version)
    if claim := shown.claim:
        yield "held by", f"{task_text.holder(claim)}, last active {task_text.local(claim.last_activity)}"
        yield "helper", claim.helper
        yield from claim.work.items()
    if hold := shown.hold:
        yield "on hold", hold.reason + (f" (until {task_text.local(hold.until)})" if hold.until else "")
    yield "owner", shown.owner
    yield "for", "its owner only" if shown.owner_only else "people only" if shown.human_only else None
    yield "parent", shown.parent
    yield "children", ", ".join(shown.children)
    yield "after", ", ".join(shown.after)
    yield "before", ", ".join(link.task for link in shown.linked_from if link.type is LinkType.BLOCKS)
    yield "links", ", ".join(f"{link.type} {link.task}" for link in shown.links)
    others = (link for link in shown.linked_from if link.type is not LinkType.BLOCKS)
    yield "linked from", ", ".join(f"{link.task} ({link.type})" for link in others)
    yield from ((each.kind or "page", f"{each.url} {each.title}") for each in shown.urls)
    yield "labels", ", ".join(shown.labels)
    yield "touches", ", ".join(shown.touches)
    yield "estimate", None if shown.estimate_minutes is None else f"{shown.estimate_minutes} min"
    yield from ((name, str(value)) for name, value in (*shown.fields.items(), *shown.metadata.items()))
    yield "gate", shown.gate
    yield from (("evidence", f"{each.kind}={each.ref}") for each in shown.evidence)
    yield "approval", _approval(shown)
    yield "filed", f"{task_text.local(shown.created_at)} by {_who(shown.filed_by, shown.filed_model)}"
    if shown.closed_at:
        closer = _who(shown.closed_by, shown.closed_model)
        yield "closed", f"{task_text.local(shown.closed_at)} by {closer}: {shown.resolution}"
    yield "reason", shown.close_reason
    yield "replaced by", shown.replaced_by
    yield "shown at", shown.close_link
    if sent := shown.delivery:
        yield (
            "delivery",
            " ".join(filter(None, (sent.stage, sent.merge_commit or sent.commit, sent.pull_request))),
        )


def _approval(shown: Detail) -> str | None:
    if (verdict := shown.verdict) is None:
        return "needed" if shown.needs_approval else None
    said = f"{'approved' if verdict.approved else 'rejected'} by {verdict.actor} at version {verdict.version}"
    said += f": {verdict.reason}" if verdict.reason else ""
    return f"stale, since {verdict.stale} changed; {said}" if verdict.stale else said


def _sections(shown: Detail) -> Iterable[tuple[str, str]]:
    yield "", shown.description
    ticks = (f"{n}. [{'x' if each.checked else ' '}] {each.text}" for n, each in enumerate(shown.criteria))
    yield "Criteria", "\n".join(ticks)
    yield "Acceptance", shown.acceptance
    yield "Design", shown.design
    yield "Notes", shown.notes
    for asked in shown.questions:
        choices = "".join(f"\n  {number}. {choice}" for number, choice in enumerate(asked.choices, 1))
        reply = f"{asked.answered_by}: {asked.answer}" if asked.answer else "No answer yet."
        yield f"Question {asked.number}, from {asked.asked_by}", f"{asked.text}{choices}\n{reply}"
    for comment in shown.comments:
        yield f"{comment.author}, {task_text.local(comment.created_at)}", comment.text


def _who(actor: str | None, model: str | None) -> str:
    return (actor or "someone") + (f" ({model})" if model else "")
