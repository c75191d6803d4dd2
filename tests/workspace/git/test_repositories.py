"""Repositories that are not the simple kind."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import Repository, alive, pid_in, tree


def round_trip(repository, **options):
    """Warm the pool, come up, commit, look, and go down with work set aside. Returns what was checked out."""
    repository.json("workspace", "warm", **options)
    workspace = repository.up(**options)
    path, task = workspace["path"], workspace["task"]
    checked_out = tree(path)
    assert workspace["warm"]
    assert repository.git("status", "--porcelain", "--branch", cwd=path) == f"## {workspace['branch']}"
    repository.commit({"work.py": ""}, cwd=path)
    repository.write({"work.py": "more"}, cwd=path)
    (listed,) = repository.json("workspace", "list", **options)
    assert (listed["changed"], listed["ahead"], listed["behind"]) == (1, 1, 0)
    repository.json("workspace", "down", task, "--force", **options)
    repository.json("workspace", "restore", task, **options)
    assert repository.git("status", "--porcelain", cwd=path) == " M work.py"
    repository.git("commit", "-qam", "More", cwd=path)
    assert repository.json("workspace", "down", task, **options)["kept"] == []
    return checked_out


def test_bare_repository_takes_its_config_from_the_default_branch(shop):
    shop.commit({".commission.json": json.dumps({"workspace": {"branch": "bare/{task}"}})})
    bare = shop.clone("central.git", "--bare")
    assert "app.py" in round_trip(bare)
    assert bare.branches() == ["bare/central-1", "main"]
    assert bare.json("add", "From a checkout", cwd=bare.up("--branch", "main")["path"])["id"] == "central-3"


@pytest.mark.parametrize(
    "options", [["--depth=1"], ["--filter=blob:none"], ["--separate-git-dir=elsewhere.git"]], ids=str
)
def test_unusual_clones(shop, options):
    shop.git("config", "uploadpack.allowFilter", "true")
    shop.commit({"second.py": "2"})
    assert round_trip(shop.clone("clone", *options))["second.py"][0] == b"2"


def test_sha256(shop):
    assert "app.py" in round_trip(shop.machine.repository("long", "--object-format=sha256"))


def test_hooks_in_gits_config_run_once_at_up_and_never_in_a_spare(served):
    use_newer_git(served)
    if "hook.<event>.enabled" not in served.git("help", "--config"):
        pytest.skip("this takes git 2.55; NEWER_GIT can name one")
    served.git("config", "hook.mine.command", 'echo >> "$OUT/ran"')
    for event in ("post-checkout", "reference-transaction", "post-index-change"):
        served.git("config", "--add", "hook.mine.event", event)
    served.json("workspace", "warm")
    assert not (served.out / "ran").exists()
    served.up()
    assert (served.out / "ran").read_text().count("\n") == 1


def use_newer_git(shop):
    newer = os.environ.get("NEWER_GIT") or shutil.which("git")
    shop.machine.env["PATH"] = f"{Path(newer).parent}{os.pathsep}{shop.machine.env['PATH']}"
    return newer


def test_reftable(shop):
    newer = use_newer_git(shop)
    if "--ref-format" not in subprocess.run(
        [newer, "init", "-h"], capture_output=True, text=True
    ).stdout.replace("[no-]", ""):
        pytest.skip("reftable takes git 2.45; NEWER_GIT can name one")
    assert "app.py" in round_trip(shop.machine.repository("tables", "--ref-format=reftable"))


def test_default_branch_of_any_name_with_or_without_a_remote(shop):
    origin = shop.machine.repository("origin", "-b", "release/stable")
    assert origin.up()["base"] == "release/stable"
    clone = origin.clone("clone")
    clone.git("switch", "-qc", "main")
    assert clone.up()["base"] == "release/stable"


def test_repository_with_no_commits_is_refused_with_a_way_out(shop):
    shop.git("init", "-q", shop.out / "empty")
    empty = Repository(shop.machine, shop.out / "empty")
    empty.sh(empty.refused("bad_ref", "workspace", "up", "--new", "A task")["hint"])
    assert empty.up()["task"] == "empty-1"


def with_submodules(shop):
    inner = shop.machine.repository("inner", files={"inner.py": ""})
    library = shop.machine.repository("library", files={"lib.py": "one"})
    library.sh(f"git submodule -q add {inner.root} inner; git commit -qm Inner")
    shop.sh(
        f"git submodule -q add {library.root} lib; git submodule -q update --init --recursive; git commit -qm Lib"
    )
    return library


def test_submodules_are_initialised_without_their_remotes_and_follow_the_base(shop):
    library = with_submodules(shop)
    library.root.rename(shop.out / "offline")
    assert {"lib/lib.py", "lib/inner/inner.py"} <= round_trip(shop).keys()
    shop.json("workspace", "warm")
    shop.commit({"lib.py": "two"}, cwd=shop.root / "lib")
    shop.git("commit", "-qam", "Bump")
    path = Path(shop.up()["path"])
    assert (path / "lib/lib.py").read_text() == "two"
    assert shop.git("remote", "get-url", "origin", cwd=path / "lib") == str(library.root)
    assert shop.json("show", cwd=path / "lib/inner")["id"] == "shop-2"
    shop.json("workspace", "down", "shop-2")


def test_submodules_that_the_main_checkout_lacks_are_cloned(shop):
    with_submodules(shop)
    assert "lib/inner/inner.py" in round_trip(shop.clone("clone"))


def test_running_from_a_subfolder_a_linked_worktree_or_a_submodule(shop):
    with_submodules(shop)
    shop.commit({"src/deep/x.py": ""})
    shop.git("worktree", "add", "-q", shop.out / "linked")
    assert shop.up(cwd=shop.out / "linked/src")["task"] == "shop-1"
    assert shop.up(cwd=shop.root / "src/deep")["task"] == "shop-2"
    assert round_trip(Repository(shop.machine, shop.root / "lib")).keys() == {
        "lib.py",
        ".gitmodules",
        "inner/inner.py",
    }


def test_sparse_checkout_is_inherited_or_set_in_the_config(shop):
    shop.commit({"api/a.py": "", "web/w.js": ""})
    shop.git("sparse-checkout", "set", "api")
    assert round_trip(shop).keys() == {".gitignore", "app.py", "api/a.py"}
    shop.json("workspace", "warm")
    shop.configure(pool=1, sparse=["web"])
    assert tree(shop.up()["path"]).keys() == {".gitignore", "app.py", "web/w.js"}
    assert (shop.root / "api/a.py").exists()


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="git-lfs is not installed")
def test_lfs_gives_content_or_pointers_by_choice_and_names_a_missing_program(shop):
    shop.sh("git lfs install --local; git lfs track '*.bin'; git add .gitattributes")
    shop.commit({"model.bin": "real content"})
    assert round_trip(shop).keys() == {".gitattributes", ".gitignore", "app.py", "model.bin"}
    assert Path(shop.up()["path"], "model.bin").read_text() == "real content"
    shop.configure(lfs="pointers")
    assert Path(shop.up()["path"], "model.bin").read_text().startswith("version https://git-lfs")

    shop.configure()
    assert shop.json("workspace", "warm")["spares"] == []
    (shop.out / "bin").mkdir()
    (shop.out / "bin/git").symlink_to(shutil.which("git"))
    refusal = shop.refused(
        "missing_tool", "workspace", "up", "--new", "A task", env={"PATH": f"{shop.out}/bin"}
    )
    assert "git-lfs is not installed" in refusal["message"]
    shop.sh(refusal["hint"])
    shop.git("lfs", "uninstall", "--local")
    shop.sh(shop.refused("missing_tool", "workspace", "up", "--new", "A task")["hint"])
    shop.up()


def test_paths_with_spaces_and_accents_and_too_long_for_a_socket(shop):
    data = shop.out / "dé jà 'vu'" / ("long " * 30)
    shop.machine.env["COMMISSION_DB"] = str(data / "commission.db")
    odd = shop.machine.repository('my "café" $hop', files={"app.py": ""})
    odd.write({".env": "A=1\n"})
    odd.configure(
        pool=1, hooks={"setup": ['test -d "$COMMISSION_WORKSPACE"']}, env={"set": {"AT": "{folder}"}}
    )
    assert ".env" in round_trip(odd)
    served = "typer" not in odd.run("ready", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert served == shop.machine.daemon


def test_title_of_control_characters_stays_text(shop):
    title = "$(touch x) `touch x`; \x1b[2J\x9b\r\n'\" {task} --force"
    shop.configure(hooks={"post_up": ["env > /dev/null"]})
    done = shop.run("workspace", "up", "--new", title)
    shown = done.stderr + shop.run("workspace", "list").stdout + shop.run("show", "shop-1").stdout
    assert not set(shown) & set("\x1b\x9b\r")
    assert shop.json("show", "shop-1")["title"] == title
    assert list(shop.out.rglob("x")) == []


@pytest.mark.parametrize(
    ("existing", "chosen"),
    [("task/shop-1", "task/shop-1-2"), ("task", "task-shop-1"), ("task/shop-1/old", "task/shop-1-2")],
)
def test_branch_name_that_exists_or_clashes_is_left_to_its_owner(shop, existing, chosen):
    shop.sh(f"git branch {existing}; git pack-refs --all")
    assert shop.up()["branch"] == chosen
    shop.json("workspace", "down", "shop-1")
    assert shop.branches() == ["main", existing]


def test_task_ids_that_are_no_valid_refs_or_file_names(served):
    served.configure()
    served.add()
    for task in ("../up..lock.lock", "a b~^:?*[\\@{", ".hidden/.x/", "é/ü"):
        served.sql(
            "INSERT INTO tasks (id, project, priority, type, title, created_at, updated_at) VALUES (?, 1, 2, 'task', 'Imported', 0, 0)",
            task,
        )
        served.write({"new": ""}, cwd=served.up(task)["path"])
        served.json("workspace", "down", task, "--force")
    served.assert_nothing_left()


def install_hook(shop, script):
    shop.write({".git/hooks/post-checkout": f"#!/bin/sh\n{script}\n"})
    (shop.root / ".git/hooks/post-checkout").chmod(0o755)


def test_gits_post_checkout_runs_once_warm_or_cold_and_is_masked(shop):
    install_hook(
        shop, 'echo "$PWD $* $(git branch --show-current)" >> "$OUT/calls"; cat "$COMMISSION_ROOT/.env"'
    )
    shop.write({".env": "API_KEY=one-two-three\n"})
    assert "API_KEY=***" in shop.run("workspace", "up", "--new", "A task").stderr
    shop.json("workspace", "warm")
    commit = shop.commit({"moved.py": ""})
    assert shop.up()["warm"]
    first, second = (each["path"] for each in shop.json("workspace", "list"))
    assert (shop.out / "calls").read_text().splitlines() == [
        f"{first} {'0' * 40} {shop.git('rev-parse', 'main~')} 1 task/shop-1",
        f"{second} {'0' * 40} {commit} 1 task/shop-2",
    ]


def test_gits_post_checkout_is_under_the_deadline(shop):
    install_hook(shop, 'echo $$ > "$OUT/pid"; exec sleep 600')
    shop.configure(timeout=1)
    assert "post-checkout hook" in shop.refused("hook_failed", "workspace", "up", shop.add())["message"]
    assert not alive(pid_in(shop.out / "pid"))
    shop.assert_nothing_left()


def test_inherited_git_variables_mislead_nothing(shop):
    other = shop.machine.repository("other", files={"other.py": ""})
    before = tree(other.root / ".git")
    misleading = {
        "GIT_DIR": f"{other.root}/.git",
        "GIT_WORK_TREE": str(other.root),
        "GIT_INDEX_FILE": f"{other.root}/.git/index",
    }
    shop.configure(pool=1, hooks={"post_up": ["git ls-files --error-unmatch app.py"]})
    assert "app.py" in round_trip(shop, env=misleading)
    assert tree(other.root / ".git") == before


def test_new_branch_has_no_upstream_whatever_git_is_set_to(shop):
    clone = shop.clone("clone")
    clone.git("config", "branch.autoSetupMerge", "always")
    path = clone.up("--new", "A task", "--base", "origin/main")["path"]
    assert clone.git("status", "-sb", cwd=path) == "## task/clone-1"


def test_included_files_keep_modes_and_links_and_skip_worktrees_and_virtualenvs(shop):
    shop.commit({".gitignore": "local/\n.venv/\n", ".worktreeinclude": "local/\n.venv/\n*.py\n"})
    shop.write({"local/run.sh": "", "local/keys/id": "k"})
    shop.sh(f"""
        chmod 755 local/run.sh; chmod 700 local/keys; chmod 400 local/keys/id; ln -s run.sh local/link
        git worktree add -q --detach local/nested
        {sys.executable} -m venv --without-pip .venv; {sys.executable} -m venv --without-pip local/env
    """)
    path = Path(shop.up()["path"])
    assert tree(path / "local") == {"run.sh": (b"", 0o755), "keys/id": (b"k", 0o400), "link": "run.sh"}
    assert (path / "local/keys").stat().st_mode & 0o777 == 0o700
    assert not (path / ".venv").exists()


def test_included_files_share_blocks_where_the_file_system_can(new_machine):
    machine = new_machine(daemon=False)
    disk = machine.folder / "disk"
    script = (
        "mkdir disk && truncate -s 320M image && mkfs.xfs -q -m reflink=1 image && mount -o loop image disk"
    )
    if subprocess.run(script, shell=True, cwd=machine.folder, capture_output=True).returncode:
        pytest.skip("mounting an XFS image takes root, mkfs.xfs and a kernel that has it")
    try:
        machine.env["COMMISSION_DB"] = str(disk / "data/commission.db")
        shop = machine.repository("disk/shop", files={".gitignore": "*.bin\n", ".worktreeinclude": "*.bin\n"})
        shop.write({"large.bin": os.urandom(1 << 20) * 40})
        os.sync()
        free = shutil.disk_usage(disk).free
        assert Path(shop.up()["path"], "large.bin").read_bytes() == (shop.root / "large.bin").read_bytes()
        assert free - shutil.disk_usage(disk).free < 20 << 20
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
        (machine.folder / "image").unlink()
