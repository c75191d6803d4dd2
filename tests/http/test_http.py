import json
import re
import subprocess
from urllib.parse import quote

import httpx2
import pytest

from commission.http.auth import LARGEST_BODY
from commission.http.routes import ROUTES
from support import BIN, Server, at_once

ADMIN = ("--scope", "read", "--scope", "write", "--scope", "admin")


def code(response):
    return response.status_code, response.json()["error"]["code"]


def test_every_request_needs_a_token_that_is_in_force(served, server):
    client = server.client()
    paths = [(route.method, re.sub(r"\{\w+\}", "1", route.path)) for route in ROUTES]
    paths += [
        ("GET", path) for path in ("/", "/openapi.json", "/static/style.css", "/v1/log/stream", "/sign-in")
    ]
    for method, path in [*paths, ("POST", "/mcp")]:
        assert client.request(method, path, headers={"Authorization": "Bearer cmsn_x"}).status_code == 401
    assert client.get("/v1/tasks").status_code == 200
    (listed,) = served.json("token", "list")
    secret = client.headers["Authorization"].split()[1]
    assert not any(
        secret.encode() in path.read_bytes() for path in served.machine.data.rglob("*") if path.is_file()
    )
    assert (served.machine.data / "tokens.json").stat().st_mode & 0o777 == 0o600
    served.run("token", "revoke", listed["id"])
    assert code(client.get("/v1/tasks")) == (401, "unauthorized")


def test_only_a_person_makes_or_ends_a_persons_token_and_only_that_approves(served, server):
    agent = {"env": {"COMMISSION_ACTOR": "agent"}}
    served.refused("human_only", "token", "create", "me", "--kind", "human", **agent)
    for options in (
        ["--store", "../x"],
        ["--project", "nowhere"],
        ["--store", "a", "--project", "b", *ADMIN],
    ):
        served.refused("invalid", "token", "create", "me", *options)
    person = server.client("me", "--kind", "human")
    served.refused("human_only", "token", "revoke", served.json("token", "list")[0]["id"], **agent)
    served.add("Risky", "--needs-approval")
    assert code(server.client("me").post("/v1/tasks/shop-1/approve")) == (422, "human_only")
    assert person.post("/v1/tasks/shop-1/approve", headers={"If-Match": '"1"'}).json()["changed"]


def test_guards(served, server):
    client = server.client()
    for headers in ({"Host": "elsewhere.example"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "null"}):
        for path in ("/v1/tasks", "/mcp", "/"):
            assert client.get(path, headers=headers).status_code == 403
    assert client.get("/v1/tasks", headers={"Origin": server.url}).status_code == 200
    large = b" " * (LARGEST_BODY + 1)
    for content in (large, iter([large])):
        assert code(client.post("/v1/tasks", content=content)) == (413, "too_large")
    for content in (b"[", b"[]", b"[" * 100_000, b'{"title": "a", "title": "b"}', b'{"title": "\\ud800"}'):
        assert code(client.post("/v1/tasks", content=content)) == (422, "invalid")
    for query in ("colour=red", "limit=0", "limit=1001", "cursor=x", "limit=1&limit=2"):
        assert code(client.get(f"/v1/tasks?{query}")) == (422, "invalid")
    assert code(client.post("/v1/workspaces")) == (405, "not_found")
    assert code(client.post("/v1/backups")) == (403, "forbidden")
    refusal = (
        server.client("reader", "--scope", "read").post("/v1/tasks", json={"title": "A"}).json()["error"]
    )
    served.follow(refusal)
    assert served.json("list") == []
    served.refused("port_taken", "serve", "--port", server.url.rpartition(":")[2])


def test_paging_filters_keys_and_versions(server):
    client = server.client()
    client.post("/v1/fields", json={"key": "size", "kind": "number"})
    client.post(
        "/v1/apply",
        json={"tasks": [{"title": "A", "labels": ["x"], "fields": {"size": n}} for n in range(60)]},
    )
    first = client.get("/v1/tasks?labels=x&status=open&status=review").json()
    rest = client.get("/v1/tasks", params={"cursor": first["next"]}).json()
    assert (len(first["tasks"]), len(rest["tasks"]), rest["next"]) == (50, 10, None)
    assert [task["id"] for task in client.get("/v1/ready?fields[size]=3").json()["tasks"]] == ["shop-4"]

    key = {"Idempotency-Key": "k"}
    twice = at_once([lambda: client.post("/v1/tasks", json={"title": "Once"}, headers=key).json()] * 4)
    assert {each["id"] for each in twice} == {"shop-61"}
    assert code(client.post("/v1/tasks", json={"title": "Other"}, headers=key)) == (422, "retry_conflict")
    seen = {"If-Match": client.get("/v1/tasks/shop-1").headers["ETag"]}
    assert client.patch("/v1/tasks/shop-1", json={"title": "B"}, headers=seen).headers["ETag"] == '"2"'
    assert code(client.patch("/v1/tasks/shop-1", json={"title": "C"}, headers=seen)) == (
        409,
        "version_conflict",
    )


