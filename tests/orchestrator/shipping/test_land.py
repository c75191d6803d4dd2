import os
import shutil
from functools import partial
from pathlib import Path

import psutil
import pytest

from support import at_once, eventually, kill, pid_in, tree
from support.shipping import AGENT, hook, land, main, work


@pytest.mark.parametrize(
    ("how", "subjects"),
    [
        ("rebase", ["Change two", "Change one", "Change theirs"]),
        ("squash", ["Add a feature", "Change theirs"]),
        ("merge", ["Merge shop-1: Add a feature", "Change theirs"]),
    ],
)
def test_land_verifies_exactly_what_it_merges_and_finishes_the_task(shop, how, subjects):
    shop.configure(land=how, hooks={"verify": ['test -f theirs && git rev-parse HEAD > "$OUT/verified"']})
    shop.json("gate", "set", "shipped", "test", "commit")
    path = work(shop, {"one": "1"}, "--gate", "shipped")
    shop.commit({"two": "2"}, cwd=path)
    shop.add("Next", "--after", "shop-1")
    shop.commit({"theirs": ""})
    remote = shop.clone("remote", "--bare")
    shop.git("remote", "add", "origin", remote.root)
    pushed = main(remote)

    landed = shop.json("workspace", "land", cwd=path)
    assert landed["commit"] == main(shop) == (shop.out / "verified").read_text().strip()
    assert shop.git("log", "--first-parent", "--format=%s").splitlines()[:-1] == subjects
    assert (shop.git("status", "--porcelain", "-uno"), (shop.root / "two").read_text()) == ("", "2")
    task = shop.json("show", "shop-1")
    assert (task["status"], task["delivery"]["stage"], task["delivery"]["merge_commit"]) == (
        "done",
        "merged",
        main(shop),
    )
    assert {each["kind"] for each in task["evidence"]} == {"test", "commit"}
    assert (shop.ready_ids(), main(remote)) == (["shop-2"], pushed)
    shop.assert_nothing_left()
    assert not land(shop)["changed"]


@pytest.mark.parametrize("how", ["rebase", "squash", "merge"])
def test_conflict_changes_nothing_and_its_hint_leads_to_a_landing(served, how):
    served.configure(land=how)
    path = work(served, {"app.py": "ours\n"})
    before, base = (
        (tree(path), served.git("rev-parse", "HEAD", cwd=path)),
        served.commit({"app.py": "theirs\n"}),
    )
    refusal = served.refused("conflict", "workspace", "land", "shop-1")
    assert (refusal["missing"], main(served)) == (["app.py"], base)
    assert (tree(path), served.git("rev-parse", "HEAD", cwd=path)) == before
    assert served.git("status", "--porcelain", "--branch", cwd=path) == "## task/shop-1"
    verb = "rebase" if how == "rebase" else "merge"
    served.sh(
        f"! {refusal['hint']}; echo both > app.py; git add app.py; GIT_EDITOR=true git {verb} --continue",
        cwd=path,
    )
    land(served)
    assert (served.root / "app.py").read_text() == "both\n"


@pytest.mark.parametrize("how", ["rebase", "squash"])
def test_check_that_fails_only_on_top_of_the_base_stops_the_landing(served, how):
    served.configure(land=how, hooks={"verify": ["test ! -f theirs || { echo clash; false; }"]})
    path = work(served, {"ours": "kept"})
    base = served.commit({"theirs": ""})
    assert "clash" in served.refused("hook_failed", "workspace", "land", "shop-1")["message"]
    assert (main(served), served.git("show", "task/shop-1:ours")) == (base, "kept")
    assert served.git("status", "--porcelain", "--branch", cwd=path) == "## task/shop-1"
    task = served.json("show", "shop-1")
    assert (task["status"], task["evidence"]) == ("in_progress", [])


