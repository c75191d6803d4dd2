"""One round through every route, page and tool."""

import json
import subprocess
import time
from collections.abc import Callable
from http.client import HTTPConnection

import servers
from harness import Bench

Record = Callable[[str, float], None]
_READS = """/tasks /ready /next /search?text=login /log /changes /board /inbox /standup /batches /divergences /epics
    /lint /stats /export /prime /policy /gates /fields /workspaces /queue /conflicts /projects"""
_PAGES = ("/", "/tasks", "/tasks?q=login", "/inbox", "/tasks/{id}", "/graph", "/workspaces", "/pulse")


class Client:
    """One connection, and the least of clients."""

    def __init__(self, url: str, token: str) -> None:
        self._connection = HTTPConnection(url.removeprefix("http://"))
        self._headers = {"Authorization": f"Bearer {token}"}

    def send(self, method: str, path: str, body: object = None) -> tuple[float, bytes]:
        data = None if body is None else json.dumps(body).encode()
        started = time.perf_counter()
        self._connection.request(method, path, data, self._headers)
        response = self._connection.getresponse()
        answer = response.read()
        assert response.status < 300, (method, path, answer)
        return time.perf_counter() - started, answer


def route_names(client: Client) -> set[str]:
    paths = json.loads(client.send("GET", "/openapi.json")[1])["paths"]
    # The stream never ends.
    return {f"{method.upper()} {path}" for path, each in paths.items() for method in each} - {
        "GET /v1/log/stream"
    }


def routes(b: Bench, url: str, token: str, number: int, record: Record) -> None:
    client, names = Client(url, token), {"name": "ci", "key": f"web{number}"}

    def call(request: str, body: object = None, through: Client = client) -> dict:
        method, path = request.split()
        took, answer = through.send(method, "/v1" + path.format(**names), body)
        record(f"{method} /v1{path.partition('?')[0]}", took)
        return json.loads(answer)

    for path in _READS.split():
        call(f"GET {path}")
    names["id"] = names["target"] = call("POST /next")["id"]
    call("POST /tasks/{id}/release")
    names["id"], commit = (
        call("POST /tasks", {"title": "Survey", "criteria": ["Works"]})["id"],
        f"a{number:07}",
    )
    for request, body in (
        ("PATCH /tasks/{id}", {"priority": 1}),
        ("POST /tasks/{id}/links", {"target": names["target"]}),
        ("DELETE /tasks/{id}/links/{target}", None),
        ("POST /tasks/{id}/hold", {"reason": "Wait"}),
        ("DELETE /tasks/{id}/hold", None),
        ("POST /tasks/{id}/questions", {"text": "Why"}),
        ("POST /tasks/{id}/answer", {"text": "Because"}),
        *((f"GET /tasks/{{id}}{part}", None) for part in ("", "/why", "/bundle", "/review", "/log")),
        *((f"POST /tasks/{{id}}/{verb}", None) for verb in ("claim", "heartbeat")),
        ("POST /tasks/{id}/comments", {"text": "Progress"}),
        ("POST /tasks/{id}/check", {"numbers": [0]}),
        ("POST /tasks/{id}/evidence", {"evidence": [{"kind": "test", "ref": "ok"}]}),
        ("POST /tasks/{id}/reject", {"reason": "No"}),
        ("POST /tasks/{id}/approve", None),
        ("POST /tasks/{id}/transition", {"to": "done", "commit": commit}),
        ("POST /delivery", {"stage": "merged", "commits": [commit]}),
        ("POST /apply", {"tasks": [{"title": "Planned"}] * 10}),
        ("PATCH /policy", {"order": "priority"}),
        ("PUT /gates/{name}", {"kinds": ["test"]}),
        ("DELETE /gates/{name}", None),
        ("POST /fields", {"key": names["key"], "kind": "text"}),
        ("DELETE /fields/{key}", None),
        ("POST /projects", {"prefix": f"p{number}"}),
    ):
        call(request, body)
    for page in _PAGES:
        record(f"page {page}", client.send("GET", page.format(**names))[0])

    backup = call("POST /backups")
    empty = Client(
        url, b.json("token", "create", "loader", "--store", f"s{number}", "--scope", "admin")["token"]
    )
    names |= {"backup": backup["id"], "load": call("POST /loads", through=empty)["id"]}
    for names["number"] in range(backup["pages"]):
        call("PUT /loads/{load}/pages/{number}", call("GET /backups/{backup}/pages/{number}"), empty)
    call("POST /loads/{load}/commit", through=empty)


def tool_names(process: subprocess.Popen) -> set[str]:
    return {tool["name"] for tool in servers.ask(process, "tools/list", {})["tools"]}


def tools(b: Bench, process: subprocess.Popen, number: int, record: Record) -> None:
    def call(tool: str, **arguments: object) -> str:
        started = time.perf_counter()
        result = servers.ask(process, "tools/call", {"name": f"commission_{tool}", "arguments": arguments})
        record(f"commission_{tool}", time.perf_counter() - started)
        assert not result.get("isError"), result
        return result["content"][0]["text"]

    for tool in ("prime", "next", "list", "workspace_list", "workspace_conflicts"):
        call(tool)
    call("search", text="login")
    call("apply", tasks=[{"title": f"Planned {number}"}] * 10)
    task = json.loads(call("add", title=f"Survey {number}", criteria=["Works"]))["id"]
    for tool in ("show", "why", "bundle", "claim", "release"):
        call(tool, id=task)
    call("edit", id=task, priority=1)
    call("note", id=task, text="Progress")
    call("check", id=task, numbers=[0])
    call("evidence", id=task, evidence=[{"kind": "test", "ref": "ok"}])
    for tool in ("workspace_up", "workspace_down"):
        b.json("workspace", "warm")
        b.settle()
        call(tool, id=task)
    call("ask", id=task, text="Why")
    call("transition", id=task, to="cancelled", reason="Unneeded")
