"""Submodules, cloned from the main checkout's copies where it has them, so that no network is needed."""

import os

from commission.workspace.contract import Provider, Result, Stale, hookimpl
from commission.workspace.git import lookups
from commission.workspace.git.command import Git
from commission.workspace.git.unsaved_work import SUBMODULE_START
from commission.workspace.job import Job


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="submodules",
            prepare=initialise,
            provides=["submodules"],
            requires=["worktree"],
            wanted=lambda job: _pinned(job, ".gitmodules") is not None,
            ahead=True,
            order=15,
        )
    ]


def initialise(job: Job) -> Result:
    known: dict[str, str | None] | None = job.recall("submodules")
    if known is None:
        paths = [".gitmodules", *_declared(job.git).values()]
        known = {path: _pinned(job, path) for path in paths}
        _populate(job, job.git, job.workspace.repository.git_dir)
        job.remember("submodules", known)
    elif any(_pinned(job, path) != commit for path, commit in known.items()):
        raise Stale
    return Result(detail=", ".join(list(known)[1:]))


def _pinned(job: Job, path: str) -> str | None:
    """Return the object id of `path` in the workspace's commit: for a submodule, the pinned commit."""
    return lookups.object_id(job.workspace.repository.git_dir, job.workspace.commit, path)


def _declared(git: Git) -> dict[str, str]:
    """Return the path of each submodule in `.gitmodules`, by name."""
    query = ("config", "-z", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    pairs = (line.split("\n", 1) for line in git.paths(*query, accept=(0, 1)) if "\n" in line)
    return {key.removeprefix("submodule.").removesuffix(".path"): path for key, path in pairs}


def _populate(job: Job, git: Git, main_store: str) -> None:
    for name, path in _declared(git).items():
        folder, local = f"{git.folder}/{path}", f"{main_store}/modules/{name}"
        # A submodule has no folder if it is outside a sparse checkout, or only left over in `.gitmodules`.
        if ".." in f"{name}/{path}".split("/") or not os.path.isdir(folder):
            continue
        with job.workspace.repository.lock():
            git.run("submodule", "--quiet", "init", "--", path)
        url = git.maybe("config", f"submodule.{name}.url")
        update = ("-c", "clone.defaultRemoteName=origin", "submodule", "--quiet", "update")
        from_local_copy = ("-c", "protocol.file.allow=always", "-c", f"submodule.{name}.url={local}")
        cloned = (
            bool(url)
            and os.path.isdir(local)
            and git.maybe(*from_local_copy, *update, "--", path) is not None
        )
        if url and os.path.exists(f"{folder}/.git"):
            git.at(folder).run("remote", "set-url", "origin", url)
        if not cloned:
            git.run(*update, "--force", "--", path)
        if os.path.exists(f"{folder}/.git"):
            git.at(folder).run("update-ref", SUBMODULE_START, "HEAD")
            _populate(job, git.at(folder), local)
