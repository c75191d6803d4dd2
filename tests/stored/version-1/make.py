"""How the data beside this file was made: once, by the released commit 5892706. It is never made again.

If a later version cannot open it, that version is wrong. A new format gets a folder of its own.

    home.tar.gz    a data folder, two repositories and a backup, as a power cut left them
    answers.json   what the release printed just before that, and each write that had an idempotency key

It ran as root on Linux, with the Python that had that commit installed. Its own namespaces give it a neutral
path, host name and boot id, and no network. The tokens in answers.json open this data and nothing else.
"""

import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import tarfile
from pathlib import Path

import httpx2

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent.parent))

from support import PATIENCE, Machine, Server, eventually, tree  # noqa: E402

FOLDER = Path("/srv/version-1")
PERSON = {"COMMISSION_ACTOR": "person"}
AGENT = {"COMMISSION_ACTOR": "agent", "COMMISSION_SESSION": "first", "COMMISSION_MODEL": "model-1"}
# No answer may change with the date, so each lease and hold either has ended already or outlasts us.
FOR_GOOD = ("--lease", "0")
TRACE = 'echo "{} $COMMISSION_TASK $COMMISSION_PORT_WEB" >> "$OUT/hooks"'
CONFIG = {
    "actors": {"person": "human", "agent": "agent"},
    "workspace": {
        "pool": 1,
        "ports": ["web", "db"],
        "env": {
            "files": [".env", {"path": "web.env", "set": {"PORT": "{ports.web}"}}],
            "set": {"DATABASE_NAME": "shop_{slug}"},
        },
        "hooks": {
            "setup": [{"run": "mkdir node_modules && cp deps.lock node_modules", "inputs": ["deps.lock"]}],
            "post_up": ['if [ -e "$OUT/stall" ]; then touch "$OUT/stalled"; sleep 600; fi'],
            "verify": [TRACE.format("verify")],
            "pre_down": [TRACE.format("pre_down")],
            "post_down": [TRACE.format("post_down")],
        },
        "services": {"web": {"run": "python3 -m http.server $PORT --bind 127.0.0.1", "port": "web"}},
    },
}
FLEET_AGENT = """
if [ "$COMMISSION_TASK" = {hopeless} ]; then echo "The tests fail"; exit 1; fi
if [ ! -e "$OUT/tried" ]; then touch "$OUT/tried"; echo "Out of memory"; kill -KILL $$; fi
echo "By the fleet" > fleet.md
"""

# A name for each task that a test asks for.
tasks = {}
writes = {"cli": [], "http": [], "mcp-http": [], "mcp-stdio": []}


def isolate():
    if sys.argv[1:] != ["--isolated"]:
        spaces = ("--mount", "--net", "--uts", "--pid", "--fork", "--mount-proc")
        os.execvp("unshare", ["unshare", *spaces, sys.executable, __file__, "--isolated"])
    assert os.getpid() == 1
    subprocess.run(["mount", "-t", "tmpfs", "none", FOLDER.parent], check=True)
    FOLDER.mkdir()
    # A recorded process is known by its boot, so on every machine these belong to an earlier one.
    boot = FOLDER / "boot_id"
    boot.write_text("00000000-0000-0000-0000-000000000000\n")
    subprocess.run(["mount", "--bind", boot, "/proc/sys/kernel/random/boot_id"], check=True)
    socket.sethostname("localhost")
    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def write(shop, *args, env=PERSON):
    args = [*args, "--idempotency-key", f"cli-{len(writes['cli'])}"]
    answer = shop.json(*args, env=env)
    writes["cli"].append({"args": args, "env": env, "answer": answer})
    return answer


def add(shop, name, title, *args, env=PERSON):
    tasks[name] = write(shop, "add", title, *args, env=env)["id"]
    return tasks[name]


