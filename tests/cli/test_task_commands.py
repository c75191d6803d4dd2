import json
from functools import partial

from support import at_once, eventually, tree


def test_task_goes_from_filed_to_done(shop):
    first = shop.json("add", "Fix the login bug", "--priority", 1, "--type", "bug", "-d", "It fails.")
    assert {
        "id": "shop-1",
        "status": "open",
        "priority": 1,
        "version": 1,
        "ready": True,
    }.items() <= first.items()
    assert shop.json("add", "Ship it", "--after", "shop-1")["blocked"]
    assert shop.json("next")["claim"] is None
    claim = shop.json("next", "--claim", "--lease", "15m")["claim"]
    assert shop.json("heartbeat", "shop-1")["claim"]["expires_at"] > claim["expires_at"]
    shop.refused("nothing_ready", "next")
    assert shop.json("review", "shop-1")["status"] == "review"
    assert shop.json("done", "shop-1")["claim"] is None
    assert "Nothing changed" in shop.run("done", "shop-1").stderr
    assert shop.ready_ids() == ["shop-2"]
    shop.follow(shop.refused("invalid", "cancel", "shop-2"))
    assert shop.json("list") == []
    assert [task["status"] for task in shop.json("list", "--all")] == ["cancelled", "done"]
    shop.follow(shop.refused("wrong_status", "claim", "shop-2"))
    assert shop.json("claim", "shop-2", "--lease", 0)["claim"]["expires_at"] is None
    assert shop.json("release", "shop-2")["ready"]


def test_lease_lapses_with_nobody_doing_anything(shop):
    shop.json("claim", shop.add(), "--lease", "0.5")
    eventually(lambda: shop.ready_ids() == ["shop-1"])


def test_sixteen_racers_for_one_task_give_one_winner(shop):
    task = shop.add()
    racers = [partial(shop.json, "claim", task, code=None) for _ in range(16)]
    outcomes = sorted(answer.get("error", {}).get("code", "won") for answer in at_once(racers))
    assert outcomes == ["held"] * 15 + ["won"]


def test_first_write_registers_the_project_and_leaves_the_tree_alone(shop):
    before = tree(shop.root)
    assert shop.json("ready") == []
    shop.add()
    assert tree(shop.root) == before

    linked = shop.out / "linked"
    shop.git("worktree", "add", "-q", linked)
    (linked / "sub").mkdir()
    assert shop.json("add", "From a linked worktree", cwd=linked / "sub")["id"] == "shop-2"

    namesake = shop.machine.repository("elsewhere/shop")
    assert namesake.add() == "shop2-1"
    assert namesake.ready_ids() == ["shop2-1"]
    assert shop.machine.repository("My-Big Shop").add() == "mybigshop-1"
    assert len(shop.json("list", cwd=shop.out)) == 4
    shop.refused("no_repository", "add", "Nowhere", cwd=shop.out)


def test_refusals_go_to_stderr_or_as_json_to_stdout(shop):
    plain = shop.run("show", "shop-9", code=2)
    assert (plain.stdout, plain.stderr) == (
        "",
        "refused: there is no task shop-9\nhint: commission list --all\n",
    )
    assert "--priority" in shop.follow(shop.refused("usage", "add", "A task", "--urgent")).stdout
    assert "'soon'" in shop.refused("invalid", "next", "--claim", "--lease", "soon")["message"]


def test_who_counts_as_a_person(shop):
    shop.write({".commission.json": json.dumps({"actors": {"owner": "human"}})})
    shop.json("claim", shop.add(), env={"COMMISSION_ACTOR": "worker"})
    for program in (
        {"COMMISSION_ACTOR": "stranger"},
        {"CODEX_THREAD_ID": "7"},
        {"COMMISSION_ACTOR": "owner", "GEMINI_CLI": "1"},
        {"COMMISSION_ACTOR": "owner", "COMMISSION_OWNER": "cm-0/0"},
    ):
        shop.refused("held", "review", "shop-1", env=program)
    shop.json("review", "shop-1", env={"COMMISSION_ACTOR": "owner"})
    shop.json("done", "shop-1", env={"CLAUDECODE": "1"})
    assert shop.json("claim", shop.add(), env={"CODEX_THREAD_ID": "7"})["claim"]["actor"] == "codex"


def test_init_proposes_hooks_from_lock_files_and_overwrites_nothing(shop):
    shop.write({"uv.lock": "", "requirements.txt": "", "package-lock.json": "{}"})
    shop.refused("invalid", "init", "--prefix", "my-shop")
    assert "commission trust" in shop.run("init", "--prefix", "web").stderr
    path = shop.root / ".commission.json"
    assert json.loads(path.read_text())["workspace"]["hooks"]["setup"] == [
        {"recipe": "npm"},
        {"recipe": "uv"},
    ]
    assert shop.add() == "web-1"
    path.write_text("{}")
    assert not shop.json("init")["written"]
    assert path.read_text() == "{}"


def test_long_list_is_one_json_array(served):
    served.write({"../plan": json.dumps([{"title": str(n)} for n in range(401)])})
    served.json("apply", "../plan")
    assert [task["title"] for task in served.json("list")] == [str(n) for n in range(401)]


def test_table_is_one_page_and_says_so_while_json_is_whole(served):
    for _ in range(21):
        served.add()
    page = served.run("ready")
    cursor = page.stderr.split("--cursor ")[1].split()[0]
    assert page.stdout.count("shop-") == 20
    rest = served.json("ready", "--cursor", cursor)
    assert ([task["id"] for task in rest["tasks"]], rest["next"]) == (["shop-21"], None)
    assert served.run("ready", "--limit", 0).stdout.count("shop-") == len(served.json("ready")) == 21
    assert len(served.json("list", "--limit", 3)) == 3
