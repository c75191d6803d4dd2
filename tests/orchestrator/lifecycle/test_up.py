import json
import socket
from functools import partial
from pathlib import Path

from support import at_once, tree


def test_up_needs_no_set_up_and_leaves_the_main_checkout_alone(shop):
    shop.write({".env": "API_KEY=one-two-three\n"})
    before = tree(shop.root), shop.git("status", "--porcelain", "--ignored")
    workspace = shop.up("--new", "Fix the login bug")
    path = Path(workspace["path"])
    assert path == path.resolve() == path.with_name("shop-1").resolve()
    assert {
        "task": "shop-1",
        "branch": "task/shop-1",
        "warm": False,
        "agent": None,
    }.items() <= workspace.items()
    assert (workspace["env_files"], workspace["env_keys"]) == ([".env"], ["API_KEY"])
    assert 20000 <= workspace["ports"]["web"] <= 32767
    assert tree(path) == tree(shop.root) | {".env": (b"API_KEY=one-two-three\n", 0o600)}
    assert shop.git("status", "--porcelain", "--branch", cwd=path) == "## task/shop-1"
    assert shop.json("show", cwd=path)["claim"]["id"] == workspace["claim"]["id"]
    assert shop.run("ws", "path", "shop-1").stdout == f"{path}\n"
    assert (tree(shop.root), shop.git("status", "--porcelain", "--ignored")) == before


def test_up_repeated_returns_the_same_workspace_and_after_down_the_same_ports(shop):
    # Not `web`: a test that runs meanwhile may serve on that port of its own shop-1.
    shop.configure(ports=["first", "second"])
    first = shop.up()
    assert shop.up("shop-1") == first
    shop.refused("held", "workspace", "up", "shop-1", env={"COMMISSION_ACTOR": "other"})
    shop.follow(shop.refused("workspace_exists", "workspace", "up", "shop-1", "--port", "web=20001"))
    assert shop.ready_ids() == ["shop-1"]
    shop.assert_nothing_left()
    second = shop.up("shop-1")
    assert second["ports"] == first["ports"]
    assert second["path"] != first["path"]


def test_port_that_something_listens_on_is_passed_over(shop):
    # A name of its own, so that no test that runs meanwhile wants this port.
    name = f"p{abs(hash(str(shop.out)))}"
    shop.configure(ports=[name])
    port = shop.up()["ports"][name]
    shop.json("workspace", "down", "shop-1")
    with socket.create_server(("127.0.0.1", port)):
        shop.refused("port_taken", "workspace", "up", "shop-1", "--port", f"{name}={port}")
        assert shop.up("shop-1")["ports"][name] != port
    assert shop.up("--new", "Pinned", "--port", f"debug={port}")["ports"]["debug"] == port


def test_sixteen_at_once_get_different_tasks_paths_and_ports(shop):
    shop.configure(ports=["web", "db"], pool=2)
    at_once([shop.add] * 16)
    shop.json("workspace", "warm")
    workspaces = at_once([partial(shop.up, "--next")] * 16)
    assert len({each["task"] for each in workspaces}) == len({each["path"] for each in workspaces}) == 16
    assert len({port for each in workspaces for port in each["ports"].values()}) == 32
    for each in workspaces:
        assert shop.git("status", "--porcelain", "--branch", cwd=each["path"]) == f"## task/{each['task']}"
    shop.refused("nothing_ready", "workspace", "up", "--next")


def test_sixteen_holders_racing_for_one_workspace_give_one_winner(shop):
    shop.configure()
    task = shop.add()
    answers = at_once(
        [partial(shop.up, task, code=None, env={"COMMISSION_ACTOR": f"a{n}"}) for n in range(16)]
    )
    assert sorted(each.get("error", {}).get("code", "won") for each in answers) == ["held"] * 15 + ["won"]
    assert len(shop.worktrees()) == 1


def test_one_holder_racing_itself_gets_one_workspace(shop):
    shop.configure(hooks={"post_up": ['echo ran >> "$OUT/runs"']})
    task = shop.add()
    assert len({each["path"] for each in at_once([partial(shop.up, task)] * 4)}) == 1
    assert (shop.out / "runs").read_text() == "ran\n"