def test_log_streams_resumes_and_ends_with_its_token(served, server):
    client = server.client()
    served.add("First")

    def events(response):
        return (json.loads(line[5:]) for line in response.iter_lines() if line.startswith("data:"))

    with client.stream("GET", "/v1/log/stream") as response:
        served.add("Second")
        live = next(events(response))
    served.add("Third")
    with client.stream(
        "GET", "/v1/log/stream?after=0", headers={"Last-Event-ID": str(live["cursor"])}
    ) as response:
        rest = events(response)
        assert (live["task"], next(rest)["task"]) == ("shop-2", "shop-3")
        served.run("token", "revoke", served.json("token", "list")[0]["id"])
        assert list(rest) == []


def test_many_clients_never_claim_one_task_twice(server):
    client = server.client()
    client.post("/v1/apply", json={"tasks": [{"title": "A"}] * 200})

    def work(name):
        done, me = [], {"Commission-Session": name}
        while (claimed := client.post("/v1/next", headers=me)).is_success:
            done.append(claimed.json()["id"])
            client.post(
                f"/v1/tasks/{done[-1]}/transition", json={"to": "done"}, headers=me
            ).raise_for_status()
        assert code(claimed) == (422, "nothing_ready")
        return done

    finished = [task for done in at_once([lambda n=n: work(str(n)) for n in range(16)]) for task in done]
    assert len(finished) == len(set(finished)) == 200


# What each route needs besides its path, in order to get as far as the task.
BODIES = {
    "to": "done", "text": "needle", "reason": "Because", "numbers": [0], "target": "blog-1", "title": "Mine",
    "evidence": [{"kind": "test", "ref": "ok"}], "stage": "merged", "kinds": ["test"], "key": "k", "kind": "text",
    "prefix": "other", "line": "x",
}  # fmt: skip


@pytest.mark.parametrize("fence", ["project", "store"])
def test_no_token_reads_or_changes_another_project_or_store(served, server, fence):
    served.add("Own needle")
    blog = served.machine.repository("blog")
    blog.add("Hidden needle", "--needs-approval", "--type", "epic")
    blog.up("blog-1")
    blog.run("ask", "blog-1", "Hidden?")
    blog.run("done", blog.add("Hidden too"), "--commit", "abc1234")
    served.refused("invalid", "link", "shop-1", "--after", "blog-1")
    served.refused("invalid", "cancel", "shop-1", "--replaced-by", "blog-1")
    limited = ["--project", "shop"] if fence == "project" else ["--store", "shop", *ADMIN]
    client = server.client("me", "--kind", "human", *limited)
    client.post("/v1/tasks", json={"title": "Own"}).raise_for_status()
    before = blog.json("log"), blog.json("list", "--all")

    def attempts(task, project):
        for route in ROUTES:
            path = re.sub(r"\{\w+\}", "1", route.path.replace("{id}", task))
            needed = {name for name, (_, required) in route.call.arguments.items() if required}
            given = {name: BODIES[name] for name in needed & BODIES.keys() if f"{{{name}}}" not in route.path}
            given |= {"commits": ["abc1234"]} if "stage" in given else {}
            if (
                not route.path.startswith(("/v1/backups", "/v1/loads", "/v1/projects"))
                or route.method == "GET"
            ):
                body, query = (given, {}) if route.has_body else (None, given)
                yield client.request(route.method, path, json=body, params=query | project)
        for body in ({"parent": task}, {"after": [task]}, {"links": [{"type": "related", "task": task}]}):
            yield client.post("/v1/tasks", json={"title": "A", **body})
            yield client.patch("/v1/tasks/shop-1", json=body)
        yield client.patch("/v1/tasks/shop-1", json={"others": [{"id": task, "title": "Mine"}]})
        yield client.post("/v1/tasks/shop-1/transition", json={"to": "cancelled", "replaced_by": task})
        yield client.post("/v1/apply", json={"edits": [{"id": task, "title": "Mine"}]})
        yield client.post("/v1/apply", json={"tasks": [{"ref": task, "title": "A"}], "dry_run": True})
        for path in (
            "v1/tasks?parent=",
            "v1/tasks?under=",
            "v1/tasks?after=",
            "v1/search?text=",
            "v1/lint?id=",
        ):
            yield client.get(f"/{path}{task}")
        for path in ("tasks/", "inbox?task=", "graph?task=", "workspaces?task=", "tasks?q=needle&x=", "?x="):
            yield client.get(f"/{path}{task}")

    for project in ({}, {"project": "blog"}):
        hidden, absent = list(attempts("blog-1", project)), list(attempts("blog-9", project))
        assert [each.url for each in hidden if "Hidden" in each.text or "blog-2" in each.text] == []
        about = [pair for pair in zip(hidden, absent, strict=True) if "blog-1" in pair[0].text]
        assert len(about) > 25
        for one, other in about:
            assert one.status_code == other.status_code, one.url
            assert one.is_success or one.text.replace("blog-1", "blog-9") == other.text
    assert (blog.json("log"), blog.json("list", "--all")) == before


