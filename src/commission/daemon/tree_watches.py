"""Watching whole worktrees for writes.

On Linux each folder needs a watch of its own. watchdog takes six times the memory for one, and a thread for each
tree, so inotify is used directly there.
"""

import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from watchdog import events
from watchdog.observers.api import BaseObserver

from commission.daemon import observers

# It is told each path that is written, from the tree's top, or None if some may have been missed.
Listener = Callable[[str | None], object]


@dataclass(frozen=True)
class TreeWatch:
    folders: int
    stop: Callable[[], object]


def by_path(observer: BaseObserver, top: str, listener: Listener, most_folders: int) -> TreeWatch:
    """Watch a tree with watchdog. Raises `OSError` if that cannot be done."""

    def react(event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent) or event.src_path == top:
            listener(None)
            return
        for path in filter(None, (event.src_path, event.dest_path)):
            listener(os.fsdecode(path).removeprefix(f"{top}/"))

    folders = sum(1 for _ in zip(os.walk(top), range(most_folders + 1), strict=False))
    if folders > most_folders:
        raise OSError("too many folders")
    watch = observer.schedule(observers.Handler(react), top, recursive=True, event_filter=observers.WRITES)
    return TreeWatch(folders, partial(observers.unschedule, observer, watch))


@dataclass(eq=False)
class _Tree:
    top: str
    listener: Listener
    most_folders: int
    # The path of each watched folder, which is empty or ends in a slash, by its watch's number.
    folders: dict[int, str] = field(default_factory=dict)
    is_stopped: bool = False


class Inotify(threading.Thread):
    """Linux's watches, and the thread that reads their events."""

    def __init__(self) -> None:
        from inotify_simple import INotify, flags

        super().__init__(daemon=True)
        self._inotify, self._flags = INotify(), flags
        # A write through a memory map shows only when the file is closed.
        writes = flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB
        names = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
        self._mask = writes | names | flags.ONLYDIR | flags.DONT_FOLLOW
        self._trees: dict[int, _Tree] = {}
        self._lock = threading.Lock()
        self.start()

    def watch(self, top: str, listener: Listener, most_folders: int) -> TreeWatch:
        """Raises `OSError` if not all of the tree can be watched."""
        tree = _Tree(top, listener, most_folders)
        try:
            self._add(tree, "")
        except OSError:
            self._stop(tree)
            raise
        return TreeWatch(len(tree.folders), partial(self._stop, tree))

    def run(self) -> None:
        while True:
            for number, mask, _, name in self._inotify.read():
                with self._lock:
                    tree = self._trees.get(number)
                    folder = tree.folders[number] if tree else ""
                    lost = set(self._trees.values()) if mask & self._flags.Q_OVERFLOW else ()
                    if tree and mask & self._flags.IGNORED:
                        del self._trees[number], tree.folders[number]
                for each in lost:
                    each.listener(None)
                if tree:
                    self._report(tree, folder, name, mask)

    def _report(self, tree: _Tree, folder: str, name: str, mask: int) -> None:
        flags = self._flags
        if not name:
            # The event is about the folder itself. Its parent reports that too, unless it is the top.
            if not folder or mask & flags.UNMOUNT:
                tree.listener(None)
            return
        try:
            if mask & flags.ISDIR and mask & flags.MOVED_FROM:
                self._remove(tree, f"{folder}{name}/")
            elif mask & flags.ISDIR and mask & (flags.CREATE | flags.MOVED_TO):
                self._add(tree, f"{folder}{name}/")
        except OSError:
            tree.listener(None)
        else:
            # This comes last, since a new folder's path stands for all that was written in it before it was watched.
            tree.listener(folder + name)

    def _add(self, tree: _Tree, first: str) -> None:
        # A folder above it may have become a link since the event, and would lead to some other folder.
        direct = os.path.join(os.path.realpath(tree.top), first).rstrip("/")
        waiting = [first] if os.path.realpath(direct) == direct else []
        while waiting:
            folder = waiting.pop()
            path = f"{tree.top}/{folder}"[:-1]
            # What has been moved or removed meanwhile has an event of its own on the way.
            with suppress(FileNotFoundError, NotADirectoryError):
                with self._lock:
                    if tree.is_stopped or len(tree.folders) >= tree.most_folders:
                        raise OSError("no longer wanted, or too many folders")
                    number = self._inotify.add_watch(path, self._mask)
                    if earlier := self._trees.get(number):
                        del earlier.folders[number]
                    # A repository's worktrees have the same folders, and so share these strings.
                    self._trees[number], tree.folders[number] = tree, sys.intern(folder)
                with os.scandir(path) as entries:
                    waiting += [
                        f"{folder}{each.name}/" for each in entries if each.is_dir(follow_symlinks=False)
                    ]

    def _remove(self, tree: _Tree, first: str) -> None:
        with self._lock:
            for number in [number for number, folder in tree.folders.items() if folder.startswith(first)]:
                del self._trees[number], tree.folders[number]
                with suppress(OSError):
                    self._inotify.rm_watch(number)

    def _stop(self, tree: _Tree) -> None:
        tree.is_stopped = True
        self._remove(tree, "")
