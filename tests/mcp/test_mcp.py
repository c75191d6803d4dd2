import json
from pathlib import Path

import pytest

from support import eventually, kill
from support.mcp_clients import connected

NO_SUCH_TOOL = -32602


@pytest.fixture
def call(served):
    with connected(served) as client:
        yield client


def test_tools_and_primers_are_short_and_leave_decisions_to_people(served, call):
    tools = call.send("listTools")["tools"]
    assert call.send("countTokens", json.dumps(tools, separators=(",", ":"))) < 2500
    for number in range(4):
        served.run("claim", served.add(f"{number} " + "größer 大きい " * 30), env={"COMMISSION_ACTOR": "mcp"})
    for primer in (call("prime"), served.run("prime", env={"COMMISSION_ACTOR": "mcp"}).stdout):
        assert "shop-1" in primer and call.send("countTokens", primer) < 800
    for name in ("approve", "reject", "answer", "trust"):
        assert call.send("callTool", {"name": f"commission_{name}"}) == {"failed": NO_SUCH_TOOL}
    call("add", title="Risky", needs_approval=True)
    assert (
        call("transition", id="shop-5", to="done", force=True, reason="Sure")["error"]["code"]
        == "needs_approval"
    )
    assert "error" in call("apply", edits=[{"id": "shop-5", "needs_approval": False}])


def test_arguments_are_checked_and_repeats_are_safe(served, call):
    refusal = call("add", title="A", colour="red")["error"]
    assert refusal["message"] == "colour: unknown key" and "title" in refusal["missing"][0]
    assert call("apply", tasks=[{"title": "A", "colour": "red"}])["error"]["code"] == "invalid"
    assert [call("add", title="Same")["id"] for _ in range(2)] == ["shop-1", "shop-1"]
    assert call("add", title="Same", idempotency_key="another")["id"] == "shop-2"
    assert call("next", claim=True) == call("next", claim=True)
    call("note", id="shop-1", text="Once")
    call("note", id="shop-1", text="Once")
    assert len(served.json("show", "shop-1")["comments"]) == 1


def test_results_are_paged(call):
    call("apply", tasks=[{"title": f"Part {number}"} for number in range(25)])
    for tool, arguments in (("list", {"ready": True}), ("search", {"text": "part"})):
        first = call(tool, **arguments)
        second = call(tool, **arguments, cursor=first["next"])
        assert (len(first["tasks"]), second["next"]) == (20, None)
        assert len({task["id"] for task in first["tasks"] + second["tasks"]}) == 25
    for number in range(21):
        call("note", id="shop-1", text=str(number))
    assert call("show", id="shop-1", cursor=call("show", id="shop-1")["next"])["comments"][0]["text"] == "0"


def test_hints_are_tool_calls_that_get_the_work_done(served, call):
    served.run("gate", "set", "shipped", "test")
    call("add", title="Cart", criteria=["One", "Two"], gate="shipped")
    for code in ("unchecked_criteria", "missing_evidence"):
        refusal = call("transition", id="shop-1", to="done")
        assert refusal["error"]["code"] == code and refusal["error"]["missing"]
        assert "error" not in call.follow(refusal)
    assert call("transition", id="shop-1", to="done")["status"] == "done"
    assert call.follow(call("claim", id="shop-1"))["status"] == "open"


def test_workspace_loop(served, call):
    made = call("workspace_up", new="--Fix $HOME")
    assert (made["title"], made["claim"]["actor"]) == ("--Fix $HOME", "mcp")
    assert call("workspace_up", id="shop-1")["path"] == made["path"]
    assert made["path"] in call("bundle", id="shop-1")
    other = served.up()
    for each in (made, other):
        served.write({"app.py": each["task"]}, cwd=each["path"])
    eventually(lambda: call("workspace_conflicts")["conflicts"])
    assert [each["task"] for each in call("workspace_list")["workspaces"]] == ["shop-1", "shop-2"]
    assert call("workspace_down", id="shop-2", force=True)["error"]["code"] == "held"
    assert call("workspace_down", id="shop-1")["error"]["code"] == "unsaved_work"
    assert call("transition", id="shop-1", to="review")["status"] == "review"
    assert call("workspace_down", id="shop-1", force=True)["kept"] and not Path(made["path"]).exists()
    assert call("workspace_up", new="a\0b")["error"]["code"] == "invalid"
    assert call("workspace_up")["error"]["code"] == "nothing_ready"


def test_claim_is_renewed_for_as_long_as_the_client_lives(served, call):
    first = call("claim", id=served.add(), lease=3)["claim"]
    latest = "SELECT heartbeat_at - claimed_at FROM claims"
    eventually(lambda: served.sql(latest)[0][0] > 3_000_000)
    assert served.json("show", "shop-1")["claim"]["id"] == first["id"]
    kill(call.process.pid)
    eventually(lambda: served.ready_ids() == ["shop-1"])
    eventually(lambda: not served.machine.running("commission mcp"))


def test_over_http_no_tool_runs_a_command_and_nobody_is_a_person(served, server):
    served.add("Theirs", "--human-only")
    with connected(served, f"{server.url}/mcp", server.token("maintainer", "--kind", "human")) as call:
        assert call.send("callTool", {"name": "commission_workspace_up"}) == {"failed": NO_SUCH_TOOL}
        assert call("claim", id="shop-1")["error"]["code"] == "human_only"
    with connected(served, f"{server.url}/mcp", server.token("reader", "--scope", "read")) as call:
        assert call("show", id="shop-1")["title"] == "Theirs"
        assert call("add", title="A")["error"]["code"] == "forbidden"
