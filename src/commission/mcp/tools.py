"""The MCP tools, from the table of operations. They cover an agent's work, and nothing that only a person does."""

from collections.abc import Mapping
from typing import Any

from commission.api.declarations import Effect, Operation, Tool
from commission.api.operations import TABLE
from commission.api.signatures import UntypedCall
from commission.api.tool_adapters import PAGE


class ServedTool:
    def __init__(self, tool: Tool, operation: Operation) -> None:
        self.name, self.declared, self.effect = f"commission_{tool.name}", tool, operation.effect
        self.call = UntypedCall(operation, only=tool.only, omit=tool.omit, page=PAGE)

    def effect_of(self, arguments: Mapping[str, Any]) -> Effect:
        """The effect of one call of the tool."""
        switch = self.declared.writes_only_with
        return Effect.READ if switch and not arguments.get(switch) else self.effect


TOOLS = [ServedTool(tool, operation) for tool, operation in TABLE.tools]
