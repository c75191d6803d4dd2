import base64
import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from hypothesis import given, strategies as st

from commission.refusal import Refusal
from commission.workspace.config import envfiles
from support import eventually, pid_in, tree

SECRETS = {
    "file": "planted-in-the-env-file",
    "included": "planted-in-an-included-file",
    "shell": "planted-in-the-shell",
}


def test_planted_secrets_appear_nowhere(shop):
    shop.commit({".gitignore": ".env*\n", ".worktreeinclude": ".env.test\n"})
    shop.write({".env": f"ANY={SECRETS['file']}\n", "api/.env.test": f"OTHER={SECRETS['included']}\n"})
    leak = 'cat api/.env.test "$COMMISSION_ROOT/.env"; echo "$DEPLOY_TOKEN" >&2; printf %s "$ANY" | base64'
    shop.configure(hooks={name: [leak] for name in ("setup", "post_up", "pre_down")}, pool=1)
    shop.machine.env["DEPLOY_TOKEN"] = SECRETS["shell"]
    shop.run("workspace", "warm")
    assert "***" in shop.run("workspace", "up", "--new", "A task").stderr
    shop.run("workspace", "exec", "shop-1", "--", "sh", "-c", leak)
    shop.run("workspace", "run", "shop-1", "--", "sh", "-c", leak)
    if shop.machine.daemon:
        shop.detach(leak + '; echo $$ > "$OUT/pid"; exec sleep 600', "shop-1")
        pid_in(shop.out / "pid")
    seen = []
    for process in shop.machine.processes():
        with suppress(psutil.Error):
            seen.append(" ".join(process.cmdline()).encode())
    for words in (["env", "shop-1"], ["list"], ["logs", "shop-1"]):
        shop.run("workspace", *words)
        shop.json("workspace", *words)
    seen.append((shop.machine.data / "workspaces.json").read_bytes())
    shop.write({"untracked.txt": SECRETS["file"]}, cwd=shop.up("shop-1")["path"])
    shop.run("workspace", "down", "shop-1", "--force")

    seen += [text.encode() for text in shop.machine.output]
    seen.append(subprocess.check_output(["git", "cat-file", "--batch-all-objects", "--batch"], cwd=shop.root))
    walked = (*os.walk(shop.machine.data), *os.walk(shop.root / ".git"))
    for path in (Path(folder, name) for folder, _, names in walked for name in names):
        # Workspaces, and what is kept of them, are where the values belong.
        if not {"kept", "shop"} & set(path.parts[len(shop.machine.data.parts) :]):
            with suppress(OSError):
                seen.append(path.read_bytes() if path.is_file() else b"")
    for secret in SECRETS.values():
        for form in (secret.encode(), base64.b64encode(secret.encode())[:20]):
            assert not any(form in content for content in seen)


def test_values_are_set_in_untracked_files_that_git_add_leaves_out(shop):
    shop.commit({".gitignore": "", "apps/web/index.js": ""})
    shop.write({".env": "# Local\nexport DATABASE_URL=main\nKEEP=1", "notes.txt": ""})
    shop.write({".config/git/ignore": "*.swp\n"}, cwd=shop.machine.env["HOME"])
    files = [".env", {"path": "apps/web/.env.local", "set": {"PORT": "{ports.web}"}}]
    shop.configure(env={"files": files, "set": {"DATABASE_URL": "postgresql:///shop_{slug}"}})
    before = tree(shop.root), shop.git("status", "--porcelain")
    workspace = shop.up()
    path = Path(workspace["path"])
    variables = shop.json("workspace", "env", "shop-1")
    url = f"postgresql:///shop_{variables['COMMISSION_SLUG']}"
    assert (path / ".env").read_text() == f"# Local\nexport DATABASE_URL={url}\nKEEP=1\n"
    assert (path / "apps/web/.env.local").read_text() == f"PORT={workspace['ports']['web']}\n"
    assert (variables["DATABASE_URL"], variables["COMMISSION_WORKSPACE"]) == (None, str(path))
    assert shop.sh('eval "$(commission ws env shop-1)"; echo "$COMMISSION_TASK$KEEP"') == "shop-1"
    assert shop.sh("touch a.swp; git add -A; git status --porcelain", cwd=path) == ""
    assert (tree(shop.root), shop.git("status", "--porcelain")) == before


def test_values_never_go_into_a_tracked_file_or_out_of_the_workspace(shop):
    shop.commit({".env": "SHARED=1\n"})
    assert shop.up()["env_files"] == []
    shop.configure(env={"set": {"PORT": "{ports.web}"}})
    workspace = shop.up()
    assert Path(workspace["path"], ".env.local").read_text() == f"PORT={workspace['ports']['web']}\n"
    assert shop.git("status", "--porcelain", cwd=workspace["path"]) == ""
    shop.sh('mkdir "$OUT/outside"; ln -s "$OUT/outside" link; git add link; git commit -qm Link')
    shop.configure(env={"files": ["link/.env"], "set": {"PORT": "1"}})
    shop.refused("bad_env_file", "workspace", "up", "--new", "A task")
    assert list((shop.out / "outside").iterdir()) == []


