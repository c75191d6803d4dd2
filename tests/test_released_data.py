"""What users stored with the first release opens whole. `stored/version-1/make.py` says what is in it."""

import hashlib
import json
import os
import re
import subprocess
import tarfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
import pytest

from support import PATIENCE, Machine, Repository, Server, tree

STORED = Path(__file__).with_name("stored") / "version-1"
RELEASED = json.loads((STORED / "answers.json").read_text())
TASKS, TOKENS, WRITES = RELEASED["tasks"], RELEASED["tokens"], RELEASED["writes"]
PRINTED = RELEASED["printed"]["shop"]
SHOWS = [words for words in PRINTED if words.startswith("show ")]
# The power cut caught these two at work, so the first commands after it give them back.
INTERRUPTED = (TASKS["running"], TASKS["half_done"])


@contextmanager
def unpacked(folder, *, daemon):
    """The stored repository, as if it and its data folder had always stood in `folder`."""
    machine = Machine(folder.resolve(), daemon=daemon)
    machine.env["COMMISSION_ACTOR"] = "person"
    with tarfile.open(STORED / "home.tar.gz") as archive:
        # Keep every mode as it is stored. Early releases of Python 3.11 have no `filter` argument.
        archive.extraction_filter = lambda member, _path: member
        archive.extractall(machine.folder)
    shop = Repository(machine, machine.folder / "shop")
    relocate(shop, RELEASED["folder"], str(machine.folder))
    try:
        yield shop
    finally:
        machine.shut_down()
    log = (machine.data / "logs" / "daemon.log").read_text()
    assert "Traceback" not in log, log


def relocate(shop, old, new):
    for path in shop.out.rglob("*"):
        # The backup has a checksum, and is restored as it is.
        if path.is_symlink() or path.is_dir() or path.name.startswith(("commission.db", "tasks.backup")):
            continue
        if old.encode() in (content := path.read_bytes()):
            path.write_bytes(content.replace(old.encode(), new.encode()))
    shop.sql("UPDATE projects SET git_dir = replace(git_dir, ?1, ?2), root = replace(root, ?1, ?2)", old, new)
    # A repository's trust is filed under a digest of its path.
    (trust,) = (shop.machine.data / "trust").iterdir()
    trust.rename(trust.with_name(hashlib.sha256(f"{new}/shop/.git".encode()).hexdigest()[:32]))


@pytest.fixture
def shop(tmp_path):
    """A copy of the stored data that nothing has opened yet. It has no daemon."""
    with unpacked(tmp_path, daemon=False) as repository:
        yield repository


@pytest.fixture
def served(tmp_path):
    """The same, with the daemon allowed."""
    with unpacked(tmp_path, daemon=True) as repository:
        yield repository


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One copy for the tests that change nothing, with a daemon that makes their many commands quick."""
    with unpacked(tmp_path_factory.mktemp("released"), daemon=True) as repository:
        repository.json("workspace", "list")
        repository.json("daemon", "start")
        yield repository


@pytest.fixture(scope="module")
def http(shared):
    with (
        closing(Server(shared)) as server,
        httpx2.Client(base_url=server.url, timeout=PATIENCE, trust_env=False) as client,
    ):
        yield client


def bearer(token):
    return {"Authorization": f"Bearer {TOKENS[token]}"}


def released(shop, words):
    """What the release printed for a command, with the paths of this copy."""
    return json.loads(json.dumps(PRINTED[words]).replace(RELEASED["folder"], str(shop.out)))


def cut_to(found, expected):
    """`found`, less the keys that `expected` lacks at any depth: a later version may add keys."""
    if isinstance(found, dict) and isinstance(expected, dict):
        return {key: cut_to(value, expected[key]) for key, value in found.items() if key in expected}
    if isinstance(found, list) and isinstance(expected, list):
        return [*map(cut_to, found, expected), *found[len(expected) :]]
    return found


def assert_same(found, expected):
    assert cut_to(found, expected) == expected


def as_released(answer):
    """Undo two additions to the inbox: approved work that has not landed, and the commit in a hint to approve."""
    answer = json.loads(re.sub(r" --if-commit \w+", "", json.dumps(answer)))
    return [each for each in answer if each.get("kind") != "approved"] if isinstance(answer, list) else answer


def key_names(value, prefix=""):
    """Every key at any depth, as in `agent.keeper.pid`."""
    names = set()
    if isinstance(value, dict):
        for key, inner in value.items():
            names |= {prefix + key, *key_names(inner, f"{prefix}{key}.")}
    elif isinstance(value, list):
        for inner in value:
            names |= key_names(inner, prefix)
    return names


def undisturbed(rows, key):
    return [row for row in rows if row.get(key) not in INTERRUPTED]


def changed_lines(patch):
    return sorted(line for line in patch.splitlines() if line.startswith(("+", "-")))


def state_file(shop):
    return shop.machine.data / "workspaces.json"


def record_of(shop, task):
    return next((each for each in shop.records() if each.get("task") == task), None)


def hooks_run(shop, record):
    """The hooks that have run with this workspace's task and port, in order."""
    lines = (line.split() for line in (shop.out / "hooks").read_text().splitlines())
    return [name for name, *told in lines if told == [record["task"], str(record["ports"]["web"])]]


