"""Repositories that are set up as real ones are: with hook managers, encryption, and unusual settings."""

import subprocess
from pathlib import Path

import pytest

from support import Repository, at_once, eventually, require, tree


def can_commit(shop, folder):
    commit = ["git", "commit", "-q", "--allow-empty", "-m", "Try"]
    return subprocess.run(commit, cwd=folder, env=shop.machine.env, capture_output=True).returncode == 0


def test_git_crypt_files_are_plain_in_the_workspace_and_encrypted_when_they_land(shop):
    require("git-crypt")
    shop.sh("git-crypt init")
    shop.commit({".gitattributes": "s.txt filter=git-crypt diff=git-crypt\n", "s.txt": "plain\n"})
    shop.configure(hooks={"verify": ["grep -q changed s.txt"]})
    path = shop.up()["path"]
    assert Path(path, "s.txt").read_text() == "plain\n"
    shop.commit({"s.txt": "changed\n"}, path)
    shop.json("ws", "land", "shop-1")
    assert shop.sh("cat s.txt; git cat-file blob main:s.txt | head -c 9 | tail -c 8") == "changed\nGITCRYPT"


def test_locking_git_crypt_in_a_workspace_leaves_the_main_checkout_its_key(served):
    require("git-crypt")
    served.sh("git-crypt init")
    served.commit({".gitattributes": "s.txt filter=git-crypt diff=git-crypt\n", "s.txt": "plain\n"})
    served.sh("git-crypt lock", served.up()["path"])
    assert (served.root / ".git/git-crypt/keys/default").exists()


def test_hooks_in_an_ignored_folder_run_in_the_workspace(shop):
    shop.write({".husky/_/.gitignore": "*\n", ".husky/_/pre-commit": "#!/bin/sh\nexit 1\n"})
    shop.sh("chmod +x .husky/_/pre-commit; git config core.hooksPath .husky/_")
    assert not can_commit(shop, shop.up()["path"])
    assert shop.json("ws", "down", "shop-1")["kept"] == []


INSTALLERS = {
    "a script": 'hook=$(git rev-parse --git-path hooks)/pre-commit; printf "#!/bin/sh\\nexec $PWD/check.log\\n" > $hook; chmod +x $hook',
    "a symlink": 'ln -sf "$PWD/check.log" "$(git rev-parse --git-path hooks)/pre-commit"',
    "a relative symlink": 'ln -sfr check.log "$(git rev-parse --git-path hooks)/pre-commit"',
    "a setting": 'mkdir -p hooks.log; ln -sf ../check.log hooks.log/pre-commit; git config core.hooksPath "$PWD/hooks.log"',
}
CHECK = 'printf "#!/bin/sh\\necho $PWD >> $OUT/checked\\n" > check.log; chmod +x check.log; '


@pytest.mark.parametrize("in_main_too", [True, False], ids=["installed in main", "not in main"])
@pytest.mark.parametrize("installer", INSTALLERS.values(), ids=INSTALLERS)
def test_hook_that_setup_installs_serves_only_its_workspace(served, installer, in_main_too):
    if in_main_too:
        served.sh(CHECK + installer)
    served.configure(hooks={"setup": [CHECK + installer]})
    before = tree(served.root / ".git/hooks")
    first, second = served.up()["path"], served.up()["path"]
    assert all(can_commit(served, folder) for folder in (first, second))
    served.json("ws", "down", "shop-2")
    assert can_commit(served, served.root)
    assert (served.out / "checked").read_text().split() == [first, second] + [str(served.root)] * in_main_too
    assert tree(served.root / ".git/hooks") == before


@pytest.mark.parametrize("installer", INSTALLERS.values(), ids=INSTALLERS)
def test_shared_hook_that_an_agent_installs_is_put_back_at_down(served, installer):
    served.sh(CHECK + installer)
    served.sh(CHECK + installer, served.up()["path"])
    served.json("ws", "down", "shop-1")
    assert can_commit(served, served.root)
    assert (served.out / "checked").read_text().split() == [str(served.root)]


@pytest.mark.parametrize("installer", ["a script", "a setting"])
def test_shared_hook_is_put_back_while_setup_goes_on(served, installer):
    wait = '; touch "$OUT/installed"; until [ -e "$OUT/go" ]; do sleep 0.05; done'
    served.configure(hooks={"setup": [CHECK + INSTALLERS[installer] + wait]})
    with served.start("ws", "up", "--new", "A task") as up:
        eventually((served.out / "installed").exists)
        eventually(
            lambda: not (served.root / served.git("rev-parse", "--git-path", "hooks/pre-commit")).exists()
        )
        (served.out / "go").touch()
        assert can_commit(served, up.communicate()[0].strip())
    assert (served.out / "checked").exists()


def test_shared_hook_that_leads_to_a_workspace_which_is_gone_is_put_back(served):
    served.sh(CHECK + INSTALLERS["a script"])
    path = served.up()["path"]
    served.json("ws", "down", "shop-1")
    served.write({".git/hooks/pre-commit": f"#!/bin/sh\nexec {path}/check.log\n"})
    served.up()
    assert can_commit(served, served.root)


def test_hook_that_another_workspace_has_moved_aside_is_not_taken_for_the_users(served):
    served.sh(CHECK + INSTALLERS["a script"])
    before = tree(served.root / ".git/hooks")
    path = served.up()["path"]
    served.sh("mv .git/hooks/pre-commit .git/hooks/pre-commit.legacy")
    served.sh(CHECK + INSTALLERS["a script"], path)
    served.up()
    served.json("ws", "down", "shop-1")
    assert tree(served.root / ".git/hooks") == before


