"""Where a request's work runs."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from enum import Enum, auto
from typing import TypeVar

from commission.api.tenancy import Host, Ticket, Visit

_Result = TypeVar("_Result")


class Pace(Enum):
    # A bounded read. It takes less time than to hand it to a thread would.
    QUICK = auto()
    SLOW = auto()
    WRITE = auto()


class Dispatcher:
    def __init__(self, host: Host) -> None:
        self._host = host
        # A store's writers queue here. In SQLite they would poll, and each would hold a thread.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def run(self, ticket: Ticket, pace: Pace, work: Callable[[Visit], _Result]) -> _Result:
        if pace is Pace.QUICK:
            return self._host.visit(ticket, work)
        if pace is Pace.SLOW:
            return await asyncio.to_thread(self._host.visit, ticket, work)
        async with self._turns[ticket.token.store]:
            return await asyncio.to_thread(self._host.visit, ticket, work)
