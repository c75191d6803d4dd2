"""One scenario through the CLI, HTTP and both kinds of MCP gives the same results and the same refusals."""

import json
import re
from contextlib import ExitStack

import pytest

from support import Server
from support.mcp_clients import connected

PLAN = [{"ref": "a", "title": "Step one"}, {"title": "Step two", "after": ["a"]}]
# Who calls; the command; the route; the tool; the arguments of those two; and the refusal, if it is one.
SCENARIO = [
    ("a", "add Cart --criterion Works --label api -p 1", "POST /tasks", "add", {"title": "Cart", "criteria": ["Works"], "labels": ["api"], "priority": 1}, None),
    ("a", "add Checkout --after shop-1 --needs-approval", "POST /tasks", "add", {"title": "Checkout", "after": ["shop-1"], "needs_approval": True}, None),
    ("a", "add Late --after shop-9", "POST /tasks", "add", {"title": "Late", "after": ["shop-9"]}, "not_found"),
    ("a", "add Late --gate shipped", "POST /tasks", "add", {"title": "Late", "gate": "shipped"}, "not_found"),
    ("a", "edit shop-1 --after shop-2", "PATCH /tasks/{id}", "edit", {"id": "shop-1", "after": ["shop-2"]}, "cycle"),
    ("a", "claim shop-2", "POST /tasks/{id}/claim", "claim", {"id": "shop-2"}, "blocked"),
    ("a", "next", "GET /next", "next", {}, None),
    ("a", "next --claim", "POST /next", "next", {"claim": True}, None),
    ("b", "next --claim", "POST /next", "next", {"claim": True}, "nothing_ready"),
    ("b", "claim shop-1", "POST /tasks/{id}/claim", "claim", {"id": "shop-1"}, "held"),
    ("b", "done shop-1", "POST /tasks/{id}/transition", "transition", {"id": "shop-1", "to": "done"}, "held"),
    ("a", "done shop-1", "POST /tasks/{id}/transition", "transition", {"id": "shop-1", "to": "done"}, "unchecked_criteria"),
    ("a", "edit shop-1 --title Basket --if-version 1", "PATCH /tasks/{id}", "edit", {"id": "shop-1", "title": "Basket", "if_version": 1}, "version_conflict"),
    ("a", "edit shop-1 --title Basket --if-version 2", "PATCH /tasks/{id}", "edit", {"id": "shop-1", "title": "Basket", "if_version": 2}, None),
    ("a", "note shop-1 Größer", "POST /tasks/{id}/comments", "note", {"id": "shop-1", "text": "Größer"}, None),
    ("a", "check shop-1 5", "POST /tasks/{id}/check", "check", {"id": "shop-1", "numbers": [5]}, "invalid"),
    ("a", "check shop-1 0", "POST /tasks/{id}/check", "check", {"id": "shop-1", "numbers": [0]}, None),
    ("a", "evidence shop-1 test=ok", "POST /tasks/{id}/evidence", "evidence", {"id": "shop-1", "evidence": [{"kind": "test", "ref": "ok"}]}, None),
    ("a", "done shop-1", "POST /tasks/{id}/transition", "transition", {"id": "shop-1", "to": "done"}, None),
    ("b", "show shop-1", "GET /tasks/{id}", "show", {"id": "shop-1"}, None),
    ("b", "claim shop-2", "POST /tasks/{id}/claim", "claim", {"id": "shop-2"}, None),
    ("b", "done shop-2", "POST /tasks/{id}/transition", "transition", {"id": "shop-2", "to": "done"}, "needs_approval"),
    ("b", "cancel shop-2", "POST /tasks/{id}/transition", "transition", {"id": "shop-2", "to": "cancelled"}, "invalid"),
    ("b", "ask shop-2 Which?", "POST /tasks/{id}/questions", "ask", {"id": "shop-2", "text": "Which?"}, None),
    ("b", "release shop-2", "POST /tasks/{id}/release", "release", {"id": "shop-2"}, None),
    ("a", "claim shop-2", "POST /tasks/{id}/claim", "claim", {"id": "shop-2"}, "unanswered"),
    ("a", "apply ../plan.json", "POST /apply", "apply", {"tasks": PLAN}, None),
]  # fmt: skip


def comparable(result):
    """Less what differs from run to run, and the form of a hint."""
    if "error" in result:
        result["error"]["hint"] = result["error"].pop("command", result["error"]["hint"])
    result.pop("next", None)
    return json.loads(re.sub(r"\d{4}-\d\d-\d\d[T ][\d:.]+|c\d+_[0-9a-f]{16}", "", json.dumps(result)))


def by_command(repository):
    repository.write({"plan.json": json.dumps(PLAN)}, cwd=repository.out)
    return [
        repository.json(*words.split(), env={"COMMISSION_ACTOR": who}, code=None)
        for who, words, *_ in SCENARIO
    ]


def by_http(server):
    clients = {who: server.client(who) for who in "ab"}
    for who, _, route, _, arguments, code in SCENARIO:
        method, path = route.format(**arguments).split()
        body = {name: value for name, value in arguments.items() if name not in ("id", "claim")}
        response = clients[who].request(method, f"/v1{path}", json=None if method == "GET" else body)
        statuses = {None: (200, 201), "not_found": (404,), "held": (409,), "version_conflict": (409,)}
        assert response.status_code in statuses.get(code, (422,))
        yield response.json()


def by_tools(clients):
    for who, _, _, tool, arguments, code in SCENARIO:
        yield (result := clients[who](tool, **arguments))
        if code:
            assert result["error"]["hint"].startswith("commission_")


@pytest.mark.parametrize("surface", ["HTTP", "MCP on stdio", "MCP over HTTP"])
def test_surface_agrees_with_the_command(served, new_machine, surface):
    expected = list(map(comparable, by_command(served)))
    assert [each.get("error", {}).get("code") for each in expected] == [step[-1] for step in SCENARIO]
    repository = new_machine(daemon=False).repository()
    with ExitStack() as stack:
        if surface == "MCP on stdio":
            results = by_tools(
                {who: stack.enter_context(connected(repository, COMMISSION_ACTOR=who)) for who in "ab"}
            )
        else:
            stack.callback((server := Server(repository)).close)
            results = by_http(server)
        if surface == "MCP over HTTP":
            url = f"{server.url}/mcp"
            results = by_tools(
                {who: stack.enter_context(connected(repository, url, server.token(who))) for who in "ab"}
            )
        for step, result, wanted in zip(SCENARIO, results, expected, strict=True):
            assert comparable(json.loads(json.dumps(result))) == wanted, step[1]
