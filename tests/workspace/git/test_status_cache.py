import os
import random
import sys
from pathlib import Path

import pygit2
import pytest

from commission.home import Home
from commission.workspace.git import lookups, status_cache
from commission.workspace.state import journal
from commission.workspace.state.state_file import State
from support import eventually

SEEDS = range(int(os.environ.get("STATUS_SEEDS", "3")))
FILES = ["top", "*", "pkg/a", "pkg/b.log", "lib/c", "lib/deep/d", "new/e"]
FOLDERS = ["pkg", "lib", "lib/deep", "new"]


class Watched:
    """A workspace that the daemon watches, and whose status is read in this process."""

    def __init__(self, shop):
        self.shop, self.path = shop, shop.up()["path"]
        self.home = Home(str(shop.machine.data / "commission.db"))
        (self.workspace,) = State(self.home, list, lambda _: None).all().values()
        self.journal = journal.Journal.of(journal.folder_of(self.home), self.path)
        eventually(self.journal.position)
        self.status()

    def do(self, script):
        self.shop.sh(f"({script}) || true", cwd=self.path)

    def status(self):
        assert self.journal.catch_up(10)
        head = lookups.head(self.workspace.repository.git_dir, self.workspace.id)
        return status_cache.of(self.home, [self.workspace], [head])[0]


@pytest.fixture
def watched(served, monkeypatch):
    served.configure(pool=0)
    served.commit({name: name for name in FILES[:-1]} | {".gitignore": "*.tmp\n"})
    for name, value in served.machine.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(lookups, "_libgit2", pygit2)
    monkeypatch.setattr(lookups, "_opened", {})
    return Watched(served)


def change(chance):
    file, other = (f"'{name}'" for name in chance.sample(FILES, 2))
    folder, second = chance.sample(FOLDERS, 2)
    git = "git --literal-pathspecs"
    usual = [
        *[f'mkdir -p "$(dirname {file})"; echo {chance.randrange(3)} > {file}'] * 4,
        *["git add -A; git commit -qm Work", "git commit -qam Work"] * 2,
        f"{git} commit -qm Part {file}",
        f"echo saved > saved.tmp; mv saved.tmp {file}",
        f"touch {file} {folder}/junk.tmp",
        f"chmod +x {file}",
        f"rm -r {chance.choice([file, folder])}",
        f"mv {file} {other}",
        f"mv {folder} {second}",
        f"rm {file}; mkdir {file}; touch {file}/inner",
        f"ln -sf top {file}",
        f"{git} add -f {file}",
        f"{git} rm -q --cached {file}",
        f"git reset -q {chance.choice(['--soft', '--mixed', '--hard'])} {chance.choice(['HEAD', 'HEAD~', 'main'])}",
        "git stash -qu",
    ]
    rare = [
        f'mv {folder} moved$$.tmp && ln -s "$PWD/moved$$.tmp" {folder}',
        f"git update-index --{chance.choice(['assume-unchanged', 'skip-worktree'])} {file}; echo hidden > {file}",
        *["git ls-files -z | git update-index -z --no-assume-unchanged --stdin"] * 2,
        *["git ls-files -z | git update-index -z --no-skip-worktree --stdin"] * 2,
        f"{git} add -N {file}",
        f"echo '{chance.choice(['*.log', '!*.tmp', '*'])}' > {folder}/.gitignore",
        f"echo {chance.choice(['new', 'e', 'lib'])} > $(git rev-parse --git-path info/exclude)",
        f"git config core.fileMode {chance.choice(['true', 'false'])}",
        f"git init -q {folder}",
        "rm -rf */.git */*/.git",
    ]
    return chance.choice(usual if chance.random() < 0.85 else rare)


@pytest.mark.parametrize("seed", SEEDS)
def test_updated_status_is_what_git_says_afresh(watched, seed):
    chance = random.Random(seed)
    for _ in range(30):
        script = "; ".join(change(chance) for _ in range(chance.randint(1, 3)))
        watched.do(script)
        assert watched.status().lines == status_cache.fresh(watched.workspace).lines, script


@pytest.mark.parametrize(
    ("first", "then", "lines"),
    [
        (
            "git update-index --assume-unchanged top; echo 1 > top",
            "git update-index --no-assume-unchanged top",
            [" M top"],
        ),
        ("echo 1 > top; git commit -qam Work", "git reset -q HEAD~", [" M top"]),
        ("git init -q lib/deep", "git rm -q --cached lib/deep/d; git commit -qm Work", ["?? lib/deep/"]),
        ("touch a.tmp", "echo > .gitignore", [" M .gitignore", "?? a.tmp"]),
        ("touch a.tmp", "git add -f a.tmp; git commit -qm Work; git reset -q --soft HEAD~", ["A  a.tmp"]),
    ],
)
def test_status_shows_a_file_that_had_no_event_of_its_own(watched, first, then, lines):
    watched.do(first)
    assert watched.status().lines == []
    watched.do(then)
    assert watched.status().lines == lines


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux reports lost events")
def test_status_after_a_commit_takes_no_git_process(watched, monkeypatch):
    trace = Path(watched.shop.out, "trace")
    watched.do("echo 1 > saved; mv saved top; rm pkg/a; git commit -qam Work")
    monkeypatch.setenv("GIT_TRACE", str(trace))
    assert watched.status().lines == []
    assert not trace.exists()
