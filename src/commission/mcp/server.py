"""The MCP server, built on the official SDK. The stdio and HTTP transports both use it."""

from collections.abc import Awaitable, Callable, Iterable
from importlib.metadata import version
from typing import Any

from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError

from commission.api.declarations import Effect
from commission.core.history.idempotency import Retry
from commission.core.model import validation
from commission.core.views.explanations import Why
from commission.mcp import hints, schemas
from commission.mcp.tools import ServedTool
from commission.orchestrator.context.session import Session
from commission.refusal import Refusal
from commission.text import json_output
from mcp import types

CallContext = ServerRequestContext[Any, Any]
Performer = Callable[[CallContext, ServedTool, dict[str, Any]], Awaitable[Any]]


def build(tools: Iterable[ServedTool], perform: Performer) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}
    listed = types.ListToolsResult(tools=list(map(_describe, by_name.values())))

    async def list_tools(
        _context: CallContext, _params: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        return listed

    async def call_tool(context: CallContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        if (tool := by_name.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"there is no tool {params.name[:80]!a}")
        try:
            return _reply(
                _with_tool_hints(tool.declared.render(await perform(context, tool, params.arguments or {})))
            )
        except Refusal as refusal:
            error = refusal.as_json() | {"hint": hints.as_tool_call(refusal.hint), "command": refusal.hint}
            return _reply({"error": error}, refused=True)

    return Server(
        "commission",
        version=version("commission"),
        instructions="Shared tasks for coding agents. Call commission_prime first.",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _name: None,
    )


def run(session: Session, tool: ServedTool, arguments: dict[str, Any]) -> Any:
    if tool.effect.only_reads:
        return tool.call.run(session, arguments)
    key = arguments.get(schemas.KEY)
    if not isinstance(key, str | None):
        raise validation.invalid(f"{schemas.KEY} is not a text")
    rest = {name: value for name, value in arguments.items() if name != schemas.KEY}
    return tool.call.run(session, rest, Retry(key) if tool.effect_of(arguments) is Effect.WRITE else None)


def _describe(tool: ServedTool) -> types.Tool:
    # With no annotations a tool counts as destructive and open-world, and an unattended Codex declines it.
    # None of our writes is either: the log records what was replaced, and `down` keeps unsaved work.
    writes = types.ToolAnnotations(destructive_hint=False, open_world_hint=False)
    hinted = types.ToolAnnotations(read_only_hint=True) if tool.effect.only_reads else writes
    return types.Tool(
        name=tool.name,
        description=tool.declared.description,
        input_schema=schemas.of(tool),
        annotations=hinted,
    )


def _with_tool_hints(result: object) -> object:
    if not isinstance(result, Why):
        return result
    lists = {"reasons": result.reasons, "to_finish": result.to_finish}
    return vars(result) | {
        name: [vars(each) | {"hint": hints.as_tool_call(each.hint)} for each in unmet]
        for name, unmet in lists.items()
    }


def _reply(value: object, *, refused: bool = False) -> types.CallToolResult:
    text = value if isinstance(value, str) else json_output.compact(value)
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=refused)
