"""watchdog's observer for this system, made to say when it has lost events."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import BaseObserver, ObservedWatch

# The flags with which FSEvents says that folders must be scanned again, or that it has dropped events.
_LOST = 0x1 | 0x2 | 0x4


WRITES: list[type[events.FileSystemEvent]] = [
    *(events.FileCreatedEvent, events.FileDeletedEvent, events.FileMovedEvent, events.FileModifiedEvent),
    *(events.DirCreatedEvent, events.DirDeletedEvent, events.DirMovedEvent, events.DirAttribEvent),
    # A write through a memory map shows only when the file is closed.
    *(events.FileClosedEvent, events.FileAttribEvent, events.EventsLostEvent),
]


class Handler(events.FileSystemEventHandler):
    def __init__(self, react: Callable[[events.FileSystemEvent], object]) -> None:
        self._react = react

    def dispatch(self, event: events.FileSystemEvent) -> None:
        # An exception here would end the observer.
        with suppress(OSError):
            self._react(event)


class ReportingLoss:
    """A mixin for watchdog's FSEvents emitter, which ignores those flags."""

    def queue_events(self: Any, timeout: Any, native_events: list[Any]) -> None:
        if any(each.flags & _LOST for each in native_events):
            self.queue_event(events.EventsLostEvent(self.watch.path, is_directory=True))
        super().queue_events(timeout, native_events)  # type: ignore[misc]


def new() -> BaseObserver:
    if sys.platform == "darwin":
        from watchdog.observers.fsevents import FSEventsEmitter

        return BaseObserver(type("Emitter", (ReportingLoss, FSEventsEmitter), {}))
    return Observer()


def unschedule(observer: BaseObserver, *watches: ObservedWatch) -> None:
    for watch in watches:
        with suppress(KeyError, OSError):
            observer.unschedule(watch)
