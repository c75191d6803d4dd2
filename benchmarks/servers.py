"""The HTTP API against an empty FastAPI route, and MCP against an empty tool."""

import asyncio
import json
import re
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import count

import httpx2

import graphs
from harness import COMMISSION, PYTHON, Bench, Row, at_most, bench, medians, within

_EMPTY_ROUTE = """
import sys, fastapi, uvicorn
app = fastapi.FastAPI()
@app.get("/empty")
async def empty(): return {}
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
"""
EMPTY_TOOL = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("empty", log_level="WARNING")
@server.tool()
async def commission_empty() -> str: return ""
server.run()
"""
_CALLS = 300
_HELLO = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


@contextmanager
def _running(b: Bench, *argv: object) -> Iterator[subprocess.Popen]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([str(word) for word in argv], cwd=b.root, env=b.env, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def serving(b: Bench) -> Iterator[tuple[str, str]]:
    with _running(b, COMMISSION, "serve", "--port", 0, "--json") as server:
        yield json.loads(server.stdout.readline())["url"], b.json("token", "create", "agent")["token"]


@contextmanager
def empty_route(b: Bench) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with _running(b, PYTHON, "-c", _EMPTY_ROUTE, port):
        time.sleep(3)
        yield f"http://127.0.0.1:{port}"


@contextmanager
def tools_of(b: Bench, *argv: object) -> Iterator[subprocess.Popen]:
    with _running(b, *argv) as process:
        ask(process, "initialize", _HELLO)
        print('{"jsonrpc": "2.0", "method": "notifications/initialized"}', file=process.stdin, flush=True)
        yield process


def _per_request(b: Bench, url: str, token: str = "") -> float:
    report = b.run("wrk", "-t1", "-c16", "-d2s", "-H", f"Authorization: Bearer {token}", url)
    assert "Non-2xx" not in report, report
    return 1 / float(re.search(r"Requests/sec: +([\d.]+)", report)[1])


def _rate(what: str, ours: float, theirs: float) -> Row:
    share = theirs / ours
    figures = what, f"{1 / ours:,.0f} /s", f"{1 / theirs:,.0f} /s", f"{share:.2f} of the rate"
    # A page of whole tasks costs more to read and encode than the empty route does in all.
    return Row(*figures) if "/ready" in what else Row(*figures, "≥ 0.5", share >= 0.5)


def _reads(b: Bench, size: int, url: str, token: str) -> Iterator[Row]:
    paths = (f"/v1/tasks/shop-{size // 2}", "/v1/next", "/v1/ready?limit=20")
    with empty_route(b) as other:
        trials = [partial(_per_request, b, url + path, token) for path in paths]
        empty, *times = medians(3, partial(_per_request, b, f"{other}/empty"), *trials)
    for path, took in zip(paths, times, strict=True):
        yield _rate(f"`GET {re.sub('shop-.*', '{id}', path)}`, {size:,} tasks", took, empty)


def ask(process: subprocess.Popen, method: str, params: dict) -> dict:
    print(
        json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}),
        file=process.stdin,
        flush=True,
    )
    return json.loads(process.stdout.readline())["result"]


def per_call(process: subprocess.Popen, tool: str, arguments: Iterator[dict]) -> float:
    started = time.perf_counter()
    for _ in range(_CALLS):
        result = ask(process, "tools/call", {"name": f"commission_{tool}", "arguments": next(arguments)})
        assert not result.get("isError"), result
    return (time.perf_counter() - started) / _CALLS


def _tools(b: Bench, size: int) -> Iterator[Row]:
    calls = {
        "show": ({"id": f"shop-{n * 7 % size + 1}"} for n in count()),
        "next": ({} for _ in count()),
        "list": ({"ready": True} for _ in count()),
        "note": ({"id": f"shop-{n + 1}", "text": "Progress"} for n in count()),
    }
    with tools_of(b, COMMISSION, "mcp") as ours, tools_of(b, PYTHON, "-c", EMPTY_TOOL) as theirs:
        trials = [partial(per_call, ours, *each) for each in calls.items()]
        empty, *times = medians(5, partial(per_call, theirs, "empty", ({} for _ in count())), *trials)
    for tool, took in zip(calls, times, strict=True):
        yield within(
            f"`commission_{tool}` on stdio, {size:,} tasks", took, empty, None if tool == "note" else 2
        )


async def _crowd(url: str, token: str) -> tuple[list[str], int]:
    claimed, errors, end = [], 0, time.monotonic() + 30

    async def work(name: int) -> None:
        nonlocal errors
        headers = {"Authorization": f"Bearer {token}", "Commission-Session": str(name)}
        async with httpx2.AsyncClient(base_url=url, headers=headers, trust_env=False, verify=False) as client:
            while time.monotonic() < end:
                answer = await client.post("/v1/next")
                if answer.is_success:
                    claimed.append(task := answer.json()["id"])
                    answer = await client.post(f"/v1/tasks/{task}/transition", json={"to": "done"})
                elif answer.json()["error"]["code"] == "nothing_ready":
                    answer = await client.post("/v1/tasks", json={"title": "More"})
                errors += not answer.is_success

    await asyncio.gather(*map(work, range(64)))
    return claimed, errors


def servers() -> Iterator[Row]:
    for size in (10_000, 100_000):
        with bench() as b:
            graphs.fill(b, graphs.plan("wide", size))
            with serving(b) as (url, token):
                yield from _reads(b, size, url, token)
                yield from _tools(b, size)
                claimed, errors = asyncio.run(_crowd(url, token))
        what = (
            f"64 clients claim and finish {len(claimed):,} in 30 s, {size:,} tasks: errors and double claims"
        )
        yield at_most(what, errors + len(claimed) - len(set(claimed)), 0, "faults")


def board() -> Iterator[Row]:
    closed = {"status": "closed", "priority": 2}
    with bench(name="few") as few, bench(name="many") as many, serving(few) as one, serving(many) as other:
        for b, finished in ((few, 100), (many, 100_000)):
            lines = (json.dumps({"id": f"old-{n}", "title": "Finished", **closed}) for n in range(finished))
            (b.folder / "old.jsonl").write_text("\n".join(lines))
            b.json("import", "beads", "../old.jsonl")
            graphs.fill(b, graphs.plan("chains", 500))
        large, small = medians(
            3, *(partial(_per_request, few, f"{url}/", token) for url, token in (other, one))
        )
    yield within("the web board of 500 tasks beside 100,000 finished, against beside 100", large, small, 1.2)
