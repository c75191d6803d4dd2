"""Keeping git away from the places where a server's other requests would wait for it.

Those are the event loop and a store's queue of writes. Work that runs there and comes to need git is
interrupted. The lookup is made in a thread, and the work starts again and finds its result.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from commission.orchestrator.context.local import LocalContext
from commission.orchestrator.context.session import Session

_Result = TypeVar("_Result")
_Session = TypeVar("_Session", bound=Session)
_Lookup = Callable[[LocalContext], Any]


class Deferred(Exception):
    """Interrupts work that needs git. Call `look_up` in a thread, with any session on the same store."""

    def __init__(self, look_up: Callable[[Session], None]) -> None:
        self.look_up = look_up


class Deferral:
    """One request's lookups."""

    def __init__(self) -> None:
        # What each was about, and its result.
        self._found: list[tuple[object, Any]] = []

    def attempt(self, work: Callable[[_Session], _Result], session: _Session) -> _Result:
        """Run the work, or raise `Deferred` if it has to be run again after a lookup."""
        context = session.context
        connection = context.store.connection
        changes_before = connection.total_changes()

        def defer(subject: object, look_up: _Lookup) -> Any:
            for known, result in self._found:
                if known == subject:
                    return result
            # Work that has written something must not start again, so it has to wait for git where it is.
            if connection.total_changes() != changes_before:
                return look_up(context)
            raise Deferred(lambda other: self._found.append((subject, look_up(other.context))))

        context.defer = defer
        try:
            return work(session)
        finally:
            context.defer = None