def set_rules(shop):
    write(shop, "gate", "set", "shipped", "test", "commit")
    write(shop, "gate", "set", "unused", "test")
    write(shop, "gate", "remove", "unused")
    write(shop, "field", "define", "team", "choice", "--option", "web", "--option", "api", "--name", "Team")
    write(shop, "field", "define", "systems", "choices", "--option", "linux", "--option", "macos")
    for key, kind in (("points", "number"), ("public", "boolean"), ("ticket", "text")):
        write(shop, "field", "define", key, kind)
    rules = ("--needs-approval", "label:security", "--human-only", "type:decision")
    write(shop, "policy", "set", *rules, "--order", "unblocks", "--deploys")


def run_fleet(shop):
    add(shop, "retried", "Write the fleet's page", "-l", "fleet")
    hopeless = add(shop, "hopeless", "Make the tests pass", "-l", "fleet")
    script = FLEET_AGENT.format(hopeless=hopeless)
    shop.json("fleet", "--agents", 1, "--land", "--label", "fleet", "--", "sh", "-c", script)


def file_tasks(shop):
    epic = add(shop, "epic", "Checkout", "--type", "epic", "-d", "# Checkout\n\nGröße, 大きい, 🛒\ttab")
    schema = add(
        shop, "delivered", "Design the schema", "--parent", epic, "--gate", "shipped", "-p", "0",
        "--criterion", "Migrations run both ways", "--field", "ticket=T-1",
    )  # fmt: skip
    api = add(
        shop, "detailed", "Write the API", "--parent", epic, "--after", schema, "--type", "feature",
        "-l", "backend", "-l", "old", "--estimate", "90", "--acceptance", "It pages", "--notes", "See the spec",
        "--design", "REST, under /v1", "--touches", "src/api/**", "--criterion", "It lists", "--criterion", "It pages",
        "--owner", "agent", "--owner-only", "--field", "team=api", "--meta", "source=plan", env=AGENT,
    )  # fmt: skip
    fields = ("--field", "points=2.5", "--field", "public=true", "--field", "systems=linux,macos")
    write(shop, "edit", api, "-p", "1", "--remove-label", "old", *fields, "-m", "Sized", "--if-version", "1")
    write(shop, "field", "retire", "ticket")
    write(shop, "link", api, "--url", "https://example.invalid/spec", "--title", "Spec", "--kind", "document")
    write(shop, "claim", schema, env=AGENT)
    write(shop, "check", schema, "0", env=AGENT)
    write(shop, "evidence", schema, "test=run-7", "commit=3f2a9c1", env=AGENT)
    write(shop, "done", schema, "--commit", "3f2a9c1", "--pr", "12", "-m", "Migrated", env=AGENT)
    write(shop, "delivery", "report", "merged", "--pr", "12", "--merge-commit", "77b0e44")
    write(shop, "delivery", "report", "live", "--commit", "77b0e44")
    write(shop, "next", "--claim", "--label", "backend", *FOR_GOOD, "--helper", "helper", env=AGENT)
    write(shop, "note", api, "Paging is still to do", "--work", "next=Write the tests", env=AGENT)
    write(shop, "check", api, "0", env=AGENT)

    plan = {
        "tasks": [
            {"ref": "form", "title": "Build the form", "parent": epic, "after": ["text", api]},
            {"ref": "text", "title": "Write its text", "metadata": {"words": [1, {"deep": None}]}},
        ],
        "edits": [{"id": api, "comment": "The form waits on this"}],
    }
    (FOLDER / "plan.json").write_text(json.dumps(plan))
    form, text = (each["id"] for each in write(shop, "apply", "../plan.json")["created"])
    write(shop, "hold", text, "-m", "Waiting for legal")
    write(shop, "hold", form, "-m", "Not this century", "--only", "--until", "2999-01-01T00:00+00:00")

    choice = add(shop, "asked", "Store the sessions", "--type", "decision", "--discovered-from", api)
    write(shop, "ask", choice, "Where?", "--choice", "In memory", "--choice", "The database", env=AGENT)
    write(shop, "answer", choice, "2")
    write(shop, "ask", choice, "For how long?", env=AGENT)
    write(shop, "link", choice, "--related", text)
    write(shop, "link", choice, "--related", form)
    write(shop, "unlink", choice, form)

    forced = add(shop, "forced", "Round to cents", "--type", "bug", "--criterion", "1.005 gives 101")
    write(shop, "done", forced, "--force", "-m", "It is urgent", "--commit", "abc1234")
    dropped = add(shop, "dropped", "Accept cheques", "--type", "chore", "--human-only")
    write(shop, "done", dropped, "--link", "https://example.invalid/cheques")
    write(shop, "reopen", dropped, "-m", "Not yet")
    write(shop, "cancel", dropped, "-m", "Nobody has any")
    write(shop, "cancel", add(shop, "duplicate", "Round prices"), "--duplicate-of", forced)
    write(shop, "cancel", add(shop, "replaced", "Write a SOAP API"), "--replaced-by", api)

    lapsed = add(shop, "lapsed", "Cache the catalogue")
    write(shop, "hold", lapsed, "-m", "By mistake")
    write(shop, "resume", lapsed)
    write(shop, "claim", lapsed, env=AGENT)
    write(shop, "release", lapsed, env=AGENT)
    write(shop, "claim", lapsed, "--lease", "1", env=AGENT)
    shop.json("hold", lapsed, "-m", "For a moment", "--until", "1s")
    eventually(lambda: lapsed in shop.ready_ids())


