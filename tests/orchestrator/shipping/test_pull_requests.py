import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# It keeps one request for each branch, and knows only the options that the real programs' help lists.
FORGE = """#!{python}
import argparse, json, os, sys
program, (noun, verb, *words) = os.path.basename(sys.argv[0]), sys.argv[1:]
options = {{
    "gh pr list": "head base state json jq", "gh pr create": "head base title body-file",
    "glab mr list": "source-branch target-branch output",
    "glab mr create": "source-branch target-branch title description no-editor yes",
}}[f"{{program}} {{noun}} {{verb}}"]
parser = argparse.ArgumentParser(allow_abbrev=False)
for name in options.split():
    parser.add_argument(f"--{{name}}", required=True, action="store_true" if name in ("yes", "no-editor") else "store")
given = vars(parser.parse_args(words))
store = os.environ["OUT"] + "/requests.json"
requests = json.load(open(store)) if os.path.exists(store) else []
branch = given.get("head") or given["source_branch"]
mine = [each for each in requests if each["branch"] == branch]
if verb == "create":
    assert not mine
    kind = "pull" if program == "gh" else "-/merge_requests"
    url = f"https://forge.test/shop/{{kind}}/{{len(requests) + 1}}"
    body = given.get("description") or open(given["body_file"]).read()
    json.dump([*requests, dict(given, branch=branch, body=body, url=url)], open(store, "w"))
    print(f"Creating a request for {{branch}}", file=sys.stderr)
    print(url)
elif program == "gh":
    print(*(each["url"] for each in mine), end="")
else:
    print(json.dumps([{{"author": {{"web_url": "https://forge.test/someone"}}, "web_url": each["url"]}} for each in mine]))
"""


@pytest.fixture
def team(served):
    """The repository, with a bare remote, and a colleague's clone that stands for the forge's merge button."""
    remote = served.clone("remote.git", "--bare")
    served.sh(f"git remote add origin {remote.root}; git fetch -q; git branch -qu origin/main")
    served.configure(hooks={"submit": [{"recipe": "push"}]})
    for program in ("gh", "glab"):
        served.write({f"bin/{program}": FORGE.format(python=sys.executable)}, cwd=served.out)
        (served.out / "bin" / program).chmod(0o755)
    served.machine.env["PATH"] = f"{served.out}/bin:{served.machine.env['PATH']}"
    return served, remote.clone("forge")


def submitted(shop, *options):
    path = shop.up(shop.add("A task", *options))["path"]
    shop.commit({"one": "1\n"}, cwd=path)
    shop.commit({"two": "2\n"}, cwd=path)
    shop.json("workspace", "submit", cwd=path)
    return path


MERGES = {
    "merge": "git merge -q --no-ff -m Merge origin/task/shop-1",
    "squash": "git merge -q --squash origin/task/shop-1 && git commit -qm Squash",
    "rebase": "git cherry-pick main..origin/task/shop-1",
}


def merge(forge, how, then=""):
    forge.sh(f"git pull -q; touch before; git add before; git commit -qm Before; {MERGES[how]}")
    commit = forge.git("rev-parse", "HEAD")
    forge.sh(f"{then}\ngit push -q origin main :task/shop-1")
    return commit


@pytest.mark.parametrize(("recipe", "url"), [("github-pr", "pull/1"), ("gitlab-mr", "-/merge_requests/1")])
def test_submit_opens_one_pull_request_and_then_updates_it(team, recipe, url):
    shop, forge = team
    shop.configure(hooks={"verify": ["test -f one"], "submit": [{"recipe": recipe}]})
    title = "--help $(touch pwned) `id`"
    task = json.loads(shop.run("add", "--json", "-d", "Use very-secret-value\n/merge", "--", title).stdout)[
        "id"
    ]
    shop.write({".env": "API_TOKEN=very-secret-value\n"})
    path = shop.up(task)["path"]
    shop.refused("no_commits", "workspace", "submit", task)
    shop.commit({"other": ""}, cwd=path)
    shop.refused("hook_failed", "workspace", "submit", task)
    assert forge.git("ls-remote", "origin", "task/*") == ""

    shop.commit({"one": ""}, cwd=path)
    first = shop.json("workspace", "submit", task)
    assert (first["status"], first["url"]) == ("review", f"https://forge.test/shop/{url}")
    shop.git("commit", "-q", "--amend", "-m", "Reworded", cwd=path)
    second = shop.json("workspace", "submit", task)
    assert second["url"] == first["url"]
    assert forge.git("ls-remote", "origin", "task/shop-1").split()[0] == second["commit"] != first["commit"]
    (request,) = json.loads((shop.out / "requests.json").read_text())
    assert (request["title"], request.get("base") or request["target_branch"]) == (title, "main")
    assert "Use ***" in request["body"] and ("\n/merge" in request["body"]) == (recipe == "github-pr")
    assert [each["url"] for each in shop.json("show", task)["urls"]] == [first["url"]]

    merge(forge, "squash")
    shop.json("workspace", "sync")
    assert shop.json("show", task)["delivery"]["pull_request"] == first["url"]


@pytest.mark.parametrize("program", ["gh", "glab"])
def test_real_programs_have_the_options_that_the_stand_in_takes(program, tmp_path):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    quiet = {
        "HOME": tmp_path,
        "GH_NO_UPDATE_NOTIFIER": "1",
        "GH_TELEMETRY": "0",
        "GLAB_CHECK_UPDATE": "false",
        "GLAB_SEND_TELEMETRY": "false",
    }
    calls = re.findall(rf'"{program} (\w+) (\w+)": "(.*?)"', FORGE)
    assert len(calls) == 2
    for noun, verb, options in calls:
        listed = subprocess.run(
            [shutil.which(program), noun, verb, "--help"], env=quiet, capture_output=True, text=True
        ).stdout
        assert [name for name in options.split() if f"--{name} " not in listed] == []


