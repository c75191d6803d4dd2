import sys
from pathlib import Path

import pytest

from support import tree

VENV = f"{sys.executable} -m venv --without-pip"
SITE = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
# Stands in for pip: it installs into the environment whose Python runs it.
PIP = "import site, pathlib; pathlib.Path(site.getsitepackages()[0], 'installed.py').touch()"


def users_virtualenv(shop, files, *, activated=True):
    folder = shop.out / "users"
    shop.sh(f"{VENV} {folder}")
    shop.write(files, folder / SITE)
    shop.machine.env["PATH"] = f"{folder}/bin:{shop.machine.env['PATH']}"
    shop.machine.env |= {"VIRTUAL_ENV": str(folder)} if activated else {}
    return folder


@pytest.mark.parametrize("folder", [".", "backend"])
def test_hooks_exec_and_agents_use_the_workspaces_virtualenv(served, folder):
    served.commit({"backend/app.py": "", ".gitignore": ".venv\n"})
    record = 'echo "$(command -v python) $VIRTUAL_ENV" >> "$OUT/used"'
    served.configure(hooks={"setup": [{"run": f"{VENV} .venv", "cwd": folder}], "post_up": [record]})
    own = Path(served.up()["path"], folder, ".venv")
    for verb in ("exec", "run"):
        served.run("ws", verb, "shop-1", "--", "sh", "-c", record)
    assert (served.out / "used").read_text() == f"{own}/bin/python {own}\n" * 3


@pytest.mark.parametrize("activated", [True, False], ids=["activated", "only on PATH"])
@pytest.mark.parametrize("how", ["shop.pth", "__editable___shop_finder.py"])
def test_virtualenv_that_runs_the_main_checkouts_code_is_not_inherited(served, how, activated):
    source = f"{served.root}/src"
    users = users_virtualenv(
        served, {how: source if how.endswith("pth") else f"M = {{'a': '{source}'}}"}, activated=activated
    )
    served.up()
    assert (
        str(users)
        not in served.run("ws", "exec", "shop-1", "--", "sh", "-c", "echo $PATH $VIRTUAL_ENV").stdout
    )


def test_pythonpath_follows_into_the_workspace(served):
    path = served.up()["path"]
    shown = served.run(
        "ws", "exec", "shop-1", "--", "printenv", "PYTHONPATH", env={"PYTHONPATH": f"{served.root}/src:/x"}
    )
    assert shown.stdout == f"{path}/src:/x\n"


def test_users_virtualenv_can_be_used_but_not_changed(served):
    users = users_virtualenv(served, {"tool.py": "", "pip.py": PIP})
    served.machine.env |= {"PYTHONDONTWRITEBYTECODE": "1", "UV_PYTHON": str(users)}
    served.write({"bin/script": f"#!{users}/bin/python\nimport tool, installed"}, users)
    (users / "bin/script").chmod(0o755)
    before = tree(users)
    served.up()
    served.run("ws", "exec", "shop-1", "--", "sh", "-ec", "pip; python -m pip; script; ! printenv UV_PYTHON")
    assert tree(users) == before


def test_pip_is_that_of_the_workspaces_virtualenv_although_that_has_no_pip_program(served):
    served.commit({".gitignore": ".venv\n"})
    path = served.up()["path"]
    served.sh(f"{VENV} .venv", path)
    served.write({"pip.py": PIP}, f"{path}/.venv/{SITE}")
    served.run("ws", "exec", "shop-1", "--", "pip", "install", "anything")
    assert Path(path, ".venv", SITE, "installed.py").exists()


def test_pip_is_told_to_refuse_a_global_installation(served):
    served.up()
    assert served.run("ws", "exec", "shop-1", "--", "printenv", "PIP_REQUIRE_VIRTUALENV").stdout == "1\n"