def test_what_done_would_refuse_is_refused_before_the_base_moves(served):
    served.configure()
    served.json("gate", "set", "tested", "test")
    base, path = main(served), work(served, {"one": ""}, "--criterion", "It works", "--gate", "tested")
    served.follow(served.refused("unchecked_criteria", "workspace", "land", "shop-1"))
    # With no verify hook nothing was tested.
    served.refused("missing_evidence", "workspace", "land", "shop-1")
    served.configure(hooks={"verify": ["commission edit --criterion 'Added meanwhile'"]})
    served.follow(served.refused("unchecked_criteria", "workspace", "land", "shop-1"))
    served.refused("held", "workspace", "land", "shop-1", env=AGENT)
    served.write({"draft": ""}, cwd=path)
    assert served.refused("unsaved_work", "workspace", "land", "shop-1")["missing"] == ["untracked: draft"]
    os.unlink(f"{path}/draft")
    served.git("switch", "-qc", "elsewhere", cwd=path)
    served.refused("bad_ref", "workspace", "land", "shop-1")
    served.git("switch", "-q", "-", cwd=path)
    assert main(served) == base
    assert land(served)["status"] == "done"


@pytest.mark.parametrize("how", ["rebase", "squash", "merge"])
def test_approval_covers_a_landing_but_not_a_later_commit(served, how):
    served.configure(land=how, hooks={"verify": ["true"]})
    path = work(served, {"one": ""}, "--needs-approval")
    served.follow(served.refused("needs_approval", "workspace", "land", "shop-1"))
    served.commit({"two": ""}, cwd=path)
    base = served.commit({"theirs": ""})
    refusal = served.refused("needs_approval", "workspace", "land", "shop-1")
    assert "stale" in refusal["message"] and main(served) == base
    served.follow(refusal)
    assert land(served)["status"] == "done"


def test_task_that_was_done_too_early_lands_even_after_down(served):
    served.configure()
    for number in (1, 2):
        work(served, {f"file{number}": ""})
        served.json("done", f"shop-{number}")
    served.json("workspace", "down", "shop-2")
    for task in ("shop-1", "shop-2"):
        assert (
            land(served, task)["commit"]
            == main(served)
            == served.json("show", task)["delivery"]["merge_commit"]
        )
    assert {"file1", "file2"} <= tree(served.root).keys()
    served.assert_nothing_left()


def test_branch_with_no_work_is_refused_and_one_merged_by_hand_is_finished(served):
    served.configure()
    path = served.up()["path"]
    served.commit({"theirs": ""})
    served.git("merge", "-q", "main", cwd=path)
    served.refused("no_commits", "workspace", "land", "shop-1")
    tip = served.commit({"ours": ""}, cwd=path)
    served.git("merge", "-q", "task/shop-1")
    assert (land(served)["commit"], main(served)) == (tip, tip)
    served.assert_nothing_left()


def test_base_that_moves_during_the_checks_is_verified_again(served):
    move = 'test -f "$OUT/moved" || { touch "$OUT/moved"; git -C "$COMMISSION_ROOT" commit -q --allow-empty -m Meanwhile; }'
    served.configure(hooks={"verify": ['git rev-parse HEAD >> "$OUT/verified"', move]})
    work(served, {"one": ""})
    land(served)
    verified = (served.out / "verified").read_text().split()
    assert (len(verified), verified[-1]) == (2, main(served))
    assert served.git("log", "--format=%s", "-2").splitlines() == ["Change one", "Meanwhile"]


def test_landings_take_turns_and_each_is_verified_on_the_one_before(shop):
    alone = 'mkdir "$OUT/verifying" && git rev-parse HEAD >> "$OUT/verified" && rmdir "$OUT/verifying"'
    shop.configure(hooks={"verify": [alone]}, queue={"batch": 1})
    for number in range(5):
        work(shop, {f"file{number}": ""})
    at_once([partial(land, shop, f"shop-{number}") for number in range(1, 6)])
    assert (shop.out / "verified").read_text().split() == shop.git("rev-list", "--reverse", "main").split()[
        1:
    ]
    shop.assert_nothing_left()