def test_store_is_made_on_first_use_and_its_projects_are_chosen_by_prefix(served, server):
    client, path = (
        server.client("me", "--store", "acme", *ADMIN),
        served.machine.data / "stores/acme/commission.db",
    )
    assert not path.exists()
    assert client.post("/v1/tasks", json={"title": "A"}).json()["id"] == "acme-1" and path.exists()
    assert client.post("/v1/projects", json={"prefix": "web"}).status_code == 201
    assert code(client.post("/v1/projects", json={"prefix": "WEB"})) == (422, "invalid")
    assert code(client.post("/v1/tasks", json={"title": "A"})) == (422, "invalid")
    assert client.post("/v1/tasks?project=web", json={"title": "A"}).json()["id"] == "web-1"
    assert [len(client.get(f"/v1/tasks{query}").json()["tasks"]) for query in ("", "?project=web")] == [2, 1]
    assert served.json("list") == []


def test_backup_by_pages_loads_into_another_store_and_a_load_that_was_cut_off_leaves_nothing(served, server):
    made = served.up()
    served.commit({"new": "Private"}, cwd=made["path"])
    source, target = server.client("me", *ADMIN), server.client("me", "--store", "copy", *ADMIN)
    backup = source.post("/v1/backups").json()
    served.add("After the backup")
    pages = [source.get(f"/v1/backups/{backup['id']}/pages/{n}").json() for n in range(backup["pages"])]
    assert code(target.get(f"/v1/backups/{backup['id']}/pages/0")) == (404, "not_found")
    assert code(source.post("/v1/loads")) == (422, "not_empty")

    load = f"/v1/loads/{target.post('/v1/loads').json()['id']}"
    for number in (0, *range(len(pages) - 1)):
        target.put(f"{load}/pages/{number}", json=pages[number]).raise_for_status()
    assert (
        code(target.put(f"{load}/pages/0", json=pages[1]))
        == code(target.post(f"{load}/commit"))
        == (422, "invalid")
    )
    assert target.get("/v1/log").json() == target.get("/v1/projects").json() == []
    target.put(f"{load}/pages/{len(pages) - 1}", json=pages[-1])
    assert target.post(f"{load}/commit").json()["rows"]["tasks"] == 1
    assert target.get("/v1/tasks/shop-1").json() == source.get("/v1/tasks/shop-1").json()
    # The copy names a repository of this machine, which is not its to read.
    assert ["Private" in each.get("/v1/tasks/shop-1/review").text for each in (source, target)] == [
        True,
        False,
    ]
    assert [made["path"] in each.get("/v1/tasks/shop-1/bundle").text for each in (source, target)] == [
        True,
        False,
    ]
    assert [len(each.get("/v1/workspaces").json()) for each in (source, target)] == [1, 0]


def test_link_of_a_server_that_an_agent_started_cannot_approve_and_forms_need_their_origin(served):
    served.add("Risky", "--needs-approval")
    server = Server(served, env={"COMMISSION_ACTOR": "agent"})
    with httpx2.Client(base_url=server.url, follow_redirects=True, trust_env=False) as browser:
        assert "token" not in str(browser.get(server.link).url)
        assert browser.get("/v1/tasks").status_code == 401
        assert browser.post("/note", data={"id": "shop-1", "text": "A"}).status_code == 403
        assert (
            "only a person"
            in browser.post("/approve", data={"id": "shop-1"}, headers={"Origin": server.url}).text
        )
    server.close()


@pytest.mark.thorough
def test_schemathesis_finds_no_fault_and_no_answer_outside_the_document(served, server):
    for _ in range(3):
        served.add("A task", "--criterion", "Works")
    served.write(
        {"schemathesis.toml": '[parameters]\n"path.id" = "shop-1"\n"query.project" = "shop"\n'},
        cwd=served.out,
    )
    token = server.token("me", "--kind", "human", *ADMIN)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", "8", "--generation-deterministic"]
    options += [
        "--exclude-path",
        "/v1/log/stream",
        "--suppress-health-check",
        "all",
        "-H",
        f"Authorization: Bearer {token}",
    ]
    command = [BIN / "schemathesis", "run", f"{server.url}/openapi.json", *options]
    done = subprocess.run(command, cwd=served.out, env=served.machine.env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


def test_token_does_not_pass_to_a_project_that_takes_over_its_prefix(served, server):
    served.add()
    client = server.client("me", "--project", "shop")
    served.run("init", "--prefix", "store")
    blog = served.machine.repository("blog")
    blog.run("init", "--prefix", "shop")
    task = blog.add("Hidden")
    assert client.get("/v1/tasks").json()["tasks"] == []
    assert code(client.get(f"/v1/tasks/{task}")) == (404, "not_found")


def test_imported_id_with_a_slash_or_a_percent_sign_is_reached(served, server):
    ids = ("team/a-1", "a%2Fb", "größe 1")
    served.write({"../issues": "".join(json.dumps({"id": each, "title": "A task"}) + "\n" for each in ids)})
    served.json("import", "beads", "../issues")
    client = server.client()
    assert [client.post(f"/v1/tasks/{quote(each, safe='')}/claim").json()["id"] for each in ids] == list(ids)
