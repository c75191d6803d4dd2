import shutil
import sys
from functools import partial
from pathlib import Path

import pytest

from support import at_once, eventually, tree

INSTALL = {
    "run": 'mkdir -p node_modules; touch "node_modules/$(cat lock)"; echo x >> "$OUT/installs"',
    "inputs": ["lock"],
}
BUILD = 'echo "$MODE $(cat app.py a.local)" >> build.log'


def prepared(shop):
    shop.commit(
        {"lock": "one", ".worktreeinclude": "*.local\n", ".gitignore": ".env\n*.lo*\nnode_modules/\n"}
    )
    shop.write({".env": "MODE=old\n", "a.local": "a", "gone/b.local": "b"})
    shop.configure(pool=1, hooks={"setup": [INSTALL, BUILD]})
    shop.json("workspace", "warm")


CHANGES = {
    "nothing": lambda shop: None,
    "base": lambda shop: shop.sh(
        "git mv app.py old.py; echo new > app.py; git add app.py; git commit -qm Move"
    ),
    "lock file": lambda shop: shop.commit({"lock": "two"}),
    "env file": lambda shop: shop.write({".env": "MODE=new\n"}),
    "included files": lambda shop: shop.sh("echo changed > a.local; rm -r gone; echo c > c.local"),
    "included file in a deep folder": lambda shop: shop.write({"gone/new.local": ""}),
    "ignore rules": lambda shop: shop.sh("echo '!b.local' >> .gitignore"),
    "added hook": lambda shop: shop.configure(pool=1, hooks={"setup": [INSTALL, BUILD, "touch more.log"]}),
    "changed hook": lambda shop: shop.configure(pool=1, hooks={"setup": ["touch other.log"]}),
    "no hooks": lambda shop: shop.configure(pool=1),
    "attributes": lambda shop: shop.commit({".gitattributes": "*.py eol=crlf\n"}),
}
REBUILT = ("changed hook", "no hooks", "attributes")


@pytest.mark.parametrize("change", CHANGES)
def test_warm_workspace_equals_a_cold_one_after_a_change(served, change):
    prepared(served)
    CHANGES[change](served)
    warm = served.up()
    other_store = {"COMMISSION_DB": str(served.out / "cold.db"), "COMMISSION_NO_DAEMON": "1"}
    served.json("trust", "--yes", env=other_store)
    cold = served.up("--new", "A task", env=other_store)
    assert not cold["warm"]
    assert warm["warm"] or change in REBUILT
    assert tree(warm["path"]) == tree(cold["path"])
    for workspace in (warm, cold):
        assert served.sh("git rev-parse HEAD; git status --porcelain", workspace["path"]) == served.git(
            "rev-parse", "main"
        )


def test_setup_is_not_run_again_while_its_inputs_stand(new_machine):
    shop = new_machine(daemon=False).repository()
    prepared(shop)
    shop.commit({"app.py": "new"})
    assert shop.up()["warm"]
    assert (shop.out / "installs").read_text() == "x\n"
    assert "setup: mkdir" in shop.run("workspace", "logs", "shop-1").stdout


def test_virtualenv_made_in_a_spare_imports_this_workspaces_code(shop):
    shop.commit({"src/shop.py": "", ".gitignore": ".venv\n__pycache__\n"})
    editable = 'echo "$PWD/src" > "$(.venv/bin/python -c \'import site; print(site.getsitepackages()[0])\')/shop.pth"'
    setup = f"{sys.executable} -m venv --without-pip .venv && {editable}"
    shop.sh(setup)
    shop.configure(pool=1, hooks={"setup": [setup]})
    shop.json("workspace", "warm")
    workspace = shop.up()
    active = {
        "VIRTUAL_ENV": f"{shop.root}/.venv",
        "PATH": f"{shop.root}/.venv/bin:{shop.machine.env['PATH']}",
    }
    where = shop.run(
        "ws", "exec", "shop-1", "--", "python", "-c", "import shop; print(shop.__file__)", env=active
    )
    assert workspace["warm"]
    assert where.stdout == f"{workspace['path']}/src/shop.py\n"


def spares(shop):
    return [record for record in shop.records() if record["phase"] == "spare"]


def test_daemon_fills_the_pool_in_the_callers_environment_and_follows_the_base(served):
    served.configure(pool=2, hooks={"setup": ['echo "$FLAVOUR" > flavour.log']})
    served.up("--new", "A task", env={"FLAVOUR": "mint"})
    eventually(lambda: len(spares(served)) == 2)
    served.commit({"new.py": ""})
    for spare in spares(served):
        eventually(Path(spare["path"], "new.py").exists)
    served.json("workspace", "warm")
    workspace = served.up()
    assert workspace["warm"]
    assert Path(workspace["path"], "flavour.log").read_text() == "mint\n"


def test_spare_whose_setup_fails_is_dropped(shop):
    shop.configure(pool=1, hooks={"setup": ["false"]})
    shop.refused("hook_failed", "workspace", "warm")
    shop.assert_nothing_left()


def test_pool_shrinks_with_the_config_and_spares_expire_after_a_day(served):
    served.configure(pool=2)
    assert len(served.json("workspace", "warm")["spares"]) == 2
    served.configure(pool=1)
    assert served.json("workspace", "warm")["spares"] == served.worktrees()
    served.json("daemon", "stop")
    state = served.machine.data / "workspaces.json"
    state.write_text(state.read_text().replace('"since":', '"since":-'))
    served.json("daemon", "start")
    eventually(lambda: served.records() == [])
    served.assert_nothing_left()


def test_in_a_large_repository_checkouts_take_turns(served):
    served.configure(pool=1)
    # Only the size of the main checkout's index counts.
    entries = f'seq 8000 | sed "s,^,100644 $(git rev-parse HEAD:app.py)\t{"x" * 200},"'
    served.sh(f"{entries} | git update-index --index-info")
    checkout = 'mkdir "$OUT/busy" || touch "$OUT/overlap"; sleep 0.2; rmdir "$OUT/busy"'
    wrapper = (
        f'#!/bin/sh\ncase "$*" in *"--reset -u HEAD"*) {checkout};; esac\nexec {shutil.which("git")} "$@"\n'
    )
    served.write({"bin/git": wrapper}, served.out)
    (served.out / "bin/git").chmod(0o755)
    up = partial(served.up, env={"PATH": f"{served.out}/bin:{served.machine.env['PATH']}"})
    served.configure(pool=1, hooks={"post_up": ['until [ -e "$OUT/go" ]; do sleep 0.02; done']})

    def let_all_finish():
        eventually(lambda: sum("post_up" in each.get("steps", ()) for each in served.records()) == 3)
        overlapped = (served.out / "overlap").exists()
        (served.out / "go").touch()
        return overlapped

    assert at_once([up, up, up, let_all_finish])[-1] is False