@pytest.mark.parametrize("obstacle", ["app.py", "new", "new.log"])
def test_users_own_edits_are_never_touched(served, obstacle):
    served.configure()
    served.git("config", "merge.autoStash", "true")
    base = served.commit({"notes": "old"})
    work(served, {"app.py": "ours", "new": "ours", "new.log": "ours"})
    served.write({"notes": "staged"})
    served.git("add", "notes")
    served.write({obstacle: "the user's"})
    assert obstacle in served.refused("checkout_in_the_way", "workspace", "land", "shop-1")["message"]
    assert (main(served), (served.root / obstacle).read_text()) == (base, "the user's")
    assert served.json("show", "shop-1")["status"] == "in_progress"
    served.sh(f"rm {obstacle}; git checkout -q -- app.py")
    land(served)
    assert served.git("status", "--porcelain", "-uno") == "M  notes"


def test_base_is_moved_wherever_it_is_checked_out_or_nowhere(served):
    served.configure()
    work(served, {"one": ""})
    work(served, {"two": ""})
    served.git("switch", "-qc", "other")
    land(served)
    assert (served.git("ls-tree", "--name-only", "main", "one"), (served.root / "one").exists()) == (
        "one",
        False,
    )
    served.git("worktree", "add", "-q", served.out / "linked", "main")
    served.sh("GIT_SEQUENCE_EDITOR='sed -i s/pick/edit/' git rebase -qi HEAD^", cwd=served.out / "linked")
    served.refused("checkout_in_the_way", "workspace", "land", "shop-2")
    served.git("rebase", "--abort", cwd=served.out / "linked")
    land(served, "shop-2")
    assert (served.out / "linked/two").exists()


def test_work_that_started_from_upstream_or_a_commit_lands_on_a_local_branch(served):
    clone = served.clone("clone")
    clone.configure()
    ahead = served.commit({"upstream": ""})
    clone.git("fetch", "-q")
    for base, file in (("origin/main", "one"), (ahead, "two")):
        clone.commit({file: ""}, cwd=clone.up("--new", "A task", "--base", base)["path"])
    land(clone, "clone-1")
    clone.refused("bad_ref", "workspace", "land", "clone-2")
    land(clone, "clone-2", "--into", "main")
    assert {"upstream", "one", "two"} <= tree(clone.root).keys() and main(served) == ahead


def test_hook_that_changes_the_work_stops_it(served):
    served.configure(hooks={"verify": ["test ! -f one || echo fixed > one"]})
    base, path = main(served), work(served, {"one": "broken"})
    assert served.refused("unsaved_work", "workspace", "land", "shop-1")["missing"] == ["changed: one"]
    assert (main(served), Path(path, "one").read_text()) == (base, "broken")
    served.commit({"one": "fixed\n"}, cwd=path)
    assert land(served)["removed"]


def test_dependencies_that_the_base_changed_are_installed_before_the_checks(served):
    served.commit({"lock": "1"})
    served.configure(
        hooks={
            "setup": [{"run": "cp lock installed.log", "inputs": ["lock"]}],
            "verify": ["cmp lock installed.log"],
        }
    )
    work(served, {"one": ""})
    served.commit({"lock": "2"})
    assert land(served)["status"] == "done"


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")
@pytest.mark.parametrize("how", ["rebase", "squash", "merge"])
def test_commits_are_signed_as_git_would(served, how):
    served.configure(land=how)
    work(served, {"one": ""})
    served.commit({"theirs": ""})
    served.sh("""ssh-keygen -q -t ed25519 -N '' -f "$OUT/key"; git config gpg.format ssh
        git config user.signingKey "$OUT/key"; git config commit.gpgSign true""")
    land(served)
    assert "gpgsig" in served.git("cat-file", "commit", "main")