def test_base_is_the_default_branch_or_its_upstream_if_that_is_ahead(shop):
    clone = shop.clone("clone")
    clone.git("switch", "-qc", "feature")
    feature = clone.commit({"feature.py": ""})
    ahead = shop.commit({"upstream.py": ""})
    clone.git("fetch", "-q")

    def head(*args):
        return clone.git("rev-parse", "HEAD", cwd=clone.up("--new", "A task", *args)["path"])

    assert head() == ahead
    assert head("--base", "HEAD") == feature
    clone.git("switch", "-q", "main")
    assert clone.commit({"diverged.py": ""}) == head()
    clone.refused("bad_ref", "workspace", "up", "--new", "Never filed", "--base", "nowhere")
    assert len(clone.json("list")) == 3


def test_existing_branch_gets_a_scratch_task_that_ends_at_down(shop):
    shop.git("branch", "feature")
    workspace = shop.up("--branch", "feature")
    assert shop.git("branch", "--show-current", cwd=workspace["path"]) == "feature"
    assert shop.up("--branch", "feature")["path"] == workspace["path"]
    shop.json("release", workspace["task"])
    assert shop.ready_ids() == []
    shop.json("workspace", "down", workspace["task"])
    assert shop.json("list") == []
    assert "feature" in shop.branches()
    assert "already" in shop.refused("git_failed", "workspace", "up", "--branch", "main")["message"]
    assert shop.json("list") == []


def test_branch_of_the_remote_is_followed_and_a_pull_request_is_fetched(shop):
    shop.git("branch", "theirs")
    clone = shop.clone("clone")
    proposal = shop.commit({"proposal.py": ""})
    shop.git("update-ref", "refs/pull/7/head", proposal)
    path = clone.up("--branch", "origin/theirs")["path"]
    assert clone.git("status", "-sb", cwd=path) == "## theirs...origin/theirs"
    assert clone.git("rev-parse", "HEAD", cwd=clone.up("--branch", "pull/7/head")["path"]) == proposal
    clone.refused("bad_ref", "workspace", "up", "--branch", "pull/8/head")


def test_task_never_starts_without_its_blockers_commits(shop):
    shop.configure()
    shop.commit({"model.py": "x = 1\n"}, cwd=shop.up()["path"])
    shop.add("Builds on it", "--after", "shop-1")
    shop.add("Independent")
    shop.json("done", "shop-1")
    refusal = shop.refused("base_lacks_blockers", "workspace", "up", "shop-2")
    shop.json("workspace", "down", "shop-1")
    assert shop.up("--next")["task"] == "shop-3"
    assert Path(shop.follow(refusal).stdout.strip(), "model.py").exists()

    shop.json("workspace", "down", "shop-2")
    shop.sh("git merge -q --squash task/shop-1; git commit -qm Squashed")
    shop.commit({"model.py": "x = 2\n"})
    assert shop.up("--next")["task"] == "shop-2"


def test_list_shows_changes_and_distance_from_the_base(shop):
    path = shop.up()["path"]
    shop.commit({"done.py": ""}, cwd=path)
    shop.write({"app.py": "edited", "new/one.py": "", "new/two.py": "", "ignored.log": ""}, cwd=path)
    shop.commit({"a": ""})
    shop.commit({"b": ""})
    (listed,) = shop.json("workspace", "list")
    assert (listed["path"], listed["changed"], listed["ahead"], listed["behind"]) == (path, 3, 1, 2)


def test_config_comes_from_the_main_checkout_and_never_from_a_workspace(shop):
    shop.configure(branch="agents/{slug}", root="../trees")
    workspace = shop.up()
    assert Path(workspace["path"]).parent == shop.out / "trees"
    assert workspace["branch"].startswith("agents/shop1")
    shop.write({".commission.json": json.dumps({"workspace": {"ports": ["own"]}})}, cwd=workspace["path"])
    assert shop.up("--new", "Second", cwd=workspace["path"])["ports"].keys() == {"web"}


def test_stores_in_one_folder_do_not_mix(shop):
    shop.configure()
    other = {"COMMISSION_DB": str(shop.machine.data / "other.db")}
    first, second = shop.up(), shop.up("--new", "A task", env=other)
    assert (first["branch"], second["branch"]) == ("task/shop-1", "task/shop-1-2")
    assert [each["path"] for each in shop.json("workspace", "list", env=other)] == [second["path"]]
