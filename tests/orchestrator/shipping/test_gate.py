"""What the gate finds in commits. Each refusal is tried by `land`, by `submit`, and after `down`."""

import base64
import json
from pathlib import Path

import pytest

from support.shipping import AGENT, add_remote, hook, land, logged, main, on_main, work

SECRET = "sk_live_51HxYzAbCdEfGh123456"
CONFLICT = """git switch -qc other main; echo theirs > app.py; git commit -qam Theirs; git switch -q -
    echo ours > app.py; git commit -qam Ours; git merge -q other || true"""
NESTED = "git init -q lib; git -C lib commit -q --allow-empty -m Start; git add lib; git commit -qm Nested; rm -rf lib/.git"
FAULTS = {
    "secret in a file": ("secret", "cp .env copy; git add copy; git commit -qm Copy"),
    "secret in an earlier commit": (
        "secret",
        "cp .env copy; git add copy; git commit -qm Copy; git rm -q copy; git commit -qm Undo",
    ),
    "secret in a message": ("secret", f"git commit -q --amend -m 'Tested with {SECRET}'"),
    "secret in a name": ("secret", f"touch {SECRET}.txt; git add .; git commit -qm Name"),
    "secret in a binary file": (
        "secret",
        f"{{ head -c 3000000 /dev/zero; echo {SECRET}; }} > blob; git add .; git commit -qm Blob",
    ),
    "secret in base64": (
        "secret",
        f"echo {base64.b64encode(SECRET.encode()).decode()} > one; git commit -qam Hide",
    ),
    "secret in a merge commit": (
        "secret",
        "git switch -qc other main; git commit -q --allow-empty -m Other; git switch -q -;"
        " git merge -q --no-commit other; cp .env copy; git add copy; git commit -qm Merge",
    ),
    "conflict markers": ("unfit_commit", f"{CONFLICT}; git commit -qam Merge"),
    "one marker left over": ("unfit_commit", f"{CONFLICT}; sed -i '/^[<=]/d' app.py; git commit -qam Merge"),
    "markers that the branch excuses": (
        "needs_approval",
        f"{CONFLICT}; echo 'app.py conflict-marker-size=20' > .gitattributes; git add .; git commit -qm Merge",
    ),
    "secret that base64 wraps": (
        "secret",
        "{ seq 12; cat .env; } | base64 > b64; git add .; git commit -qm Encode",
    ),
    "link into the workspace": (
        "unfit_commit",
        'ln -s "$PWD/own.log" settings; git add .; git commit -qm Link',
    ),
    "nested repository": ("unfit_commit", NESTED),
    "commits that cancel out": ("no_commits", "git revert --no-edit HEAD"),
    "config": ("needs_approval", "echo {} > .commission.json; git add .; git commit -qm Config"),
    "protected file": (
        "needs_approval",
        "mkdir -p a/b; touch a/b/conftest.py; git add .; git commit -qm Skip",
    ),
    "protected file moved away": ("needs_approval", "git mv ci/check elsewhere; git commit -qm Move"),
}


@pytest.fixture
def team(served):
    served.commit({"ci/check": "true\n"})
    served.write({".env": f"STRIPE_KEY={SECRET}\n"})
    served.configure(hooks={"submit": [{"recipe": "push"}]}, protect=["conftest.py", "/ci/"])
    return served, add_remote(served)


@pytest.mark.parametrize("fault", FAULTS)
def test_fault_leaves_by_no_route(team, fault):
    (shop, remote), (code, script) = team, FAULTS[fault]
    base = main(shop)
    shop.sh(script, cwd=work(shop, {"one": "1\n"}, env=AGENT))
    for command in ("land", "submit"):
        shop.refused(code, "workspace", command, "shop-1", env=AGENT)
    shop.json("workspace", "down", "shop-1", "--force", env=AGENT)
    shop.refused(code, "workspace", "land", "shop-1")
    assert (main(shop), remote.branches()) == (base, ["main"])
    assert SECRET not in "".join(shop.machine.output)


