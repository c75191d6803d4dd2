"""`verify` runs on a clean checkout, in a workspace that is kept between landings."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from commission.workspace.config import recipes
from support import require
from support.shipping import land, on_main, work


def test_verify_sees_no_ignored_file_of_the_task(served):
    served.configure(hooks={"verify": ["test ! -f one || test -f needed.log"]})
    path = work(served, {"one": ""})
    served.write({"needed.log": "precious"}, cwd=path)
    served.refused("hook_failed", "workspace", "land", "shop-1")
    assert Path(path, "needed.log").read_text() == "precious"


def test_verify_runs_nothing_from_the_callers_folder(served):
    served.configure(hooks={"verify": ["test ! -f one || helper"]})
    path = work(served, {"one": ""})
    served.write({"node_modules/helper": "#!/bin/sh\n"}, cwd=path)
    Path(path, "node_modules/helper").chmod(0o755)
    with_helper = {"PATH": f"{path}/node_modules:{served.machine.env['PATH']}"}
    served.refused("hook_failed", "workspace", "land", cwd=path, env=with_helper)


def test_landing_keeps_what_is_ignored_under_a_name_for_build_output(served):
    served.commit({".gitignore": "build/\n"})
    served.configure()
    served.write({"commands/build/run.py": "by hand"}, cwd=work(served, {"one": ""}))
    assert land(served)["removed"]
    (kept,) = served.json("workspace", "list", "--kept")
    assert Path(kept["path"], "files/commands/build/run.py").read_text() == "by hand"


def test_only_caches_survive_from_one_verify_to_the_next(served):
    leave = "mkdir -p node_modules empty; echo >> node_modules/count; touch out.log report; echo spoilt >> made.log"
    look = '{ ls -A | xargs; cat made.log; wc -l < node_modules/count; } > "$OUT/seen" || true'
    setup = {"run": "echo fresh > made.log", "inputs": ["app.py"]}
    served.configure(hooks={"setup": [setup], "verify": [look, leave]})
    for number in (1, 2):
        work(served, {f"file{number}": ""})
        land(served, f"shop-{number}")
    seen = (served.out / "seen").read_text().split()
    assert seen == [
        ".git",
        ".gitignore",
        "app.py",
        "file1",
        "file2",
        "made.log",
        "node_modules",
        "fresh",
        "1",
    ]
    assert len(served.verifiers()) == 1


def test_setup_does_not_run_again_while_its_inputs_stay(served):
    setup = {"run": 'touch made.log; pwd >> "$OUT/setups"', "inputs": ["app.py"]}
    served.configure(hooks={"setup": [setup], "verify": ["test -f made.log"]})
    for number in (1, 2):
        work(served, {f"file{number}": ""})
        land(served, f"shop-{number}")
    assert (served.out / "setups").read_text().split().count(*served.verifiers()) == 1


def test_stale_bytecode_decides_nothing(served):
    served.commit({".gitignore": "__pycache__\n", "app.py": "ok = 1\n"})
    served.configure(hooks={"verify": [f"{sys.executable} -c 'import app; assert app.ok'"]})
    work(served, {"app.py": "ok = 2\n"})
    served.commit({"app.py": "ok = 0\n"}, cwd=served.up("--new", "Break it", "--base", "task/shop-1")["path"])
    land(served)
    served.git("rebase", "-q", "main", "task/shop-2", cwd=served.json("workspace", "path", "shop-2")["path"])
    served.refused("hook_failed", "workspace", "land", "shop-2")


def test_verifier_has_its_own_ports_env_files_and_post_up(served):
    served.write({".env": "GREETING=hello\n"})
    say = 'echo {} "$COMMISSION_TASK" "$PORT" "$GREETING" >> "$OUT/hooks"'
    names = ("post_up", "verify", "post_down")
    served.configure(env={"set": {"PORT": "{ports.web}"}}, hooks={name: [say.format(name)] for name in names})
    work(served, {"one": ""})
    land(served)
    own, *in_verifier, _ = (line.split() for line in (served.out / "hooks").read_text().splitlines())
    verifier, port = Path(*served.verifiers()).name, in_verifier[0][2]
    told = [["post_up", verifier], ["verify", "shop-1"], ["post_down", verifier]]
    assert (in_verifier, port != own[2]) == ([[*each, port, "hello"] for each in told], True)


def test_task_that_breaks_setup_is_blamed(served):
    served.configure(hooks={"setup": ["test ! -f breaks"], "verify": ["true"]})
    work(served, {"breaks": ""})
    work(served, {"fine": ""})
    results = served.json("workspace", "land", "shop-1", "shop-2", code=2)
    assert ("setup hook" in results[0]["error"]["message"], results[1]["state"]) == (True, "landed")


def test_verifier_that_was_edited_or_deleted_is_made_anew(served):
    served.configure(hooks={"verify": ["test ! -f stray && grep -q hello app.py"]})
    harms = (lambda path: served.write({"stray": "", "app.py": ""}, cwd=path), shutil.rmtree, lambda _: None)
    for number, harm in enumerate(harms, 1):
        work(served, {f"file{number}": ""})
        land(served, f"shop-{number}")
        harm(*served.verifiers())
    assert {"file1", "file2", "file3"} <= on_main(served)


def test_verifier_is_never_handed_out_and_goes_with_uninstall(served):
    served.configure(pool=1, hooks={"verify": ["true"]})
    work(served, {"one": ""})
    land(served)
    (verifier,) = served.verifiers()
    served.json("workspace", "warm")
    assert verifier not in (served.up()["path"], served.up()["path"])
    served.json("uninstall")
    assert not Path(verifier).exists()


def test_what_hooks_left_does_not_count_as_unsaved_work(served):
    served.configure(hooks={"setup": ["echo lock > package-lock.json"], "post_up": ["echo more >> app.py"]})
    path = work(served, {"one": ""})
    served.write({"package-lock.json": "edited"}, cwd=path)
    assert served.refused("unsaved_work", "workspace", "land", "shop-1")["missing"] == [
        "untracked: package-lock.json"
    ]
    served.git("add", "package-lock.json", cwd=path)
    served.git("commit", "-qm", "Lock", cwd=path)
    assert (land(served)["removed"], served.json("workspace", "list", "--kept")) == (True, [])


def test_service_runs_for_each_verify_and_leaves_nothing(served):
    server = {"run": f"{sys.executable} -m http.server -b 127.0.0.1 $PORT", "port": "web", "autostart": True}
    fetch = "import os, urllib.request as u; u.urlopen(f'http://127.0.0.1:{os.environ[\"COMMISSION_PORT_WEB\"]}/one')"
    served.configure(services={"web": server}, hooks={"verify": [shlex.join([sys.executable, "-c", fetch])]})
    work(served, {"one": ""})
    land(served)
    served.assert_nothing_left()
    assert "GET /one" in served.run("workspace", "logs", "shop-1", "--service", "web").stdout


def test_recipe_that_builds_the_project_runs_again_for_each_commit(served):
    require("npm")
    scripts = {"prepare": "cp app.js built.log", "test": "node built.log"}
    lock = {"name": "shop", "lockfileVersion": 3, "packages": {"": {"name": "shop"}}}
    package = {
        "package.json": json.dumps({"name": "shop", "scripts": scripts}),
        "package-lock.json": json.dumps(lock),
    }
    served.commit({"app.js": "true", **package})
    served.machine.env |= {"npm_config_offline": "true", "npm_config_update_notifier": "false"}
    served.configure(hooks={"setup": [{"recipe": "npm"}], "verify": ["npm test"]})
    work(served, {"one": ""})
    land(served)
    work(served, {"app.js": "throw 1"})
    assert "by itself" not in served.refused("hook_failed", "workspace", "land", "shop-2")["message"]


@pytest.mark.parametrize(
    ("recipe", "files", "builds"),
    [
        ("pip", {"requirements.txt": "flask\n.[test]\n"}, True),
        ("pip", {"requirements.txt": "-e .\n# .\ngit+https://example.invalid/a\n"}, False),
        ("pnpm", {"packages/ui/package.json": '{"scripts": {"postinstall": "tsc"}}'}, True),
        ("npm", {"package.json": '{"scripts": {"prepare": "husky"}}'}, False),
    ],
)
def test_recipe_tells_whether_it_builds_the_project(tmp_path, recipe, files, builds):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert recipes.named(recipe).builds_sources(tmp_path) is builds
