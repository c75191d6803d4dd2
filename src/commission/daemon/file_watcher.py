"""Watching files, to invalidate a workspace's cached git status and to notice when a pool's base has moved."""

import logging
import os
import shutil
import threading
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from watchdog import events
from watchdog.observers.api import ObservedWatch

from commission.daemon import observers
from commission.workspace.git import status_cache
from commission.workspace.provision import seals
from commission.workspace.state.records import CONFIG_FILE, Phase, Workspace

# One event is enough to invalidate the cache. After this many, the workspace's watch is dropped until someone
# lists workspaces again.
_FLOOD = 5_000

_WRITES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent, events.FileModifiedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent),
    # A write through a memory map shows only when the file is closed.
    *(events.FileClosedEvent, events.FileAttribEvent, events.EventsLostEvent),
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, react: Callable[[events.FileSystemEvent], object]) -> None:
        self._react = react

    def dispatch(self, event: events.FileSystemEvent) -> None:
        # An exception here would end the observer.
        with suppress(OSError):
            self._react(event)


class _WarningHandler(logging.Handler):
    """Calls back when watchdog logs a warning, which is the only way it reports running out of watches."""

    def __init__(self, on_warning: Callable[[], object]) -> None:
        super().__init__(logging.WARNING)
        self._on_warning = on_warning

    def emit(self, record: logging.LogRecord) -> None:
        self._on_warning()


class Watcher(threading.Thread):
    """Maintains the watches. It has its own thread, because setting up a watch walks the whole tree."""

    def __init__(self, cache: Path, base_moved: Callable[[str], object]) -> None:
        super().__init__(daemon=True)
        self._cache = cache
        self._base_moved = base_moved
        self._observer = observers.new()
        self._changed = threading.Event()
        self._wanted: tuple[Mapping[str, str], Mapping[str, tuple[str, Collection[str]]]] = ({}, {})
        # The seal of each spare, and the latest one that has been vouched for.
        self._seals: Mapping[str, int] = {}
        self._vouched: dict[str, int] = {}
        self._trees: dict[str, tuple[ObservedWatch, int]] = {}
        self._bases: dict[str, list[ObservedWatch]] = {}
        self._events: dict[str, int] = {}
        self._given_up: set[str] = set()
        self._budget = status_cache.watch_budget()

    def want(
        self, workspaces: Collection[Workspace], pools: Mapping[str, tuple[str, Collection[str]]]
    ) -> None:
        """Set what is to be watched. `pools` maps a git folder to its main checkout and the refs of its base."""
        paths = {each.id: each.path for each in workspaces}
        sealed = {each.id: each.sealed_ns for each in workspaces if each.phase is Phase.SPARE}
        if (paths, pools) != self._wanted or sealed != self._seals:
            self._wanted, self._seals = (paths, pools), sealed
            self._changed.set()

    def listed(self) -> None:
        """Note that someone has listed workspaces, so watches that were dropped after a flood are set up again."""
        flooded = [name for name, count in list(self._events.items()) if count >= _FLOOD]
        self._events.clear()
        if flooded:
            self._given_up.difference_update(flooded)
            self._changed.set()

    def run(self) -> None:
        shutil.rmtree(self._cache.parent, ignore_errors=True)
        # On macOS watchdog logs under another name.
        for logger in ("watchdog", "fsevents"):
            logging.getLogger(logger).addHandler(_WarningHandler(self._distrust_all))
        self._observer.start()
        while self._changed.wait():
            self._changed.clear()
            workspaces, pools = self._wanted
            for name in [name for name in self._trees if name not in workspaces or not self._trusted(name)]:
                self._drop(name)
            for git_dir in self._bases.keys() - pools.keys():
                self._unschedule(*self._bases.pop(git_dir))
            for git_dir in pools.keys() - self._bases.keys():
                self._follow_base(git_dir, pools[git_dir][0])
            sealed = self._seals
            resealed = {
                name for name in sealed.keys() & workspaces.keys() if self._vouched.get(name) != sealed[name]
            }
            self._vouched = {
                name: at for name, at in {**self._vouched, **sealed}.items() if name in workspaces
            }
            # Bringing a spare up to date may have been a flood.
            self._given_up.intersection_update(workspaces.keys() - resealed)
            for name in workspaces.keys() - self._trees.keys() - self._given_up:
                self._watch(name, workspaces[name])
            for name in resealed & self._trees.keys():
                self._events.pop(name, None)
                seals.vouch(self._cache / name, workspaces[name], sealed[name])

    def _watch(self, name: str, path: str) -> None:
        room = self._budget - sum(size for _, size in self._trees.values())
        size = sum(1 for _ in zip(os.walk(path), range(room + 1), strict=False))
        try:
            if size > room:
                raise OSError("too many folders")
            handler = _Handler(lambda event: self._touched(name, path, event))
            self._trees[name] = (
                self._observer.schedule(handler, path, recursive=True, event_filter=_WRITES),
                size,
            )
            # Do not create parent folders: if the store's folder was deleted, it must not come back.
            for folder in (self._cache.parent, self._cache, self._cache / name):
                folder.mkdir(exist_ok=True)
        except OSError:
            self._given_up.add(name)

    def _touched(self, name: str, path: str, event: events.FileSystemEvent) -> None:
        self._events[name] = count = self._events.get(name, 0) + 1
        if count == _FLOOD or isinstance(event, events.EventsLostEvent) or event.src_path == path:
            self._events[name] = _FLOOD
            self._distrust(name)
        elif event.src_path == f"{path}/.git" and not isinstance(event, events.FileMovedEvent):
            (self._cache / name / seals.CAUGHT_UP).touch()
        else:
            for mark in (seals.UNBROKEN, status_cache.ENTRY):
                with suppress(FileNotFoundError):
                    os.unlink(f"{self._cache}/{name}/{mark}")

    def _trusted(self, name: str) -> bool:
        return name not in self._given_up and (self._cache / name).is_dir()

    def _distrust(self, name: str) -> None:
        self._given_up.add(name)
        self._forget(name)
        self._changed.set()

    def _distrust_all(self) -> None:
        for name in list(self._trees):
            self._events[name] = _FLOOD
            self._distrust(name)

    def _forget(self, name: str) -> None:
        # Rename the cache folder first, so that no reader can put a new entry into it while it is deleted.
        with suppress(OSError):
            shutil.rmtree((self._cache / name).rename(self._cache / f".{os.urandom(4).hex()}"))

    def _drop(self, name: str) -> None:
        self._forget(name)
        self._unschedule(self._trees.pop(name)[0])

    def _unschedule(self, *watches: ObservedWatch) -> None:
        for watch in watches:
            with suppress(KeyError, OSError):
                self._observer.unschedule(watch)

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
                        _Handler(react), folder, recursive=deep, event_filter=_WRITES
                    )
                    self._bases[git_dir].append(watch)