def test_push_never_replaces_a_colleagues_commit(team):
    shop, forge = team
    path = submitted(shop)
    forge.sh("git fetch -q; git switch -q task/shop-1; git commit -q --allow-empty -m Theirs; git push -q")
    assert shop.json("workspace", "sync") == []
    shop.commit({"three": ""}, cwd=path)
    shop.refused("hook_failed", "workspace", "submit", "shop-1")


def test_submit_needs_a_hook_and_init_proposes_one(served):
    served.commit({"one": ""}, cwd=served.up()["path"])
    served.git("remote", "add", "origin", "git@github.com:someone/shop.git")
    served.follow(served.refused("bad_config", "workspace", "submit", "shop-1"))
    assert json.loads((served.root / ".commission.json").read_text())["workspace"]["hooks"]["submit"] == [
        {"recipe": "github-pr"}
    ]
    served.refused("untrusted", "workspace", "submit", "shop-1")


@pytest.mark.parametrize("how", MERGES)
@pytest.mark.parametrize("standing", [True, False], ids=["up", "down"])
def test_sync_finishes_what_was_merged_even_if_the_base_has_moved_on(team, how, standing):
    shop, forge = team
    submitted(shop, "--needs-approval")
    shop.json("approve", "shop-1")
    shop.add("Next", "--after", "shop-1")
    if not standing:
        shop.json("workspace", "down", "shop-1")
    assert shop.json("workspace", "sync") == []
    commit = merge(forge, how, then="echo later > one; git rm -q two; git commit -qam Later")
    (synced,) = shop.json("workspace", "sync")
    assert (synced["task"], synced["status"], synced["removed"], synced["commit"]) == (
        "shop-1",
        "done",
        True,
        commit,
    )
    assert shop.json("show", "shop-1")["delivery"]["stage"] == "merged"
    shop.assert_nothing_left()
    assert shop.json("workspace", "sync") == []
    assert Path(shop.up("--next")["path"], "one").read_text() == "later\n"


@pytest.mark.parametrize("how", MERGES)
@pytest.mark.parametrize(
    "later", ["touch three; git add three", "git rm -q two", "echo changed > one; git add one"]
)
def test_branch_with_a_commit_after_the_merge_is_not_merged(team, how, later):
    shop, forge = team
    path = submitted(shop)
    merge(forge, how)
    shop.sh(f"{later}; git commit -qm Later", cwd=path)
    if (how, later) == ("rebase", "git rm -q two"):
        # Its net change is the first commit's, which the base did have at one point. The removal is what it lacks.
        assert shop.git("diff", "--name-only", "main", "task/shop-1") == "one"
    assert shop.json("workspace", "sync") == []
    assert shop.json("workspace", "down", "shop-1")["branch_kept"]


@pytest.mark.parametrize(
    "script",
    [
        "",
        "git merge -q origin/main",
        "git rebase -q origin/main",
        "touch x; git add x; git commit -qm X; git reset -q --hard origin/main",
    ],
)
def test_branch_with_no_commits_of_its_own_is_not_merged(team, script):
    shop, forge = team
    path = shop.up()["path"]
    forge.sh("touch theirs; git add theirs; git commit -qm Theirs; git push -q")
    shop.sh(f"git fetch -q; {script}", cwd=path)
    assert shop.json("workspace", "sync") == []
    assert shop.json("show", "shop-1")["status"] == "in_progress"


def test_sync_passes_the_usual_checks_and_keeps_unsaved_work(team):
    shop, forge = team
    path = submitted(shop, "--criterion", "It works")
    merge(forge, "squash")
    assert "held" in shop.json("workspace", "sync", env={"COMMISSION_ACTOR": "stranger"})[0]["problem"]
    (synced,) = shop.json("workspace", "sync")
    assert (synced["status"], synced["removed"]) == ("review", False)
    shop.follow(synced)
    shop.write({"draft": "precious"}, cwd=path)
    (synced,) = shop.json("workspace", "sync")
    assert (synced["status"], synced["removed"], Path(path, "draft").read_text()) == (
        "done",
        False,
        "precious",
    )


def test_diff_shows_committed_and_uncommitted_work_and_no_secret(shop):
    shop.write({".env": "API_TOKEN=very-secret-value\n"})
    shop.commit({"old": "a long enough text\n" * 5, "gone": "x\n"})
    path = shop.up()["path"]
    assert "nothing" in shop.run("workspace", "diff", "shop-1").stderr
    shop.sh(
        "git mv old new; git commit -qm Rename; rm gone; echo edit >> app.py; printf 'a\\0' > blob", cwd=path
    )
    shop.write({"untracked": "token = very-secret-value\n"}, cwd=path)
    shop.commit({"theirs": ""})
    status = shop.git("status", "--porcelain", cwd=path)
    diff = shop.json("workspace", "diff", "shop-1")
    assert [tuple(each.values()) for each in diff["files"]] == [
        *(("app.py", 1, 0, None), ("blob", None, None, None), ("gone", 0, 1, None)),
        *(("new", 0, 0, "old"), ("untracked", 1, 0, None)),
    ]
    assert "+token = ***" in diff["patch"] and shop.run("workspace", "diff", cwd=path).stdout == diff["patch"]
    assert shop.git("status", "--porcelain", cwd=path) == status
    shop.json("workspace", "down", "shop-1", "--force")
    assert "old -> new" in shop.run("workspace", "diff", "shop-1", "--stat").stdout
