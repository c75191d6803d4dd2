"""git may take any time, so nothing runs it while others wait: not in a transaction, nor on a server's loop."""

import json
import resource
import select
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial

import apsw
import pytest

from support import PATIENCE, Server, eventually

pytestmark = pytest.mark.thorough

# It asks who has SQLite's write lock, which is byte 120 of the shared-memory file.
TELLS_ON_ITS_CALLER = """#!{python} -IS
import fcntl, os, struct, sys
shared = os.environ["COMMISSION_DB"] + "-shm"
if os.path.exists(shared):
    asked = struct.pack("hhqqi4x", fcntl.F_RDLCK, 0, 120, 1, 0)
    kind, *_, holder = struct.unpack("hhqqi4x", fcntl.fcntl(os.open(shared, os.O_RDONLY), fcntl.F_GETLK, asked))
    if kind == fcntl.F_WRLCK and holder == os.getppid():
        with open({out!r} + "/under-the-lock", "a") as log:
            print(*sys.argv[1:], file=log)
os.execv({git!r}, sys.argv)
"""
WAITS_AT_A_GATE = """#!/bin/sh
if [ -e "{out}/closed" ]; then touch "{out}/waiting-$$"; while [ -e "{out}/closed" ]; do sleep 0.05; done; fi
exec "{git}" "$@"
"""
AGENT = {"COMMISSION_ACTOR": "agent"}
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's struct flock")


def wrap_git(shop, script):
    wrapper = shop.out / "bin" / "git"
    shop.write({wrapper: script.format(python=sys.executable, out=str(shop.out), git=shutil.which("git"))})
    wrapper.chmod(0o755)
    shop.machine.env["PATH"] = f"{wrapper.parent}:{shop.machine.env['PATH']}"


def calls_under_the_lock(shop):
    log = shop.out / "under-the-lock"
    return log.read_text().splitlines() if log.exists() else []


@pytest.fixture
def watched(new_machine):
    """With no daemon, git itself answers every lookup."""
    shop = new_machine(daemon=False).repository(files={"AGENTS.md": "Be brief.\n"})
    wrap_git(shop, TELLS_ON_ITS_CALLER)
    return shop


def approved_and_amended(shop, task):
    """The approval holds, but only git can tell."""
    path = shop.up(task)["path"]
    shop.commit({task: "work\n"}, cwd=path)
    shop.json("approve", task, "--idempotency-key", task)
    shop.git("commit", "-q", "--amend", "-m", "The same change", cwd=path)


@linux_only
def test_wrapper_notices_git_under_the_lock(watched):
    watched.add()
    with closing(apsw.Connection(watched.machine.env["COMMISSION_DB"])) as store:
        store.execute("BEGIN IMMEDIATE")
        watched.git("status")
    assert calls_under_the_lock(watched) == ["status"]


@linux_only
@pytest.mark.parametrize(
    "words",
    [
        ("add", "A task"),
        ("init", "--prefix", "new"),
        ("gate", "set", "g", "test"),
        ("ws", "up", "--new", "A"),
    ],
)
def test_first_write_in_a_repository_runs_no_git_under_the_lock(watched, words):
    watched.json(*words, env={"COMMISSION_SESSION": "one"})
    assert calls_under_the_lock(watched) == []


@linux_only
def test_task_commands_run_no_git_under_the_lock(watched):
    shop = watched
    shop.write({"plan.json": '{"edits": [{"id": "shop-1", "move": {"to": "done"}}]}'}, cwd=shop.out)
    approved_and_amended(shop, shop.add())
    shop.json("apply", shop.out / "plan.json", "--dry-run")
    shop.json("done", "shop-1", "--idempotency-key", "done")
    shop.json("reject", "shop-1", "-m", "Not yet")
    shop.json("next", "--claim", "--idempotency-key", "next", env=AGENT)
    assert calls_under_the_lock(shop) == []


@linux_only
def test_shipping_runs_no_git_under_the_lock(watched):
    shop = watched
    for task in (shop.add(), shop.add()):
        approved_and_amended(shop, task)
    assert shop.json("ws", "land", "shop-1")["status"] == "done"
    shop.git("merge", "-q", "--no-edit", "task/shop-2")
    assert [each["status"] for each in shop.json("ws", "sync")] == ["done"]
    assert calls_under_the_lock(shop) == []


@linux_only
def test_fleet_runs_no_git_under_the_lock(watched):
    watched.add("Part", "--parent", watched.add("Epic"))
    summary = watched.json("fleet", "--land", "--", "sh", "-c", "commission release; touch work")
    assert (summary["landed"], summary["finished"]) == (["shop-2"], ["shop-1"])
    assert calls_under_the_lock(watched) == []


