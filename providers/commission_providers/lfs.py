"""Git LFS: real content unless the config asks for pointers, and never pointers by accident."""

import shlex
import shutil
from pathlib import Path

from commission.refusal import Code, Refusal
from commission.workspace.contract import Provider, Result, hookimpl
from commission.workspace.git import plain_index
from commission.workspace.job import Job

_FILTER = "filter=lfs"


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="lfs",
            prepare=verify,
            check=check_main_checkout,
            provides=["lfs"],
            requires=["worktree"],
            wanted=lambda job: job.config.lfs == "content",
            ahead=True,
            order=12,
        )
    ]


def check_main_checkout(job: Job) -> None:
    """Refuse early if git-lfs is needed and missing. The checkout would fail with a less helpful error."""
    attributes = Path(job.workspace.repository.root, ".gitattributes")
    if attributes.is_file() and _uses_lfs(attributes.read_text(errors="replace")):
        _require_program(job)


def verify(job: Job) -> Result:
    # A change to `.gitattributes` rebuilds the worktree, so one check is enough for a worktree's life.
    if job.recall("lfs") is None:
        uses = _uses_lfs(_lines_about_lfs(job))
        if uses:
            _require_program(job)
            if not job.git.maybe("config", "--get-regexp", r"^filter\.lfs\.(process|smudge)$"):
                raise _refusal(job, "git is not set up to use git-lfs", "install", "--local")
        job.remember("lfs", uses)
    return Result(detail="real content" if job.recall("lfs") else "", quiet=not job.recall("lfs"))


def _lines_about_lfs(job: Job) -> str:
    has_attributes = (job.workspace.folder / ".gitattributes").exists()
    index = None if has_attributes else plain_index.read(job.workspace.admin)
    if index and b".gitattributes\0" not in index.data:
        return ""
    return (
        job.git.maybe("grep", "--no-color", "--cached", "-hF", _FILTER, "--", ":(glob)**/.gitattributes")
        or ""
    )


def _uses_lfs(attributes: str) -> bool:
    return any(_FILTER in line.split()[1:] and not line.startswith("#") for line in attributes.splitlines())


def _require_program(job: Job) -> None:
    if not shutil.which("git-lfs", path=job.environ.get("PATH")):
        raise _refusal(job, "git-lfs is not installed", "version")


def _refusal(job: Job, cause: str, *words: str) -> Refusal:
    return Refusal(
        Code.MISSING_TOOL,
        f'this repository uses Git LFS, and {cause}. Or set workspace.lfs to "pointers"',
        missing=["git-lfs"],
        hint=shlex.join(["git", "-C", job.workspace.repository.root, "lfs", *words]),
    )
