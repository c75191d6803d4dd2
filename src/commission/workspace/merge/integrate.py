"""The git side of a landing: putting a commit on top of its base, if need be in a verifier's checkout."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace

from commission.refusal import Code, Refusal, task_command
from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission.workspace.job import Job
from commission.workspace.merge import replay

_MOST_SUBJECTS = 50
# A resolution that git has recorded elsewhere is not part of what was shown.
_NO_RERERE = ("-c", "rerere.enabled=false")
_REBASE = (
    *("-c", "rebase.rebaseMerges=false", "rebase", "--quiet"),
    *("--no-autostash", "--no-autosquash", "--no-update-refs", "--no-fork-point"),
)
_MERGE = ("merge", "--quiet", "--no-autostash")


@dataclass(frozen=True)
class TaskWork:
    task: str
    title: str
    tip: str


class Conflicts(Exception):
    """The work does not go on top of the commit. `verb` is the git command with which to resolve that."""

    def __init__(self, paths: list[str], verb: str) -> None:
        self.paths, self.verb = paths, verb


def combine(main: Job, checkout: Callable[[], Git], work: TaskWork, onto: str) -> str:
    """Return a commit that has the work on top of `onto`, made as `workspace.land` says. No branch moves.

    Its files are exactly those that merging the two gives. `main` is any job of the repository. `checkout` gives
    a `Git` in a clean worktree, and is called only if a commit cannot be made without one.
    """
    how, git, git_dir = main.config.land, main.main_git, main.workspace.repository.git_dir
    commits = lookups.commits_between(git_dir, onto, work.tip)[::-1]
    has_merges = any(len(each.parents) > 1 for each in commits)
    verb = "rebase" if how == "rebase" and not has_merges else "merge"
    if verb == "rebase" and commits and commits[0].parents == [onto]:
        return work.tip
    code, out, err = git.attempt(
        "merge-tree", "--write-tree", "-z", "--name-only", "--no-messages", onto, work.tip
    )
    tree, *conflicted = [os.fsdecode(word) for word in out.split(b"\0")[:-1]] or [""]
    if code != 0:
        raise Conflicts(conflicted, verb) if tree else _failed(main, work, "merge-tree", out + err)
    if tree == lookups.tree(git_dir, onto):
        return onto
    if verb == "rebase" and (replayed := replay.rebased(git, git_dir, commits, onto, tree)):
        return replayed
    builder = _Builder(main, checkout(), work, onto)
    if how == "rebase":
        # A rebase drops what a merge commit changed, and a commit that the base has a copy of. If that alters
        # the result, or only the commits on the way conflict, the work goes in as a whole.
        try:
            if lookups.tree(git_dir, result := builder.rebase()) == tree:
                return result
        except Conflicts:
            if not has_merges:
                raise
        how = "merge" if has_merges else "squash"
    result = builder.merge() if how == "merge" else builder.squash()
    if lookups.tree(git_dir, result) != tree:
        message = (
            f"one of git's hooks changes the files of {work.task} as they are committed. Commit that change"
        )
        changed = git.paths("diff-tree", "-r", "-z", "--name-only", tree, result)
        raise Refusal(
            Code.GIT_FAILED, message, missing=changed[:100], hint=task_command("workspace diff", work.task)
        )
    return result


@dataclass(frozen=True)
class _Builder:
    main: Job
    # It runs git's hooks, in the worktree.
    git: Git
    work: TaskWork
    onto: str

    def rebase(self) -> str:
        return self._run("rebase", *_REBASE, self.onto, self.work.tip)

    def merge(self) -> str:
        def commit(subject: str) -> str:
            self._start()
            return self._run("merge", *_MERGE, "--no-ff", "--no-edit", "-m", subject, self.work.tip)

        return self._with_subject(f"Merge {self.work.task}: {self._title}", commit)

    def squash(self) -> str:
        def commit(subject: str) -> str:
            self._start()
            self._run("merge", *_MERGE, "--squash", "--ff", self.work.tip)
            listed = "\n".join(f"* {each}" for each in self._own_subjects())
            message = f"{subject}\n\n{listed}\n\nTask: {self.work.task}"
            return self._run("commit", "commit", "--quiet", "--cleanup=whitespace", "-m", message)

        return self._with_subject(self._title, commit)

    def _with_subject(self, ours: str, commit: Callable[[str], str]) -> str:
        """If git's hooks refuse our subject, as those for conventional commits do, use the branch's first one."""
        try:
            return commit(ours)
        except Refusal:
            theirs = next(iter(self._own_subjects()), ours)
            if theirs == ours:
                raise
        return commit(theirs)

    def _own_subjects(self) -> list[str]:
        options = ("--no-show-signature", "--no-merges", "--reverse", f"--max-count={_MOST_SUBJECTS}")
        listed = self.git.text("log", *options, "--format=%<(200,trunc)%s", f"{self.onto}..{self.work.tip}")
        return [line.rstrip() for line in listed.splitlines()]

    @property
    def _title(self) -> str:
        return " ".join(self.work.title.split())

    def _start(self) -> None:
        replace(self.git, hooks=False).run("checkout", "--quiet", "--force", "--detach", self.onto)

    def _run(self, verb: str, *words: str) -> str:
        """Run one git command, and return the commit that is checked out then. A failure is undone."""
        code, out, err = self.git.attempt(*_NO_RERERE, *words)
        if code == 0:
            return self.git.text("rev-parse", "HEAD")
        quiet = replace(self.git, hooks=False)
        conflicted = quiet.paths("diff", "-z", "--name-only", "--diff-filter=U")
        quiet.attempt("rebase", "--quit")
        quiet.attempt("reset", "--quiet", "--hard")
        raise Conflicts(conflicted, verb) if conflicted else _failed(self.main, self.work, verb, out + err)


def _failed(job: Job, work: TaskWork, verb: str, output: bytes) -> Refusal:
    return Refusal(
        Code.GIT_FAILED,
        f"git {verb} failed{job.quote(output)}",
        hint=task_command("workspace diff", work.task),
    )