@pytest.mark.parametrize(
    "files",
    [
        {"guide.md": "Resolve it:\n\n```\n<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main\n```\n"},
        {"fixture.txt": "<<<<<<< HEAD\na\n=======\nb\n>>>>>>> some-feature\n"},
        {"app.py": "Heading\n=======\n"},
        {"app.py": "<<<<<<< HEAD\n>>>>>>> main\n", ".gitattributes": "app.py conflict-marker-size=32\n"},
    ],
    ids=lambda files: " ".join(files),
)
def test_lines_that_only_look_like_markers_land(served, files):
    served.configure()
    work(served, files)
    assert land(served)["status"] == "done"


@pytest.mark.parametrize("place", ["configured root", "shared folder"])
def test_link_through_the_tasks_name_is_refused_wherever_workspaces_are(new_machine, daemon_parent, place):
    machine = new_machine(daemon=True)
    if place == "shared folder":
        machine.data = machine.folder / "my data"
        machine.env["COMMISSION_DB"] = str(machine.data / "commission.db")
    shop = machine.repository()
    daemon_parent.start_daemon(machine)
    shop.configure(root="../trees" if place == "configured root" else None)
    path = Path(work(shop, {"one": ""}))
    shop.sh(f"ln -s {path.with_name('shop-1')}/own.log settings; git add .; git commit -qm Link", cwd=path)
    assert shop.refused("unfit_commit", "workspace", "land", "shop-1")["missing"] == ["settings"]
    shop.json("workspace", "down", "shop-1")
    shop.refused("unfit_commit", "workspace", "land", "shop-1")


def test_link_to_a_folder_beside_the_workspaces_lands(served):
    served.configure(root="..")
    script = 'ln -s "$OUT/shop-assets/logo" logo; git add .; git commit -qm Link'
    served.sh(script, cwd=served.up()["path"])
    assert land(served)["status"] == "done"


def test_real_submodule_lands(served):
    served.configure()
    library = served.machine.repository("library")
    served.sh(f"git submodule -q add {library.root} lib; git commit -qm Lib", cwd=served.up()["path"])
    assert land(served)["status"] == "done"


def test_ordinary_values_of_an_env_file_stop_nothing(served):
    served.commit({"name": "Shop4Everyone2030\n"})
    values = {
        "DB_PASSWORD": "secret",
        "AUTH_PROVIDER": "github",
        "REGION": "us-east-1",
        "NAME": "Shop4Everyone2030",
        "SORT_KEY": "created_at",
    }
    values |= {"API_URL": "https://api.example.com/v1", "PUBLISHABLE_KEY": "pk_test_51HxYzAbCdEfGh"}
    served.write({".env": "".join(f"{name}={value}\n" for name, value in values.items())})
    served.configure(env={"public": ["PUBLISHABLE_KEY"]})
    work(served, {"settings": " ".join(values.values())}, "-d", " ".join(values.values()))
    assert land(served)["status"] == "done"


def test_only_a_person_lets_a_secret_land_with_a_logged_reason(team):
    shop, _ = team
    work(shop, {"fixture": SECRET}, env=AGENT)
    assert shop.refused("secret", "workspace", "land", "shop-1")["missing"] == ["STRIPE_KEY"]
    shop.refused("human_only", "workspace", "land", "shop-1", "--allow-secrets", "It is fine", env=AGENT)
    shop.refused("invalid", "workspace", "land", "shop-1", "--allow-secrets", " ")
    land(shop, "shop-1", "--allow-secrets", "It was revoked")
    (event,) = logged(shop, "overridden")
    assert (event["payload"]["reason"], event["payload"]["secrets"]) == ("It was revoked", ["STRIPE_KEY"])