def import_issue(blog):
    issue = {"id": "bd-a1", "title": "Imported", "status": "open", "created_at": "2020-01-02T03:04:05Z"}
    (FOLDER / "issues.jsonl").write_text(json.dumps(issue | {"colour": "red"}) + "\n")
    blog.json("import", "beads", FOLDER / "issues.jsonl")


def call(tool, arguments):
    params = {"name": f"commission_{tool}", "arguments": arguments}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def result_of(reply):
    assert not reply["result"].get("isError"), reply
    return json.loads(reply["result"]["content"][0]["text"])


def use_server(shop, tokens):
    server = Server(shop)

    def request(token, method, path, body, **headers):
        headers["Authorization"] = f"Bearer {tokens[token]}"
        reply = httpx2.request(method, server.url + path, json=body, headers=headers, trust_env=False)
        assert reply.is_success, reply.text
        return reply

    def http(token, method, path, body):
        key = f"http-{len(writes['http'])}"
        reply = request(token, method, path, body, **{"Idempotency-Key": key})
        asked = {"token": token, "method": method, "path": path, "body": body, "key": key}
        writes["http"].append(asked | {"status": reply.status_code, "answer": reply.json()})
        return reply.json()

    def mcp(tool, keyed=True, **arguments):
        arguments |= {"idempotency_key": f"mcp-{len(writes['mcp-http'])}"} if keyed else {}
        reply = request("agent", "POST", "/mcp", call(tool, arguments), Accept="application/json")
        writes["mcp-http"].append({"tool": tool, "arguments": arguments, "answer": result_of(reply.json())})
        return result_of(reply.json())

    new = {"title": "Filed over HTTP", "needs_approval": True, "criteria": ["It works"], "type": "bug"}
    task = tasks["revised"] = http("agent", "POST", "/v1/tasks", new)["id"]
    path = f"/v1/tasks/{task}"
    http("agent", "POST", f"{path}/claim", {"lease": 0})
    http("agent", "POST", f"{path}/comments", {"text": "On it"})
    http("agent", "POST", f"{path}/evidence", {"evidence": [{"kind": "test", "ref": "run-8"}]})
    http("agent", "POST", f"{path}/questions", {"text": "Now?", "choices": ["Yes", "No"]})
    http("person", "POST", f"{path}/answer", {"text": "Yes"})
    http("agent", "POST", f"{path}/check", {"numbers": [0]})
    http("agent", "POST", f"{path}/transition", {"to": "review"})
    http("person", "POST", f"{path}/approve", {"reason": "Fine"})
    http("agent", "PATCH", path, {"description": "Changed after its approval"})
    http("agent", "POST", f"{path}/release", {})
    http("agent", "POST", "/v1/apply", {"edits": [{"id": task, "labels": ["http"]}]})
    http("tenant", "POST", "/v1/tasks", {"title": "In another store"})

    task = tasks["mcp"] = mcp("add", title="Filed over MCP", labels=["mcp"], criteria=["It works"])["id"]
    mcp("claim", id=task, lease=0)
    mcp("edit", id=task, priority=3)
    mcp("check", id=task, numbers=[0])
    mcp("apply", edits=[{"id": task, "notes": "From a plan"}])
    mcp("transition", id=task, to="done", pull_request="13")
    # With no key, the receipt stands for as long as the task stays as it is.
    mcp("note", keyed=False, id=task, text="Said once")
    server.close()