def work_in(shop, path):
    """A worktree's files and git's view of them, in the form that they are stored in."""
    files = {
        name: found if isinstance(found, str) else [found[0].hex(), found[1]]
        for name, found in tree(path).items()
    }
    git = {"head": "rev-parse HEAD", "index": "ls-files --stage", "status": "status --porcelain"}
    return {"files": files} | {name: shop.git(*words.split(), cwd=path) for name, words in git.items()}


def tool_call(write):
    params = {"name": f"commission_{write['tool']}", "arguments": write["arguments"]}
    return {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


def tool_result(reply):
    return json.loads(reply["result"]["content"][0]["text"])


@pytest.fixture
def usual_umask():
    """The modes of checked-out files follow the umask, and the data was made under this one."""
    before = os.umask(0o022)
    yield
    os.umask(before)


# Tasks


def test_every_task_reads_as_it_was(shared):
    for words in SHOWS:
        if PRINTED[words]["id"] not in INTERRUPTED:
            assert_same(shared.json(*words.split()), PRINTED[words])


def test_log_reads_as_it_was(shared):
    assert_same(shared.json("log")[: len(PRINTED["log"])], PRINTED["log"])


def test_lists_of_tasks_read_as_they_were(shared):
    for words in ("list --all", "ready", "blocked", "search paging", "delivery list"):
        assert_same(undisturbed(shared.json(*words.split()), "id"), undisturbed(PRINTED[words], "id"))


def test_inbox_reads_as_it_was(shared):
    assert_same(as_released(shared.json("inbox")), PRINTED["inbox"])


def test_rules_of_the_project_read_as_they_were(shared):
    for words in ("gate list", "field list", "policy show"):
        assert_same(shared.json(*words.split()), PRINTED[words])


def test_second_project_reads_as_it_was(shared):
    for words, answer in RELEASED["printed"]["blog"].items():
        assert_same(shared.json(*words.split(), cwd=shared.out / "blog"), answer)


def test_new_task_takes_the_next_number(shop):
    assert shop.add() == f"shop-{len(SHOWS) + 1}"


def test_claim_still_keeps_others_out(shared):
    shared.refused("held", "claim", TASKS["detailed"], env={"COMMISSION_ACTOR": "agent"})


def test_holder_still_holds_its_claim(shop):
    holder = {"COMMISSION_ACTOR": "agent", "COMMISSION_SESSION": "first"}
    assert shop.json("release", TASKS["detailed"], env=holder)["claim"] is None


def test_failed_attempts_reach_the_next_agent(shared):
    assert "The tests fail" in shared.json("bundle", TASKS["hopeless"])["text"]


# Approvals


def test_valid_approval_lets_its_task_be_done(shop):
    assert shop.json("done", TASKS["approved"])["status"] == "done"


def test_valid_approval_does_not_cover_a_new_commit(shop):
    shop.commit({"approved.py": "# Changed\n"}, cwd=record_of(shop, TASKS["approved"])["path"])
    shop.refused("needs_approval", "done", TASKS["approved"])


@pytest.mark.parametrize("name", ["stale", "revised"], ids=["by a commit", "by an edit"])
def test_stale_approval_does_not_let_its_task_be_done(shared, name):
    shared.refused("needs_approval", "done", TASKS[name])


# Idempotency keys


def test_repeated_command_gets_its_first_answer(shared):
    log = shared.json("log")
    for write in WRITES["cli"]:
        assert_same(shared.json(*write["args"], env=write["env"]), write["answer"])
    assert shared.json("log") == log


def test_repeated_request_gets_its_first_answer(shared, http):
    log = shared.json("log")
    for write in WRITES["http"]:
        headers = bearer(write["token"]) | {"Idempotency-Key": write["key"]}
        reply = http.request(write["method"], write["path"], json=write["body"], headers=headers)
        assert_same([reply.status_code, reply.json()], [write["status"], write["answer"]])
    assert shared.json("log") == log


def test_repeated_tool_call_over_http_gets_its_first_answer(shared, http):
    log = shared.json("log")
    headers = bearer("agent") | {"Accept": "application/json, text/event-stream"}
    for write in WRITES["mcp-http"]:
        reply = http.post("/mcp", json=tool_call(write), headers=headers)
        assert_same(tool_result(reply.json()), write["answer"])
    assert shared.json("log") == log


def test_repeated_tool_call_over_stdio_gets_its_first_answer(shared):
    log = shared.json("log")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    with shared.start("mcp", env={"COMMISSION_ACTOR": "agent"}, stdin=subprocess.PIPE) as server:

        def send(message):
            print(json.dumps({"jsonrpc": "2.0"} | message), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline()) if "id" in message else None

        send({"id": 0, "method": "initialize", "params": hello})
        send({"method": "notifications/initialized"})
        for write in WRITES["mcp-stdio"]:
            assert_same(tool_result(send(tool_call(write))), write["answer"])
    assert shared.json("log") == log


def test_used_key_is_refused_for_another_request(shared):
    shared.refused("retry_conflict", "add", "Another", "--idempotency-key", WRITES["cli"][0]["args"][-1])


# Workspaces


def test_workspaces_list_as_they_were(shared):
    expected = undisturbed(released(shared, "workspace list"), "task")
    assert_same(undisturbed(shared.json("workspace", "list"), "task"), expected)


@pytest.mark.parametrize("view", ["env", "diff"])
def test_workspace_reads_as_it_was(shared, view):
    words = f"workspace {view} {TASKS['unsaved']}"
    found, expected = shared.json(*words.split()), released(shared, words)
    # A patch has come to set the uncommitted changes apart.
    assert changed_lines(found.pop("patch", "")) == changed_lines(expected.pop("patch", ""))
    assert_same(found, expected)


def test_log_of_an_agent_is_still_there(shared):
    assert "Working" in shared.run("workspace", "logs", TASKS["running"]).stdout


def test_workspace_runs_a_command_with_its_variables(shared):
    record = record_of(shared, TASKS["unsaved"])
    script = 'echo "$PWD $COMMISSION_PORT_DB $PORT $GREETING $API_KEY"'
    said = shared.run("workspace", "exec", record["task"], "--", "sh", "-c", script).stdout
    assert said.startswith(f"{record['path']} {record['ports']['db']} {record['ports']['web']} hello ")
    assert "not-a-real-key" not in said


def test_approved_workspace_lands_with_its_hooks(shop):
    record = record_of(shop, TASKS["approved"])
    assert shop.json("workspace", "land", record["task"])["status"] == "done"
    assert shop.git("show", "main:approved.py") == "# Hash the passwords"
    assert hooks_run(shop, record) == ["pre_down", "post_down"]
    assert f"verify {record['task']} " in (shop.out / "hooks").read_text()


def test_workspace_goes_down_with_its_hooks(shop):
    record = record_of(shop, TASKS["exited"])
    shop.json("workspace", "down", record["task"])
    assert hooks_run(shop, record) == ["pre_down", "post_down"]
    assert not Path(record["path"]).exists()
    assert record["branch"] not in shop.branches()


def test_uncommitted_work_still_stops_down(shared):
    refusal = shared.refused("unsaved_work", "workspace", "down", TASKS["unsaved"])
    assert {"changed: app.py", "untracked: image.bin"} <= set(refusal["missing"])


def test_task_continues_on_the_branch_that_down_left(shop):
    made = shop.up(TASKS["rejected"])
    assert made["branch"] == f"task/{TASKS['rejected']}"
    assert Path(made["path"], "rejected.py").read_text() == "# Log every request\n"


def test_spare_becomes_the_next_workspace(shop):
    state = json.loads(state_file(shop).read_text())
    (spare,) = (each for each in state["workspaces"] if each["phase"] == "spare")
    # A spare may be dropped after a day unused.
    spare["since"] = time.time()
    state_file(shop).write_text(json.dumps(state))
    # It has no seal, so nothing says that it is unedited, and its files are checked out again.
    assert_same(shop.up(), {"path": spare["path"], "warm": False})


def test_half_done_up_is_cleared_up(shop):
    record = record_of(shop, TASKS["half_done"])
    shop.json("workspace", "list")
    assert hooks_run(shop, record) == ["pre_down", "post_down"]
    assert record_of(shop, record["task"]) is None
    assert not Path(record["path"]).exists()
    assert record["branch"] not in shop.branches()
    assert record["task"] in shop.ready_ids()


def test_task_of_a_dead_agent_is_given_back(shared):
    (listed,) = (each for each in shared.json("workspace", "list") if each["task"] == TASKS["running"])
    assert_same(listed, {"status": "open", "claim": None, "agent": None})
    assert not any(service["running"] for service in listed["services"])


def test_process_that_has_a_recorded_pid_now_is_left_alone(shop):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as bystander:

        def reuse_pid(fields):
            return fields | {"pid": bystander.pid} if "pid" in fields else fields

        state = json.loads(state_file(shop).read_text(), object_hook=reuse_pid)
        state_file(shop).write_text(json.dumps(state))
        shop.json("workspace", "down", TASKS["running"])
        assert bystander.communicate(b"Still here", timeout=PATIENCE)[0] == b"Still here"


def test_lost_state_file_is_rebuilt_from_the_mirrors(shop):
    before = sorted(undisturbed(shop.records(), "task"), key=lambda each: each["id"])
    state_file(shop).unlink()
    shop.json("workspace", "list")
    assert_same(sorted(undisturbed(shop.records(), "task"), key=lambda each: each["id"]), before)


# Kept work


def test_kept_work_lists_as_it_was(shared):
    assert_same(shared.json("workspace", "list", "--kept"), released(shared, "workspace list --kept"))


def test_kept_work_restores_byte_for_byte(usual_umask, shop):
    # Only its ref keeps the staged files from this.
    shop.git("gc", "--quiet", "--prune=now")
    path = shop.json("workspace", "restore", TASKS["kept"])["path"]
    restored, expected = work_in(shop, path), dict(RELEASED["work"]["kept"])
    # `restore` writes this file anew, and its port may be taken on this machine.
    restored["files"]["web.env"] = expected["files"]["web.env"]
    assert restored == expected


def test_purge_removes_the_ref_of_kept_work(shop):
    assert shop.git("for-each-ref", "refs/commission/kept")
    shop.json("workspace", "purge", TASKS["kept"])
    assert shop.git("for-each-ref", "refs/commission/kept") == ""


# Tokens


def test_tokens_list_as_they_were(shared):
    assert_same(shared.json("token", "list"), PRINTED["token list"])


def test_each_token_has_its_scopes(http):
    def status(token, method, path, body=None):
        return http.request(method, path, json=body, headers=bearer(token)).status_code

    assert [status(token, "GET", "/v1/tasks") for token in ("person", "agent", "admin")] == [200] * 3
    assert [status(token, "POST", "/v1/backups") for token in ("person", "agent")] == [403] * 2
    assert status("admin", "POST", "/v1/backups") in (200, 201)
    assert status("admin", "POST", "/v1/tasks", {"title": "A task"}) == 403


def test_only_the_token_of_a_person_approves(http):
    # It is approved already, so this changes nothing.
    path = f"/v1/tasks/{TASKS['approved']}/approve"
    assert http.post(path, json={}, headers=bearer("person")).json()["changed"] is False
    assert http.post(path, json={}, headers=bearer("agent")).json()["error"]["code"] == "human_only"


def test_token_of_one_project_sees_no_other(http):
    path = f"/v1/tasks/{TASKS['elsewhere']}"
    assert http.get(path, headers=bearer("person")).status_code == 200
    assert http.get(path, headers=bearer("agent")).status_code == 404


def test_token_of_another_store_reaches_that_store(http):
    tasks = http.get("/v1/tasks", headers=bearer("tenant")).json()["tasks"]
    assert [task["title"] for task in tasks] == ["In another store"]


def test_revoked_token_stays_revoked(http):
    assert http.get("/v1/tasks", headers=bearer("revoked")).status_code == 401


# The backup


def test_backup_restores_to_the_same_answers(served):
    served.machine.env["COMMISSION_DB"] = str(served.out / "second" / "commission.db")
    served.json("daemon", "start")
    assert_same(served.json("restore", served.out / "tasks.backup")["rows"], RELEASED["rows"])
    served.json("init", "--prefix", "shop")
    # Workspaces and tokens are not in a backup.
    for words, answer in PRINTED.items():
        if not words.startswith(("workspace", "token")):
            assert_same(as_released(served.json(*words.split())), answer)


# What this version writes


def test_write_leaves_the_other_records_as_they_were(shop):
    before = [each for each in undisturbed(shop.records(), "task") if each["phase"] == "ready"]
    shop.up()
    assert_same([record_of(shop, each["task"]) for each in before], before)


def test_state_file_is_written_with_the_key_names_of_version_1(served):
    stored = json.loads(state_file(served).read_text())
    task = served.detach("exec sleep 600")["task"]
    served.json("workspace", "service", "start", "web", task)
    # Whether it got the spare depends on the date.
    (running,) = (each for each in stored["workspaces"] if "agent" in each)
    assert key_names(running) - {"warm"} <= key_names(record_of(served, task))
    assert_same(json.loads(state_file(served).read_text()), {"version": 1, "store": stored["store"]})


def test_kept_note_is_written_with_the_key_names_of_version_1(shop):
    (stored,) = shop.machine.data.glob("kept/*/note.json")
    shop.json("workspace", "down", TASKS["unsaved"], "--force")
    (written,) = set(shop.machine.data.glob("kept/*/note.json")) - {stored}
    # That key was always null in a note, and the queue has replaced it.
    assert key_names(json.loads(stored.read_text())) - {"workspace.landing"} <= key_names(
        json.loads(written.read_text())
    )
