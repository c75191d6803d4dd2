"""MCP over streamable HTTP, behind the server's guard. It leaves out the tools that run hooks."""

from typing import Any

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from commission.api.declarations import Effect
from commission.api.dispatch import Dispatcher
from commission.api.tokens import Scope
from commission.mcp import server
from commission.mcp.tools import TOOLS, ServedTool


def manager(dispatcher: Dispatcher, largest_body: int) -> StreamableHTTPSessionManager:
    async def perform(context: server.CallContext, tool: ServedTool, arguments: dict[str, Any]) -> Any:
        assert context.request
        credentials, effect = context.request.scope["credentials"], tool.effect_of(arguments)
        credentials.token.require(Scope.READ if effect.only_reads else Scope.WRITE)
        return await dispatcher.run(
            credentials.for_a_model(), effect, lambda session: server.run(session, tool, arguments)
        )

    built = server.build((tool for tool in TOOLS if tool.effect is not Effect.RUNS_HOOKS), perform)
    return StreamableHTTPSessionManager(
        built, json_response=True, stateless=True, max_request_body_size=largest_body
    )
