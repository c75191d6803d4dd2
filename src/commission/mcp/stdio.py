"""MCP over stdio. It serves one client on this machine, for as long as the client keeps stdin open."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from mcp.server.stdio import stdio_server

from commission.api.declarations import Effect
from commission.api.deferral import Deferral, Deferred
from commission.core.model.records import Task
from commission.mcp import server
from commission.mcp.tools import TOOLS, ServedTool
from commission.orchestrator.agents import mcp_leases
from commission.orchestrator.context.session import Session, open_session
from commission.orchestrator.supervision import leases
from commission.refusal import Refusal

_LOOK_EVERY = 0.25


def serve(session: Session, agent: str | None) -> None:
    session.act_as(mcp_leases.client(agent))
    asyncio.run(_serve(session))


class _Runner:
    """Runs tools so that the event loop, which also renews the client's leases, never waits for git or a hook."""

    def __init__(self, session: Session) -> None:
        self._session = session
        # A session belongs to one thread, so the thread for slow work has one of its own.
        self._slow_thread = ThreadPoolExecutor(1)
        self._slow_session = open_session(session.home, session.actor, folder=session.here.path)

    async def run(self, effect: Effect, work: Callable[[Session], Any]) -> Any:
        if effect is Effect.RUNS_HOOKS:
            # It only starts a process and waits for that, so it can share the loop's session.
            return await asyncio.to_thread(work, self._session)
        if effect is Effect.READ:
            return await self._in_thread(work)
        deferral = Deferral()
        while True:
            self._session.configs.forget()
            try:
                return deferral.attempt(work, self._session)
            except Deferred as deferred:
                await self._in_thread(deferred.look_up)

    async def _in_thread(self, work: Callable[[Session], Any]) -> Any:
        def with_fresh_configs() -> Any:
            self._slow_session.configs.forget()
            return work(self._slow_session)

        return await asyncio.get_running_loop().run_in_executor(self._slow_thread, with_fresh_configs)


async def _serve(session: Session) -> None:
    held, runner = mcp_leases.ClientLeases(session), _Runner(session)

    async def perform(_context: server.CallContext, tool: ServedTool, arguments: dict[str, Any]) -> Any:
        claims = "lease" in tool.call.arguments and not tool.effect_of(arguments).only_reads
        if claims and arguments.get("lease") is None:
            arguments = arguments | {"lease": leases.LEASE}
        result = await runner.run(tool.effect, lambda session: server.run(session, tool, arguments))
        if claims:
            held.track(result.id if isinstance(result, Task) else result["task"])
        return result

    async def renew() -> None:
        with suppress(Refusal):
            held.resume()
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            # A refusal, such as for a full disk, must not end the loop that renews the leases.
            with suppress(Refusal):
                held.renew()

    built = server.build((tool for tool in TOOLS if tool.declared.on_stdio), perform)
    async with stdio_server() as (incoming, outgoing), asyncio.TaskGroup() as group:
        renewing = group.create_task(renew())
        await built.run(incoming, outgoing, built.create_initialization_options())
        renewing.cancel()
