"""Where a request's work runs: on the event loop, in a thread, or in its store's queue of writes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from commission.api.declarations import Effect
from commission.api.deferral import Deferral, Deferred
from commission.api.tenancy import Credentials, RequestSession, Tenants

_Result = TypeVar("_Result")


class Dispatcher:
    def __init__(self, tenants: Tenants) -> None:
        self._tenants = tenants
        # A store's writers queue here. Waiting in SQLite instead, each would poll and tie up a thread.
        self._write_queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Writes have their own threads, since reads that wait for git can fill the default pool.
        self._writers = ThreadPoolExecutor()

    async def run(
        self, credentials: Credentials, effect: Effect, work: Callable[[RequestSession], _Result]
    ) -> _Result:
        """Run a request's work in the place that suits its effect, and return the result."""
        serve = self._tenants.serve
        if effect is Effect.READ:
            return await asyncio.to_thread(serve, credentials, work)
        attempt = partial(Deferral().attempt, work)
        while True:
            try:
                if effect is Effect.QUICK_READ:
                    return serve(credentials, attempt)
                async with self._write_queues[credentials.token.store]:
                    return await asyncio.get_running_loop().run_in_executor(
                        self._writers, serve, credentials, attempt
                    )
            except Deferred as deferred:
                await asyncio.to_thread(serve, credentials, deferred.look_up)