def test_setups_that_overlap_each_get_their_hook(served):
    meet = 'echo >> "$OUT/here"; until [ "$(wc -l < "$OUT/here")" = 2 ]; do sleep 0.01; done; '
    served.configure(hooks={"setup": [meet + CHECK + INSTALLERS["a script"]]})
    paths = [each["path"] for each in at_once([served.up, served.up])]
    assert all(can_commit(served, path) for path in paths)
    assert (served.out / "checked").read_text().split() == paths


def test_workspace_with_hooks_of_its_own_runs_a_shared_one_that_comes_later(served):
    served.configure(hooks={"setup": [CHECK + INSTALLERS["a script"]]})
    path = served.up()["path"]
    served.sh("printf '#!/bin/sh\\nexit 1\\n' > .git/hooks/commit-msg; chmod +x .git/hooks/commit-msg")
    assert not can_commit(served, path)


MADE_BY_HOOKS = {
    "post-checkout": (
        {},
        "printf '#!/bin/sh\\ntouch made\\n' > .git/hooks/post-checkout; chmod +x .git/hooks/*",
    ),
    "a clone": ({"setup": ['git clone -q "$COMMISSION_ROOT" vendor']}, "true"),
    "a deletion": ({"setup": ["rm app.py"]}, "true"),
    "a later deletion": ({"post_up": ["rm app.py; touch made"]}, "true"),
    "pre_down": ({"pre_down": ["touch dump.sql"]}, "true"),
}


@pytest.mark.parametrize(("hooks", "script"), MADE_BY_HOOKS.values(), ids=MADE_BY_HOOKS)
def test_what_hooks_made_is_nobodys_work(served, hooks, script):
    served.sh(script)
    served.configure(hooks=hooks)
    served.up()
    assert (served.json("ws", "list")[0]["changed"], served.run("ws", "diff", "shop-1").stdout) == (0, "")
    served.json("ws", "down", "shop-1")
    served.assert_nothing_left()


def test_edit_in_a_repository_that_a_hook_cloned_is_work(served):
    served.configure(hooks=MADE_BY_HOOKS["a clone"][0])
    served.write({"vendor/app.py": "edited"}, served.up()["path"])
    served.refused("unsaved_work", "ws", "down", "shop-1")


@pytest.mark.parametrize("sparse", [False, True], ids=["whole", "after a sparse checkout"])
def test_bare_clones_worktree_for_main_is_the_main_checkout(shop, sparse):
    shop.sh("mkdir ../proj; cd ../proj; git clone -q --bare ../shop .bare; echo 'gitdir: ./.bare' > .git")
    shop.sh("cd ../proj; git worktree add -q trunk-folder main; git worktree add -q -b other other")
    shop.sh("cd ../proj/other; git sparse-checkout set none" if sparse else "true")
    main = Repository(shop.machine, shop.out / "proj/trunk-folder")
    main.write({".env": "A=1\n"})
    main.configure(hooks={"verify": ['test "$A" = 1']})
    workspace = main.up(cwd=shop.out / "proj/other")
    main.commit({"new.py": ""}, workspace["path"])
    main.json("ws", "land", workspace["task"])
    assert workspace["task"] == "proj-1"
    assert (main.root / "new.py").exists()


def test_default_branch_and_submodules_follow_a_remote_of_another_name(shop):
    library = shop.machine.repository("library")
    shop.sh(f"git switch -qc develop; git submodule -q add {library.root} lib; git commit -qm Library")
    shop.git("config", "--global", "clone.defaultRemoteName", "upstream")
    clone = shop.clone("clone")
    clone.sh("git branch -q main upstream/main; git switch -qc feature")
    workspace = clone.up()
    assert workspace["base"] == "develop"
    assert Path(workspace["path"], "lib/app.py").exists()


SETTINGS = [
    "status.showUntrackedFiles=no",
    "rebase.updateRefs=true",
    "rebase.autoStash=true",
    "rerere.enabled=true",
    "rerere.autoUpdate=true",
    "merge.ff=false",
    "worktree.useRelativePaths=true",
    "branch.autoSetupMerge=always",
    "core.splitIndex=true",
    "index.sparse=true",
    "diff.noprefix=true",
    "color.ui=always",
    "core.quotePath=true",
    "log.showSignature=true",
    "submodule.recurse=true",
    "grep.patternType=perl",
    "core.untrackedCache=true",
]


def test_work_lands_under_unusual_settings_of_git(served):
    for setting in SETTINGS:
        served.git("config", "--global", *setting.split("="))
    path = served.up()["path"]
    marked = served.commit({"naïve.py": ""}, path)
    served.git("branch", "mine", marked)
    served.write({"draft": ""}, path)
    served.refused("unsaved_work", "ws", "land", "shop-1")
    served.commit({"draft": ""}, path)
    served.commit({"meanwhile": ""})
    served.json("ws", "land", "shop-1")
    assert served.git("rev-parse", "mine") == marked
    assert {"naïve.py", "draft", "meanwhile"} <= tree(served.root).keys()
    assert "relativeworktrees" not in (served.root / ".git/config").read_text().lower()


def test_agents_are_told_that_the_stash_is_shared(served):
    prompt = served.run("ws", "run", "--new", "A task", "--", "echo", "{prompt}").stdout
    assert "git stash" in prompt and "git stash" in served.run("prime").stdout
