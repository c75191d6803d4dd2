"""Watching files, to write each worktree's journal and to notice when a pool's base has moved."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from watchdog import events
from watchdog.observers.api import ObservedWatch

from commission.daemon import observers, tree_watches
from commission.daemon.tree_watches import TreeWatch
from commission.host import system
from commission.workspace.provision import seals
from commission.workspace.state import journal, used_trees
from commission.workspace.state.journal import Journal
from commission.workspace.state.records import CONFIG_FILE, Phase, Workspace

# After this many events a worktree's watch is dropped, until someone lists workspaces or it is sealed as a spare.
_FLOOD = 5_000


class _WarningHandler(logging.Handler):
    """Calls back when watchdog logs a warning, which is the only way it reports running out of watches."""

    def __init__(self, on_warning: Callable[[], object]) -> None:
        super().__init__(logging.WARNING)
        self._on_warning = on_warning

    def emit(self, record: logging.LogRecord) -> None:
        self._on_warning()


@dataclass(frozen=True)
class _Tree:
    watch: TreeWatch
    # The open folder. While it is open, no other folder can get its inode, and so its journal.
    handle: int


class Watcher(threading.Thread):
    """Maintains the watches. It has its own thread, because setting up a watch walks the whole tree."""

    def __init__(self, journals: Path, base_moved: Callable[[str], object]) -> None:
        super().__init__(daemon=True)
        self._journals = journals
        self._base_moved = base_moved
        self._observer = observers.new()
        self._inotify: tree_watches.Inotify | None = None
        self._changed = threading.Event()
        self._wanted: tuple[Collection[Workspace], Mapping[str, tuple[str, Collection[str]]]] = ([], {})
        # The key of each workspace's folder, as last seen. All the fields after this one go by that key.
        self._keys: dict[str, str] = {}
        self._seals: dict[str, int] = {}
        self._trees: dict[str, _Tree] = {}
        self._events: dict[str, int] = {}
        self._given_up: set[str] = set()
        self._bases: dict[str, list[ObservedWatch]] = {}
        self._budget = journal.watch_budget()

    def want(
        self, workspaces: Collection[Workspace], pools: Mapping[str, tuple[str, Collection[str]]]
    ) -> None:
        """Set what is to be watched. `pools` maps a git folder to its main checkout and the refs of its base."""
        if (workspaces, pools) != self._wanted:
            self._wanted = workspaces, pools
            self._changed.set()

    def listed(self) -> None:
        """Note that someone has listed workspaces, so watches that were dropped after a flood are set up again."""
        flooded = [key for key, count in list(self._events.items()) if count >= _FLOOD]
        self._events.clear()
        if flooded:
            self._given_up.difference_update(flooded)
            self._changed.set()

    def run(self) -> None:
        shutil.rmtree(self._journals.parent, ignore_errors=True)
        # On macOS watchdog logs under another name.
        for logger in ("watchdog", "fsevents"):
            logging.getLogger(logger).addHandler(_WarningHandler(self._distrust_all))
        self._observer.start()
        while self._changed.wait():
            self._changed.clear()
            workspaces, pools = self._wanted
            for git_dir in self._bases.keys() - pools.keys():
                observers.unschedule(self._observer, *self._bases.pop(git_dir))
            for git_dir in pools.keys() - self._bases.keys():
                self._follow_base(git_dir, pools[git_dir][0])
            self._follow_trees(workspaces)

    def _follow_trees(self, workspaces: Collection[Workspace]) -> None:
        # A folder that is not found may just have been renamed, to be recycled.
        keys = ((each.id, _key(each) or self._keys.get(each.id)) for each in workspaces)
        self._keys = {name: key for name, key in keys if key}
        wanted = {self._keys[each.id]: each for each in workspaces if each.id in self._keys}
        for key in [key for key in self._trees if key not in wanted or not self._trusted(key)]:
            self._drop(key)
        sealed = {key: each.sealed_ns for key, each in wanted.items() if each.phase is Phase.SPARE}
        resealed = {key for key, at in sealed.items() if self._seals.get(key) != at}
        self._seals = {key: at for key, at in (self._seals | sealed).items() if key in wanted}
        # Bringing a spare up to date may have been a flood.
        self._given_up.intersection_update(wanted.keys() - resealed)
        for key in wanted.keys() - self._trees.keys() - self._given_up:
            if wanted[key].phase in (Phase.SPARE, Phase.READY):
                self._watch(key, wanted[key].path)
        for key in resealed & self._trees.keys():
            self._events.pop(key, None)
            seals.vouch(Journal(self._journals / key, wanted[key].path), sealed[key])

    def _watch(self, key: str, path: str) -> None:
        room = self._budget - sum(tree.watch.folders for tree in self._trees.values())
        self._events.pop(key, None)
        try:
            handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        except OSError:
            return
        tree = Journal(self._journals / key, path)
        try:
            self._trees[key] = _Tree(self._start_watch(tree, handle, room), handle)
            # Do not create parent folders: if the store's folder was deleted, it must not come back.
            for folder in (self._journals.parent, self._journals, tree.folder):
                folder.mkdir(exist_ok=True)
            tree.begin()
        except OSError:
            self._given_up.add(key)
            if key not in self._trees:
                os.close(handle)

    def _start_watch(self, tree: Journal, handle: int, room: int) -> TreeWatch:
        # On Linux, this way to the folder still leads there after a rename.
        top = f"/proc/self/fd/{handle}/." if system.LINUX else tree.tree
        if journal.key(top) != tree.folder.name:
            raise OSError("another folder has taken its place")
        if not system.LINUX:
            return tree_watches.by_path(self._observer, top, partial(self._touched, tree), room)
        self._inotify = self._inotify or tree_watches.Inotify()
        return self._inotify.watch(top, partial(self._touched, tree), room)

    def _touched(self, tree: Journal, path: str | None) -> None:
        key = tree.folder.name
        self._events[key] = count = self._events.get(key, 0) + 1
        if count == _FLOOD or path is None:
            self._events[key] = _FLOOD
            self._distrust(key)
            return
        try:
            tree.add(path)
        except FileNotFoundError:
            pass  # The journal has not begun, or has been removed.
        except OSError:
            self._distrust(key)

    def _trusted(self, key: str) -> bool:
        return key not in self._given_up and (self._journals / key).is_dir()

    def _distrust(self, key: str) -> None:
        self._given_up.add(key)
        self._forget(key)
        self._changed.set()

    def _distrust_all(self) -> None:
        for key in list(self._trees):
            self._events[key] = _FLOOD
            self._distrust(key)

    def _forget(self, key: str) -> None:
        # Rename the folder first, so that no reader can put a new entry into it while it is deleted.
        with suppress(OSError):
            shutil.rmtree((self._journals / key).rename(self._journals / f".{os.urandom(4).hex()}"))

    def _drop(self, key: str) -> None:
        self._forget(key)
        tree = self._trees.pop(key)
        tree.watch.stop()
        os.close(tree.handle)

    def _follow_base(self, git_dir: str, root: str) -> None:
        def react(event: events.FileSystemEvent) -> None:
            _, refs = self._wanted[1].get(git_dir, (root, ()))
            for path in map(os.fsdecode, (event.src_path, event.dest_path)):
                name = os.path.basename(path)
                prepares = name in (CONFIG_FILE, ".worktreeinclude") or name.startswith(".env")
                if (
                    prepares
                    or name in ("packed-refs", "tables.list")
                    or any(path.endswith(ref) for ref in refs)
                ):
                    self._base_moved(git_dir)

        self._bases[git_dir] = []
        for folder in {git_dir, root, f"{git_dir}/refs", f"{git_dir}/reftable"}:
            # A pool that misses an event is merely brought up to date by the next `up` instead.
            with suppress(OSError):
                if os.path.isdir(folder):
                    deep = folder.endswith("/refs")
                    watch = self._observer.schedule(
                        observers.Handler(react), folder, recursive=deep, event_filter=observers.WRITES
                    )
                    self._bases[git_dir].append(watch)


def _key(workspace: Workspace) -> str | None:
    """The key of a workspace's folder, which is looked for in the order in which it is renamed."""
    places = [workspace.path, used_trees.path_for(workspace)]
    return next(filter(None, map(journal.key, reversed(places) if workspace.recycled else places)), None)