@pytest.fixture
def gated(new_machine):
    """A server whose git waits while the file `closed` exists, and a task that it takes git to show."""
    shop = new_machine(daemon=False).repository()
    wrap_git(shop, WAITS_AT_A_GATE)
    approved_and_amended(shop, shop.add())
    shop.add("Unrelated")
    with closing(Server(shop)) as server:
        yield server


@pytest.mark.parametrize(
    ("method", "path", "body"),
    [
        ("GET", "/v1/tasks/shop-1", None),
        ("POST", "/v1/tasks/shop-1/approve", {}),
        ("POST", "/v1/tasks/shop-1/transition", {"to": "done"}),
    ],
)
def test_request_that_waits_for_git_holds_up_no_other(gated, method, path, body):
    slow, other = gated.client("person", "--kind", "human"), gated.client()
    request = partial(slow.request, method, path, json=body, headers={"Idempotency-Key": "k"})
    with waiting_for_git(gated.repository, request) as waiting:
        assert other.get("/v1/tasks/shop-2").status_code == 200
        assert other.post("/v1/tasks/shop-2/comments", json={"text": "Meanwhile"}).status_code == 200
    assert waiting.result().status_code == 200


@contextmanager
def waiting_for_git(shop, slow_call):
    """While the block runs, the call waits for git. Afterwards its result is in the future that this yields."""
    gate = shop.out / "closed"
    gate.touch()
    with ThreadPoolExecutor() as pool:
        try:
            waiting = pool.submit(slow_call)
            eventually(lambda: list(shop.out.glob("waiting-*")))
            yield waiting
            assert not waiting.done()
        finally:
            gate.unlink()


def test_first_write_in_a_bare_repository_holds_up_no_other(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.add()
    bare = shop.clone("bare.git", "--bare")
    wrap_git(shop, WAITS_AT_A_GATE)
    with closing(Server(bare)) as server:
        slow, other = server.client(), server.client()
        with waiting_for_git(shop, lambda: slow.post("/v1/tasks", json={"title": "First"})) as waiting:
            assert other.post("/v1/tasks/shop-1/comments", json={"text": "Meanwhile"}).status_code == 200
    assert waiting.result().status_code == 201


@pytest.mark.parametrize(("tool", "arguments"), [("show", {"id": "shop-1"}), ("workspace_list", {})])
def test_tool_on_stdio_that_waits_for_git_holds_up_no_other(new_machine, tool, arguments):
    shop = new_machine(daemon=False).repository()
    wrap_git(shop, WAITS_AT_A_GATE)
    approved_and_amended(shop, shop.add())
    with shop.start("mcp", stdin=subprocess.PIPE) as server:

        def send(method, number=None, **params):
            message = {"jsonrpc": "2.0", "method": method, "params": params} | (
                {"id": number} if number else {}
            )
            print(json.dumps(message), file=server.stdin, flush=True)

        def next_answer():
            answer = json.loads(server.stdout.readline())
            return answer["id"], answer["result"].get("isError", False)

        send(
            "initialize",
            1,
            protocolVersion="2025-11-25",
            capabilities={},
            clientInfo={"name": "t", "version": "1"},
        )
        assert next_answer() == (1, False)
        send("notifications/initialized")
        with ExitStack() as stack:
            (shop.out / "closed").touch()
            stack.callback((shop.out / "closed").unlink)
            send("tools/call", 2, name=f"commission_{tool}", arguments=arguments)
            eventually(lambda: list(shop.out.glob("waiting-*")))
            send("tools/call", 3, name="commission_note", arguments={"id": "shop-1", "text": "Meanwhile"})
            assert select.select([server.stdout], [], [], PATIENCE)[0] and next_answer() == (3, False)
        assert next_answer() == (2, False)
        server.communicate()


def test_up_that_waits_for_git_holds_up_no_other_up(new_machine):
    shop = new_machine(daemon=False).repository(files={"AGENTS.md": "Be brief.\n"})
    first, second, plain_path = shop.add(), shop.add(), shop.machine.env["PATH"]
    # Only the reading of the guidance files waits, which is part of taking the claim.
    wrap_git(
        shop,
        WAITS_AT_A_GATE.replace("if [", 'case "$*" in *:AGENTS.md) ;; *) exec "{git}" "$@";; esac; if [', 1),
    )
    with waiting_for_git(shop, lambda: shop.up(first)) as waiting:
        assert shop.up(second, env={"PATH": plain_path})["task"] == second
    assert waiting.result()["task"] == first


@pytest.fixture
def many_descriptors():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 2048:
        pytest.skip("needs 2,048 open files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def test_server_runs_git_with_over_a_thousand_connections_open(many_descriptors, gated):
    client = gated.client()
    with ExitStack() as stack:
        for _ in range(1030):
            stack.enter_context(socket.create_connection((client.base_url.host, client.base_url.port)))
        review = client.get("/v1/tasks/shop-1/review")
    assert [file["path"] for file in review.json()["diff"]["files"]] == ["shop-1"]