def test_text_with_a_secret_reaches_the_store_by_no_command(team):
    shop, _ = team
    path = shop.up()["path"]
    shop.write({".env.local": "OWN_TOKEN=only-in-the-workspace\n"}, cwd=path)
    shop.write({"plan.json": json.dumps({"tasks": [{"title": "A", "criteria": [SECRET]}]})}, cwd=shop.out)
    shop.write({"issues.jsonl": json.dumps({"id": "bd-1", "title": SECRET})}, cwd=shop.out)
    for words in (
        ("note", "shop-1", f"Tried {SECRET}"),
        ("ask", "shop-1", "Which?", "--choice", SECRET),
        ("evidence", "shop-1", f"test={SECRET}"),
        ("cancel", "shop-1", "-m", SECRET),
        ("add", "A task", "-d", SECRET),
        ("workspace", "up", "--new", SECRET),
        ("apply", shop.out / "plan.json"),
        ("import", "beads", shop.out / "issues.jsonl"),
    ):
        assert shop.refused("secret", *words)["missing"] == ["STRIPE_KEY"], words
    assert shop.refused("secret", "note", "shop-1", "only-in-the-workspace", cwd=shop.out)["missing"] == [
        "OWN_TOKEN"
    ]
    assert SECRET not in shop.run("backup", "-").stdout


def test_text_with_a_secret_is_refused_over_http(server):
    server.repository.write({".env": f"STRIPE_KEY={SECRET}\n"})
    client = server.client()
    client.post("/v1/tasks", json={"title": "A task"}).raise_for_status()
    for path, body in (("/v1/tasks", {"title": SECRET}), ("/v1/tasks/shop-1/comments", {"text": SECRET})):
        error = client.post(path, json=body).json()["error"]
        assert (error["code"], error["missing"]) == ("secret", ["STRIPE_KEY"])


def test_approval_lets_an_agents_change_to_the_config_land(team):
    shop, _ = team
    shop.git("add", ".commission.json")
    shop.git("commit", "-qm", "Config")
    work(shop, {".commission.json": "{}"}, env=AGENT)
    shop.follow(shop.refused("needs_approval", "workspace", "land", "shop-1"))
    assert land(shop, env=AGENT)["status"] == "done"


def test_person_needs_no_approval_for_their_own_change_to_a_protected_path(team):
    shop, _ = team
    work(shop, {"ci/check": "false\n"})
    assert land(shop)["status"] == "done"


def test_change_that_a_rename_carries_into_a_protected_path_needs_approval(team):
    shop, _ = team
    lines = "a long enough line\n" * 9
    shop.commit({"script": lines})
    work(shop, {"script": lines + "exit 0\n"}, env=AGENT)
    shop.sh("git mv script ci/script; git commit -qm Move")
    assert "ci/script" in shop.refused("needs_approval", "workspace", "land", "shop-1", env=AGENT)["missing"]


@pytest.mark.parametrize("how", ["rebase", "squash", "merge"])
def test_changes_in_a_merge_commit_land(served, how):
    served.configure(land=how)
    path = work(served, {"one": ""})
    served.commit({"first": ""})
    served.sh("git merge -q --no-commit main; touch fix; git add fix; git commit -qm Merge", cwd=path)
    served.commit({"second": ""})
    land(served)
    assert {"one", "fix", "first", "second"} <= on_main(served)


def test_rebase_that_would_undo_the_bases_own_change_is_not_used(served):
    served.configure()
    path = work(served, {"shared": "same\n"})
    served.sh("git rm -q shared; touch one; git add one; git commit -qm Undo", cwd=path)
    served.commit({"other": ""})
    served.commit({"shared": "same\n"})
    land(served)
    assert {"one", "shared"} <= on_main(served)


def test_files_that_a_git_hook_slips_in_do_not_land(served):
    served.configure(land="squash")
    base = main(served)
    work(served, {"one": ""})
    hook(served, "pre-commit", "touch extra; git add extra")
    assert served.refused("git_failed", "workspace", "land", "shop-1")["missing"] == ["extra"]
    assert main(served) == base


