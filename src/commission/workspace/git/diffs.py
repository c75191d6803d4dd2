"""Everything that a branch has changed since it forked, including uncommitted work in its worktree."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from commission.workspace.git import merge_tree
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository, Workspace


@dataclass(frozen=True)
class File:
    path: str
    # None for a binary file.
    added: int | None
    removed: int | None
    renamed_from: str | None = None


def between(
    repository: Repository, fork: str, head: str, workspace: Workspace | None, paths: Sequence[str] = ()
) -> tuple[list[File], bytes]:
    """Return the changed files and the patch from `fork` to `head`, with these uncommitted paths of a workspace.

    Nothing in the repository is changed.
    """
    git = Git().at(workspace.path) if workspace else Git().of(repository)
    with merge_tree.scratch_objects(git, repository.git_dir) as scratch_git:
        tree = merge_tree.snapshot(scratch_git, workspace.admin, paths) if workspace and paths else head
        counted = iter(scratch_git.paths("diff-tree", "-r", "-M", "-z", "--numstat", fork, tree))
        patch = scratch_git.run("-c", "core.quotePath=false", "diff-tree", "-r", "-M", "-p", fork, tree)
    files = []
    for line in counted:
        added, removed, path = line.split("\t", 2)
        old, path = (None, path) if path else (next(counted), next(counted))
        binary = added == "-"
        files.append(File(path, None if binary else int(added), None if binary else int(removed), old))
    return files, patch


def summed(files: Iterable[File]) -> list[File]:
    """Join the entries for the same path, by adding up their lines, and sort the result by path."""
    joined: dict[str, File] = {}
    for file in files:
        if earlier := joined.get(file.path):
            counts = [(earlier.added, file.added), (earlier.removed, file.removed)]
            added, removed = (None if one is None or other is None else one + other for one, other in counts)
            joined[file.path] = File(file.path, added, removed, earlier.renamed_from)
        else:
            joined[file.path] = file
    return sorted(joined.values(), key=lambda file: file.path)
