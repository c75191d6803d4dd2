"""Paths with a space, the installed script, and keepers that an upgrade leaves running."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from commission.host import entry_script

OLD_PIPS_SCRIPT = r"""# -*- coding: utf-8 -*-
import re
import sys
from commission.launcher import main
if __name__ == '__main__':
    sys.argv[0] = re.sub(r'(-script\.pyw|\.exe)?$', '', sys.argv[0])
    sys.exit(main())
"""
# All that the first release's keepers have in memory of the modules that have changed since.
RELEASED = {
    "system": "LINUX PIPE_SIZE EXITED_WITH KILLED_BY has_children exit_notice widen_pipe reflink spawn describe_exit",
    "daemon_control": "MODULE running start stop",
}


@pytest.fixture
def spacious(new_machine):
    """A repository whose store lies where it does on macOS."""
    shop = new_machine(daemon=False).repository()
    shop.machine.data = shop.out / "Application Support"
    shop.machine.env["COMMISSION_DB"] = str(shop.machine.data / "commission.db")
    shop.configure()
    return shop


def test_new_worktree_lies_in_a_private_folder_without_a_space(spacious):
    path = Path(spacious.up()["path"])
    assert " " not in str(path)
    assert path.parent.parent.stat().st_mode & 0o077 == 0
    assert spacious.json("show", cwd=path)["id"] == "shop-1"
    spacious.json("uninstall")
    assert list(spacious.out.glob("home/.local/share/*")) == []


def test_workspace_beside_such_a_store_goes_on_working(spacious):
    # With a space in HOME too there is no better place, so this one lies where earlier versions put it.
    (spacious.out / "my home").mkdir()
    path = Path(spacious.up(env={"HOME": str(spacious.out / "my home")})["path"])
    assert path.is_relative_to(spacious.machine.data)
    assert spacious.up("shop-1")["path"] == str(path)
    assert spacious.run("workspace", "exec", "shop-1", "--", "pwd").stdout == f"{path}\n"
    spacious.json("uninstall")
    assert not path.exists()


def test_script_of_an_old_pip_stops_importing_re(served):
    script, link = served.out / "commission", served.out / "link"
    # This is how pip starts a script when the interpreter's path has a space.
    script.write_text(
        f"#!/bin/sh\n'''exec' {shlex.quote(sys.executable)} \"$0\" \"$@\"\n' '''\n{OLD_PIPS_SCRIPT}"
    )
    script.chmod(0o755)
    link.symlink_to(script)
    served.sh('COMMISSION_DB="$OUT/other.db" "$OUT/link" --version')
    assert link.is_symlink()
    assert "import re\n" not in script.read_text()
    assert served.sh('"$OUT/link" add "A task"').startswith("shop-1")


@pytest.mark.parametrize("old, new", [("commission.launcher", "other"), ("main())", "re.I and main())")])
def test_script_that_is_not_as_pip_wrote_it_is_left_alone(tmp_path, old, new):
    (script := tmp_path / "commission").write_text(text := OLD_PIPS_SCRIPT.replace(old, new))
    entry_script.trim(str(script))
    assert script.read_text() == text


def test_keeper_of_the_first_release_stops_leftovers_with_what_it_loads_late():
    program = f"""
import os, subprocess
from commission import host
from commission.host import daemon_control, system
for module, names in {RELEASED!r}.items():
    present = getattr(host, module)
    older = type(present)(present.__name__)
    vars(older).update({{name: getattr(present, name) for name in names.split()}})
    setattr(host, module, older)
from commission.workspace import processes
child = subprocess.Popen(["sleep", "60"])
processes.stop(lambda: processes.below(os.getpid(), processes.workspace_in({{}})), processes.GRACE)
print(child.wait())
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "-15\n"
