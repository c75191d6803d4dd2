"""Streamable HTTP, behind the server's guard. It has no tool that runs a command."""

from dataclasses import replace
from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from commission.api.dispatch import Dispatcher, Pace
from commission.mcp import server
from commission.mcp.tools import TOOLS, Effect, Tool
from commission.orchestrator.tokens import Kind, Scope

_QUICK = ("commission_show", "commission_list")


def manager(dispatcher: Dispatcher, largest_body: int) -> StreamableHTTPSessionManager:
    async def perform(context: server.Context, tool: Tool, arguments: dict[str, Any]) -> Any:
        assert context.request
        ticket, reads = context.request.scope["ticket"], tool.effect_of(arguments) is Effect.READS
        ticket.token.require(Scope.READ if reads else Scope.WRITE)
        # A model makes these calls, whoever's token it has.
        ticket = replace(ticket, token=replace(ticket.token, kind=Kind.AGENT))
        pace = Pace.QUICK if tool.name in _QUICK else Pace.SLOW if reads else Pace.WRITE
        return await dispatcher.run(ticket, pace, lambda visit: server.run(visit, tool, arguments))

    built = server.build((tool for tool in TOOLS if tool.effect is not Effect.RUNS), perform)
    return StreamableHTTPSessionManager(
        built, json_response=True, stateless=True, max_request_body_size=largest_body
    )
