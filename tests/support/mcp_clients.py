"""MCP, through a client that is not ours."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from support import BIN, COMMISSION, PATIENCE, require

MODULES = BIN.parent / "node" / "node_modules"


class Client:
    def __init__(self, process):
        self.process = process

    def send(self, method, argument=None):
        print(json.dumps([method, argument]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __call__(self, tool, /, **arguments):
        result = self.send("callTool", {"name": f"commission_{tool}", "arguments": arguments})
        (text,) = (each["text"] for each in result["content"])
        value = json.loads(text) if text.startswith("{") else text
        assert result.get("isError", False) == (isinstance(value, dict) and "error" in value)
        return value

    def follow(self, refusal):
        tool, _, arguments = refusal["error"]["hint"].removeprefix("commission_").partition(" ")
        return self(tool, **json.loads(arguments))


@contextmanager
def connected(repository, *words, **variables):
    """With a URL and a token, over HTTP; else to `commission mcp`."""
    if not (MODULES / "@modelcontextprotocol").exists():
        pytest.skip("the TypeScript SDK is not installed; .ci/run does that")
    command = [require("node"), Path(__file__).with_name("mcp_client.cjs"), *(words or (COMMISSION, "mcp"))]
    env = repository.machine.env | {"NODE_PATH": str(MODULES), **variables}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=repository.root, env=env, text=True, **pipes) as process:
        try:
            yield Client(process)
            process.communicate(timeout=PATIENCE)
        finally:
            process.kill()
