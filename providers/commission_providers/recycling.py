"""Making a new worktree of a used tree, by touching only what differs.

Of the used tree only those files stay that git checked out and that nothing has touched since. git's folder for
the worktree is a new one, and gets the index that the checkout had at first.
"""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from commission.refusal import Refusal
from commission.workspace.contract import Stale
from commission.workspace.git import unsaved_work
from commission.workspace.git.command import nul_ended
from commission.workspace.job import Job
from commission.workspace.state import files, inventory, trash, used_trees
from commission.workspace.state.checkouts import Checkout
from commission.workspace.state.inventory import Differences, Inventory
from commission.workspace.state.sweeper import Sweeper
from commission_providers import moving

# The sections of git's config that can bear on a checkout's files or index.
_SETTINGS = r"^(core|filter|lfs|attr|index|feature|splitindex|extensions)\."
# To write more than this share of the files, unless they are few, is slower than a new checkout, which uses every core.
_MOST_MISSING, _FEW = 0.5, 100
_FILTER_COMMAND = re.compile(r"filter\.(.+)\.(?:smudge|process)")
_KNOWN_FILTER = re.compile(r'cat$|"?(.*/)?git-(lfs|crypt)"? ')

# git's config, and all else.
Settings = tuple[dict[str, str], list[object]]


def settings(job: Job, shape: object) -> Settings:
    """All that decides, apart from the commit, what a checkout in this worktree would write."""
    config = job.git.paths("config", "-z", "--get-regexp", _SETTINGS, accept=(0, 1))
    named = dict(line.partition("\n")[::2] for line in config)
    usual = Path(job.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "attributes")
    users = os.path.expanduser(named.get("core.attributesfile", usual))
    attributes = (f"{job.workspace.repository.git_dir}/info/attributes", users)
    signatures = [files.signature(path, follow=True) for path in attributes]
    # Whether LFS's content has been asked for is the one thing that the environment decides.
    return named, [shape, signatures, job.git.environ.get("GIT_LFS_SKIP_SMUDGE")]


def uses_unknown_filter(job: Job, made_with: Settings) -> bool:
    """Whether some file was written by a program whose output may be another one next time."""
    commands = ((_FILTER_COMMAND.fullmatch(key), command) for key, command in made_with[0].items())
    names = [found[1] for found, command in commands if found and not _KNOWN_FILTER.match(command)]
    return any(job.git.maybe("ls-files", f":(attr:filter={name})") != "" for name in names)


def record(job: Job, made_with: object, listed: Inventory | None = None) -> None:
    """Note what a worktree holds that has just been checked out, so that it can be recycled later."""
    workspace = job.workspace
    if not inventory.is_fine_grained(workspace.admin):
        return
    names = [
        name for name in os.listdir(workspace.admin) if name == "index" or name.startswith("sharedindex.")
    ]
    # Without this file, as on a full disk, the tree is merely deleted.
    with suppress(OSError):
        index = {name: Path(workspace.admin, name).read_bytes() for name in names}
        checkout = Checkout(workspace.commit, made_with, index, listed or inventory.take(workspace.path))
        # From now on a change gives a file a later ctime than the one that was listed.
        unsaved_work.stamp(workspace)
        checkout.write(used_trees.in_admin(workspace, used_trees.CHECKOUT))


def reuse(job: Job, settings: object) -> bool:
    """Fill the empty worktree with the used tree that was left to it. In any doubt, delete that and return False."""
    workspace = job.workspace
    checkout = Checkout.read(used_trees.beside(workspace, used_trees.CHECKOUT))
    link = (workspace.folder / ".git").read_bytes()
    try:
        if checkout is None or checkout.settings != settings:
            return False
        moved = moving.differing(job, checkout.commit)
        if (found := _clear(job, checkout)) is None:
            return False
        _take_over(job, checkout, found)
        if moved:
            moving.write(job, checkout.commit, moved)
        inventory.update(checkout.inventory, workspace.path, found.folders, [*found.missing, *moved])
        record(job, settings, checkout.inventory)
        return True
    except (Stale, Refusal, OSError):
        trash.discard(workspace.path, trash.beside(workspace.path))
        workspace.folder.mkdir()
        (workspace.folder / ".git").write_bytes(link)
        Path(workspace.admin, "index").unlink(missing_ok=True)
        return False
    finally:
        used_trees.discard(workspace)
        # To start a program costs more than to delete the old admin folder here, unless that has submodules.
        for admin in workspace.repository.own(".trash").glob("*"):
            if not (admin / "modules").exists():
                shutil.rmtree(admin, ignore_errors=True)
        trash.empty(trash.beside(workspace.path), workspace.repository.own(".trash"))


def _clear(job: Job, checkout: Checkout) -> Differences | None:
    """Remove from the used tree all that is not as it was checked out. Return None if the tree is of no use."""
    used = used_trees.path_for(job.workspace)
    found = inventory.compare(checkout.inventory, used)
    if found is None:
        return None
    if len(found.missing) > _FEW and len(found.missing) > _MOST_MISSING * inventory.count(checkout.inventory):
        return None
    sweeper = Sweeper(used)
    sweeper.evict_output()
    for path in found.stray:
        if sweeper.is_cache(os.path.basename(path)):
            trash.discard(f"{used}/{path}", trash.beside(job.workspace.path))
        elif os.path.lexists(f"{used}/{path}"):
            sweeper.remove(f"{used}/{path}")
    return found


def _take_over(job: Job, checkout: Checkout, found: Differences) -> None:
    """Put the cleared tree in the place of the empty worktree, as it was at the checkout's commit."""
    workspace, used = job.workspace, used_trees.path_for(job.workspace)
    for name, content in checkout.index.items():
        Path(workspace.admin, name).write_bytes(content)
    link = workspace.folder / ".git"
    Path(used, ".git").write_bytes(link.read_bytes())
    link.unlink()
    os.rename(used, workspace.path)
    if missing := [path for path in found.missing if path != ".git"]:
        job.git.run("checkout-index", "--index", "-z", "--stdin", feed=nul_ended(missing))
