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
        """Return the effect of one call. A tool with a `claim` argument only reads, unless that argument is set."""
        only_looks = "claim" in self.call.arguments and not arguments.get("claim")
        return Effect.READ if only_looks else self.effect


TOOLS = [ServedTool(tool, operation) for tool, operation in TABLE.tools]
