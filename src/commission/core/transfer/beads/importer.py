"""An import, from the file's bytes to its verified commit."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass

from commission.core.model.context import Context
from commission.core.transfer.beads import graph, issues, jsonl, loading, verifying
from commission.core.transfer.beads.problems import Findings, Note

Steps = Callable[[str, str], AbstractContextManager[object]]


@dataclass(frozen=True)
class Imported:
    # The numbers of new tasks, of existing tasks that changed, and of existing tasks that did not.
    imported: int
    updated: int
    unchanged: int
    notes: list[Note]
    # Whether this was only a check, so that nothing was stored.
    check: bool


class _Checked(Exception):
    """Raised to roll back the transaction of an import that is only a check."""


def import_beads(
    ctx: Context,
    raw: bytes,
    *,
    check: bool = False,
    strict: bool = False,
    step: Steps = lambda _name, _detail: nullcontext(),
    tick: Callable[[], object] = lambda: None,
) -> Imported:
    """Bring a Beads `issues.jsonl` into the caller's project, in one transaction, and verify it."""
    findings = Findings()
    with step("read", f"{len(raw):,} bytes"):
        read = jsonl.read(raw, findings)
        tick()
        found = issues.convert(read, findings, ctx.now())
        for line, memory in read.memories:
            findings.note("memory", f"{memory.get('key')!a:.200}", line, "")
    with suppress(_Checked), ctx.write():
        project = ctx.project()
        with step("link", f"{len(found):,} issues"):
            present, loaded = loading.survey(ctx, project, found, findings)
            edges = graph.connect(found, present, findings, ctx.now())
            findings.require_none(strict=strict)
        with step("write", f"{len(loaded.new):,} new tasks, {len(edges):,} links"):
            loading.write(ctx, project, found, edges, loaded, tick)
            loading.remember(ctx, project, (memory for _, memory in read.memories))
        with step("verify", "the store against the file"):
            verifying.verify(ctx, found, loaded.new, present)
        if check:
            raise _Checked
    updated = len(loaded.grown | {issue.key for issue in loaded.refreshed})
    return Imported(len(loaded.new), updated, len(found) - len(loaded.new) - updated, findings.notes(), check)
