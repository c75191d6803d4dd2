"""MCP over stdio. It serves one client on this machine, for as long as the client keeps stdin open."""

import asyncio
from contextlib import suppress
from typing import Any

from mcp.server.stdio import stdio_server

from commission.api.declarations import Effect
from commission.core.model.records import Task
from commission.mcp import server
from commission.mcp.tools import TOOLS, ServedTool
from commission.orchestrator.agents import mcp_leases
from commission.orchestrator.context.session import Session
from commission.orchestrator.supervision import leases
from commission.refusal import Refusal

_LOOK_EVERY = 0.25


def serve(session: Session, agent: str | None) -> None:
    session.act_as(mcp_leases.client(agent))
    asyncio.run(_serve(session))


async def _serve(session: Session) -> None:
    held = mcp_leases.ClientLeases(session)

    async def perform(_context: server.CallContext, tool: ServedTool, arguments: dict[str, Any]) -> Any:
        session.configs.forget()
        claims = "lease" in tool.call.arguments and not tool.effect_of(arguments).only_reads
        if claims and arguments.get("lease") is None:
            arguments = arguments | {"lease": leases.LEASE}
        if tool.effect is Effect.RUNS_HOOKS:
            result = await asyncio.to_thread(server.run, session, tool, arguments)
        else:
            result = server.run(session, tool, arguments)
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