def test_submit_publishes_no_local_commit_of_the_base(team):
    shop, remote = team
    shop.commit({"private": ""})
    work(shop, {"one": ""})
    shop.refused("unshown_commits", "workspace", "submit", "shop-1")
    assert remote.branches() == ["main"]
    # Pushed from elsewhere, so that this repository does not know of it until it fetches.
    remote.git("fetch", "-q", shop.root, "main:main")
    assert shop.json("workspace", "submit", "shop-1")["status"] == "review"


def test_push_publishes_the_verified_commit_even_if_the_branch_has_moved(team):
    shop, remote = team
    shop.configure(hooks={"submit": ["git commit -q --allow-empty -m Late", {"recipe": "push"}]})
    verified = shop.git("rev-parse", "HEAD", cwd=work(shop, {"one": ""}))
    shop.json("workspace", "submit", "shop-1")
    assert remote.git("rev-parse", "task/shop-1") == verified


def test_uncommitted_edit_hides_no_committed_line(server):
    shop = server.repository
    path = work(shop, {"app.py": "print('hello')\nbackdoor()\n"})
    shop.write({"app.py": "print('hello')\n"}, cwd=path)
    committed, uncommitted = shop.run("workspace", "diff", "shop-1").stdout.split("# Not committed")
    assert ("+backdoor()" in committed, "-backdoor()" in uncommitted) == (True, True)
    review = server.client().get("/v1/tasks/shop-1/review").json()
    assert (review["diff"]["patch"], len(review["commits"])) == (committed, 1)
    assert "-backdoor()" in review["uncommitted"]["patch"]


@pytest.mark.parametrize("when", ["up", "down"])
def test_renamed_branch_is_followed(served, when):
    served.configure()
    path = work(served, {"one": ""}, "--needs-approval")
    served.json("approve", "shop-1")
    if when == "down":
        served.json("workspace", "down", "shop-1")
    served.sh("git branch -m task/shop-1 feat/first; git branch -m feat/first feat/nice")
    assert [each["path"] for each in served.json("workspace", "diff", "shop-1")["files"]] == ["one"]
    path = served.up("shop-1")["path"]
    served.commit({"two": ""}, cwd=path)
    served.follow(served.refused("needs_approval", "workspace", "land", "shop-1"))
    land(served)
    assert ({"one", "two"} <= on_main(served), served.branches(), Path(path).exists()) == (
        True,
        ["main"],
        False,
    )


def test_secret_that_a_hook_made_for_the_workspace_is_known_after_down(served):
    served.configure(hooks={"post_up": ['echo "DB_PASSWORD=pw-$COMMISSION_SLUG" > "$COMMISSION_EXPORT"']})
    served.sh("cp .env copy; git add copy; git commit -qm Copy", cwd=served.up()["path"])
    served.json("workspace", "down", "shop-1")
    assert served.refused("secret", "workspace", "land", "shop-1")["missing"] == ["DB_PASSWORD"]


@pytest.mark.parametrize(("name", "code"), [("develop", "bad_ref"), (f"rotate-{SECRET}", "secret")])
def test_branch_is_not_published_under_a_name_that_is_unfit(team, name, code):
    shop, remote = team
    shop.git("push", "-q", "origin", "main:develop")
    shop.git("branch", "-m", name, cwd=work(shop, {"one": ""}))
    shop.refused(code, "workspace", "submit", "shop-1")
    assert set(remote.git("for-each-ref", "--format=%(objectname)").split()) == {main(shop)}


@pytest.mark.parametrize("how", ["squash", "merge"])
def test_branchs_own_subject_is_used_if_a_hook_refuses_ours(served, how):
    served.configure(land=how)
    work(served, {"one": ""})
    hook(served, "commit-msg", 'head -1 "$1" | grep -q ^Change')
    land(served)
    assert served.git("log", "-1", "--format=%s") == "Change one"