@pytest.mark.parametrize(
    ("how", "name"), [("rebase", "pre-rebase"), ("squash", "commit-msg"), ("merge", "pre-merge-commit")]
)
def test_gits_own_hooks_run_and_can_refuse(served, how, name):
    served.configure(land=how)
    path = work(served, {"one": ""})
    base = served.commit({"theirs": ""})
    hook(served, name, "echo not today; exit 1")
    assert "not today" in served.refused("git_failed", "workspace", "land", "shop-1")["message"]
    assert (main(served), served.git("status", "--porcelain", "--branch", cwd=path)) == (
        base,
        "## task/shop-1",
    )
    hook(served, name, "")
    hook(served, "post-merge", 'pwd >> "$OUT/merged"')
    land(served)
    assert (served.out / "merged").read_text().split()[-1] == str(served.root)


def test_agent_lands_its_own_work_but_nobody_lands_under_it(served):
    served.configure()
    path = work(served, {"one": ""})
    served.detach('until [ -f "$OUT/go" ]; do sleep 0.05; done; commission workspace land', "shop-1")
    served.refused("agent_running", "workspace", "land", "shop-1")
    (served.out / "go").touch()
    eventually(lambda: not os.path.exists(path))
    assert served.json("show", "shop-1")["status"] == "done"


STOP = 'test -f "$OUT/pid" || { echo $$ > "$OUT/pid"; sleep 600; }'


@pytest.mark.parametrize(
    "how", ["rebase", *(pytest.param(how, marks=pytest.mark.thorough) for how in ("squash", "merge"))]
)
@pytest.mark.parametrize(
    "point", ["combining", "verify", "before the ref moves", "after it", "pre_down", "post_down"]
)
def test_crash_at_any_point_lands_once_and_finishes_the_task(served, how, point):
    shop = served
    shop.configure(land=how, hooks={point: [STOP]} if "_" in point or point == "verify" else {})
    work(shop, {"one": "ours"}, "--needs-approval")
    shop.json("approve", "shop-1")
    shop.machine.go_without_daemon()
    base = shop.commit({"theirs": ""})
    if point == "combining":
        hook(shop, "prepare-commit-msg", STOP)
    elif point == "before the ref moves":
        hook(
            shop, "reference-transaction", f'[ "$1" != prepared ] || ! grep -q " refs/heads/main$" || {STOP}'
        )
    elif point == "after it":
        hook(shop, "post-merge", f'[ "$PWD" != "{shop.root}" ] || {STOP}')
    with shop.start("workspace", "land", "shop-1"):
        pid_in(shop.out / "pid")
        shop.machine.lose_power()
    # git itself asks for that after a crash.
    for lock in ("refs/heads/main.lock", "HEAD.lock"):
        (shop.root / ".git" / lock).unlink(missing_ok=True)

    moved = main(shop) != base
    assert (
        (shop.json("show", "shop-1")["status"] == "done")
        == moved
        == (point in ("after it", "pre_down", "post_down"))
    )
    land(shop)
    assert shop.git("log", "--first-parent", "--format=%s", f"{base}..main", "--", "one").count("\n") == 0
    assert (shop.git("show", "main:one"), shop.git("status", "--porcelain", "-uno")) == ("ours", "")
    assert shop.json("show", "shop-1")["delivery"]["merge_commit"] == main(shop)
    shop.assert_nothing_left()


def test_daemon_finishes_a_landing_whose_command_was_killed(served):
    served.configure()
    work(served, {"one": ""})
    hook(
        served,
        "post-merge",
        f"echo $PPID > {served.out}/pid; until [ -f {served.out}/go ]; do sleep 0.05; done",
    )
    with served.start("workspace", "land", "shop-1"):
        git = psutil.Process(pid_in(served.out / "pid"))
        kill(git.ppid())
        Path(served.out, "go").touch()
    eventually(lambda: served.sql("SELECT stage FROM tasks") == [("merged",)])
    eventually(lambda: served.records() == [])