def test_exec_gets_the_env_files_and_an_agent_does_not(shop):
    shop.write({".env": "API_KEY=one-two-three\n"})
    claim = shop.up()["claim"]
    show = ("--", "sh", "-c", 'echo "${#API_KEY} $COMMISSION_TASK $PWD"; exit 7')
    path = shop.up("shop-1")["path"]
    assert shop.run("workspace", "exec", "shop-1", *show, code=7).stdout == f"13 shop-1 {path}\n"
    assert shop.json("workspace", "exec", *show, code=7, cwd=path) == {"exit_code": 7}
    assert shop.json("show", "shop-1")["claim"] == claim
    assert shop.run("workspace", "run", "shop-1", *show, code=7).stdout == f"0 shop-1 {path}\n"


def test_exec_passes_input_on_and_ends_when_its_reader_does(shop):
    shop.up()
    assert shop.sh("echo abc | commission ws exec shop-1 -- tr a-c A-C") == "ABC"
    assert shop.sh("commission ws exec shop-1 -- yes | head -1") == "y"
    shop.refused("cannot_start", "workspace", "exec", "shop-1", "--", "no-such-program")
    eventually(lambda: not shop.machine.running("yes"))


def test_included_files_must_match_and_be_ignored(shop):
    shop.commit(
        {
            ".gitignore": "*.local\ncerts/\n*.log\nnode_modules/\n",
            ".worktreeinclude": "*.local\ncerts/\nnotes.txt\n",
        }
    )
    shop.write(
        {"a.local": "a", "deep/b.local": "b", "certs/dev/key.pem": "k", "notes.txt": "", "other.log": ""}
    )
    shop.write({"node_modules/package/sample.local": "", "web/node_modules/x/y.js": "", "web/c.local": ""})
    path = shop.up()["path"]
    copied = tree(path).keys() - set(shop.git("ls-files").split())
    assert copied == {"a.local", "deep/b.local", "web/c.local", "certs/dev/key.pem"}
    assert shop.git("status", "--porcelain", cwd=path) == ""


CLEAN = "A=one\nB=\"two\nlines\"\nC='${A} #3'\nD=${A}${HOME}\n"
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "no last newline": CLEAN.rstrip(),
    "export, spaces and comments": "\n# note\nexport A = one # why\n\n" + CLEAN.removeprefix("A=one\n"),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_env_file_reads_the_same_however_it_was_saved(tmp_path, text):
    path = tmp_path / ".env"
    path.write_bytes(text.encode())
    changed = envfiles.with_values(envfiles.read(path), {"E": "5"}, path)
    expected = {"A": "one", "B": "two\nlines", "C": "${A} #3", "D": "one${HOME}", "E": "5"}
    assert envfiles.variables(changed, path) == expected


@pytest.mark.parametrize("line", ["KEY hunter2", 'KEY="hunter2', "hunter2", "hunter2+/x="])
def test_bad_line_is_named_by_number_and_never_by_value(line):
    with pytest.raises(Refusal, match=r"\.env: line 3 ") as refusal:
        envfiles.require_understood(f"A=1\n\n{line}\nB=2\n", Path(".env"))
    assert "hunter2" not in str(refusal.value.as_json())


def test_references_that_multiply_are_refused():
    text = "V0=xxxxxxxx\n" + "".join(f"V{n + 1}=${{V{n}}}${{V{n}}}\n" for n in range(60))
    with pytest.raises(Refusal, match="grow past"):
        envfiles.variables(text, Path(".env"))


@given(st.text("a $`'\"\\\n#{}()=;é", max_size=8))
def test_written_value_is_the_same_text_to_dotenv_and_to_a_shell(value):
    try:
        text = envfiles.with_values("a=1\n", {"V": value}, Path(".env"))
    except Refusal:
        assert set(value) & set("'\\") and set(value) & set("$`")
        return
    assert envfiles.variables(text, Path(".env"))["V"] == value
    assert subprocess.check_output(["sh", "-c", text + 'printf %s "$V"'], encoding="utf-8") == value


def test_values_reach_commands_intact_in_an_ascii_locale(shop):
    shop.write({".env": "NAME=café\n"})
    ascii_only = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert shop.up("--new", "Déjà", env=ascii_only)["title"] == "Déjà"
    assert shop.run("ws", "exec", "shop-1", "--", "sh", "-c", "echo $NAME", env=ascii_only).stdout == "café\n"


def test_anchored_include_patterns_match_only_where_they_are_anchored(served):
    served.commit(
        {".gitignore": "*.local\n", ".worktreeinclude": "\ufeff# Ours\r\n/a.local\r\napps/*/b.local\r\n"}
    )
    served.write(dict.fromkeys(["a.local", "deep/a.local", "apps/web/b.local", "apps/web/c.local"], ""))
    assert {name for name in tree(served.up()["path"]) if name.endswith(".local")} == {
        "a.local",
        "apps/web/b.local",
    }
