"""Streamable HTTP, behind the server's guard. It has no tool that runs a command."""

from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from commission.api.dispatch import Dispatcher, Pace
from commission.api.tokens import Scope
from commission.mcp import server
from commission.mcp.tools import TOOLS, Effect, Tool

_QUICK = ("commission_show", "commission_list")


def manager(dispatcher: Dispatcher, largest_body: int) -> StreamableHTTPSessionManager:
    async def perform(context: server.Context, tool: Tool, arguments: dict[str, Any]) -> Any:
        assert context.request
        ticket, reads = context.request.scope["ticket"], tool.effect_of(arguments) is Effect.READS
        ticket.token.require(Scope.READ if reads else Scope.WRITE)
        pace = Pace.QUICK if tool.name in _QUICK else Pace.SLOW if reads else Pace.WRITE
        return await dispatcher.run(
            ticket.for_a_model(), pace, lambda visit: server.run(visit, tool, arguments)
        )

    built = server.build((tool for tool in TOOLS if tool.effect is not Effect.RUNS), perform)
    return StreamableHTTPSessionManager(
        built, json_response=True, stateless=True, max_request_body_size=largest_body
    )