def use_stdio(shop):
    with shop.start("mcp", env={"COMMISSION_ACTOR": "agent"}, stdin=subprocess.PIPE) as process:

        def ask(message):
            print(json.dumps(message), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline()) if "id" in message else None

        def mcp(tool, **arguments):
            arguments["idempotency_key"] = f"stdio-{len(writes['mcp-stdio'])}"
            answer = result_of(ask(call(tool, arguments)))
            writes["mcp-stdio"].append({"tool": tool, "arguments": arguments, "answer": answer})
            return answer

        client = {"name": "test", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        ask({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": hello})
        ask({"jsonrpc": "2.0", "method": "notifications/initialized"})
        task = mcp("add", title="Filed over stdio")["id"]
        mcp("claim", id=task)
        mcp("transition", id=task, to="review")
        mcp("release", id=task)
        process.communicate(timeout=PATIENCE)


def start_work(shop, name, title, *args):
    task = add(shop, name, title, *args)
    path = shop.up(task, *FOR_GOOD, env=AGENT)["path"]
    shop.commit({f"{name}.py": f"# {title}\n"}, cwd=path)
    return task, path


def review_work(shop):
    task, _ = start_work(shop, "approved", "Hash the passwords", "-l", "security")
    write(shop, "review", task, "-m", "Ready", env=AGENT)
    write(shop, "approve", task, "-m", "Looks right")

    task, path = start_work(shop, "stale", "Limit the logins", "--needs-approval")
    write(shop, "review", task, env=AGENT)
    write(shop, "approve", task)
    shop.commit({"stale.py": "# Changed after its approval\n"}, cwd=path)
    shop.json("workspace", "down", task, env=AGENT)

    task, _ = start_work(shop, "rejected", "Log every request")
    write(shop, "review", task, env=AGENT)
    write(shop, "reject", task, "-m", "It logs passwords")
    shop.json("workspace", "down", task)


def leave_unsaved(shop, path):
    shop.write({"app.py": "print('staged')\n", "new.py": "# Staged\n"}, cwd=path)
    shop.git("add", "app.py", "new.py", cwd=path)
    untracked = {"notes/größe 1.txt": "Draft\r\n", "image.bin": bytes(range(256)), "run.sh": "#!/bin/sh\n"}
    shop.write({"app.py": "print('changed')\n", "debug.log": "Ignored\n", **untracked}, cwd=path)
    shop.sh("rm old.py; chmod +x run.sh; ln -s app.py link; echo EXTRA=1 >> .env", cwd=path)
    files = {
        name: found if isinstance(found, str) else [found[0].hex(), found[1]]
        for name, found in tree(path).items()
    }
    git = {"head": "rev-parse HEAD", "index": "ls-files --stage", "status": "status --porcelain"}
    return {"files": files} | {name: shop.git(*words.split(), cwd=path) for name, words in git.items()}


def record_of(shop, task):
    return next(each for each in shop.records() if each.get("task") == task)


def end_agents(shop):
    for name, script in (("exited", "exit 3"), ("signalled", "kill -TERM $$"), ("stopped", "sleep 600")):
        task = add(shop, name, f"Its agent has {name}")
        shop.detach(script, task, env=AGENT)
        if name == "stopped":
            shop.json("workspace", "stop", task)
        eventually(lambda task=task: record_of(shop, task).get("ending"))


def leave_running(shop):
    """An agent and a service at work, a spare, and an `up` that has got as far as its hook."""
    task = add(shop, "running", "Its agent runs")
    shop.detach("echo Working; exec sleep 600", task, *FOR_GOOD, env=AGENT)
    shop.json("workspace", "service", "start", "web", task)
    (FOLDER / "stall").touch()
    shop.start("workspace", "up", add(shop, "half_done", "Its up is killed"), *FOR_GOOD, env=AGENT)
    eventually((FOLDER / "stalled").exists)
    shop.json("workspace", "warm")


def read(shop, blog):
    listed = shop.json("list", "--all")
    assert not any(task["claim"] and task["claim"]["expires_at"] for task in listed)
    commands = [
        "list --all", "log", "ready", "blocked", "inbox", "epics --all", "search paging", "gate list", "field list",
        "policy show", "delivery list", "token list", "workspace list", "workspace list --kept",
        f"workspace env {tasks['unsaved']}", f"workspace diff {tasks['unsaved']}",
        *(f"show {task['id']}" for task in listed),
    ]  # fmt: skip
    return {
        "shop": {words: shop.json(*words.split()) for words in commands},
        "blog": {words: blog.json(*words.split()) for words in ("list --all", "log")},
    }


def pack():
    def anonymous(member):
        member.uname = member.gname = ""
        member.mtime = int(member.mtime)
        # Sockets, locks and the megabyte that is held in reserve.
        return None if member.name == "data/run" else member

    with tarfile.open(HERE / "home.tar.gz", "w:gz") as archive:
        for name in ("data", "shop", "blog", "plan.json", "tasks.backup"):
            archive.add(FOLDER / name, name, filter=anonymous)


def main():
    assert not (HERE / "home.tar.gz").exists(), "the data is never made again"
    isolate()
    machine = Machine(FOLDER, daemon=True)
    machine.env |= PERSON
    files = {
        ".commission.json": json.dumps(CONFIG, indent=2),
        ".gitignore": ".env\n*.log\nnode_modules/\n",
        "AGENTS.md": "Keep it short.\n",
        "app.py": "print('hello')\n",
        "old.py": "print('old')\n",
        "deps.lock": "1\n",
    }
    shop = machine.repository("shop", "--template=", files=files)
    shop.write({".env": "GREETING=hello\nAPI_KEY=not-a-real-key\n"})
    shop.json("trust", "--yes")
    set_rules(shop)
    blog = machine.repository("blog", "--template=")
    tasks["elsewhere"] = blog.add("Write the first post")
    import_issue(blog)

    options = {
        "person": ("person", "--kind", "human"),
        "agent": ("agent", "--project", "shop"),
        "admin": ("admin", "--scope", "admin", "--scope", "read"),
        "tenant": ("agent", "--store", "other"),
        "revoked": ("agent",),
    }
    issued = {name: shop.json("token", "create", *each) for name, each in options.items()}
    shop.json("token", "revoke", issued["revoked"]["id"])
    tokens = {name: each["token"] for name, each in issued.items()}

    run_fleet(shop)
    file_tasks(shop)
    use_server(shop, tokens)
    use_stdio(shop)
    review_work(shop)
    work = {}
    task, path = start_work(shop, "kept", "Add dark mode")
    work["kept"] = leave_unsaved(shop, path)
    shop.json("workspace", "down", task, "--force", env=AGENT)
    _, path = start_work(shop, "unsaved", "Add a basket")
    work["unsaved"] = leave_unsaved(shop, path)
    end_agents(shop)
    # This empties the write-ahead log, so that only the last writes are in it, and the archive is small.
    shop.sql("PRAGMA wal_checkpoint(TRUNCATE)")
    leave_running(shop)

    rows = shop.json("backup", FOLDER / "tasks.backup")["rows"]
    assert all(rows.values()), rows
    printed = read(shop, blog)
    eventually(lambda: all(each["phase"] in ("ready", "spare", "preparing") for each in shop.records()))
    machine.lose_power()
    pack()
    answers = {"folder": str(FOLDER), "tasks": tasks, "tokens": tokens, "rows": rows, "work": work}
    text = json.dumps(answers | {"printed": printed, "writes": writes}, separators=(",", ":"))
    (HERE / "answers.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
