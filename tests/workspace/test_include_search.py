import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from commission.home import Home
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository
from commission_providers import include_search, include_walk

SEEDS = range(int(os.environ.get("INCLUDE_SEEDS", "3")))
FOLDERS = ["a", "b", "a/b", "a/c", "b/c", "a/b/keys", "keys", ":odd [*]"]
NAMES = ["x.local", "y.local", "*.local", "Z.LOCAL", "plain", "keys"]
RULES = ["*.local", "*.local", "!y.local", "keys/", "/a/b", "a/**/x.local", "b/*", "!c/", "/plain", "*"]


class Checkout:
    def __init__(self, shop):
        self.shop, self.root = shop, Path(shop.root)
        self.git = Git(environ=shop.machine.env).at(str(self.root))
        self.home = Home(str(shop.out / "commission.db"))
        self.repository = Repository(f"{self.root}/.git", str(self.root))

    def search(self):
        return include_search.matching(self.home, self.repository, self.git)

    def by_git_alone(self):
        others = ("ls-files", "-z", "--others", "--ignored")
        matching = set(self.git.paths(*others, "--exclude-from=.worktreeinclude"))
        return sorted(
            path
            for path in matching.intersection(self.git.paths(*others, "--exclude-standard"))
            if not any((self.root / each / "pyvenv.cfg").exists() for each in Path(path).parents[:-1])
        )

    def let_the_clock_tick(self):
        """Wait until a search would trust the times of all that has changed so far."""
        mark = self.shop.out / "mark"
        mark.touch()
        while include_walk.stamp(str(mark)) is None:
            time.sleep(0.005)

    def git_commands_of_a_search(self):
        trace = self.shop.out / "trace"
        trace.write_text("")
        include_search.matching(self.home, self.repository, self.git.setting(GIT_TRACE=str(trace)))
        return [line.split(" git ")[1].split()[0] for line in trace.read_text().splitlines()]


@pytest.fixture
def checkout(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.commit({".worktreeinclude": "*.local\n", ".gitignore": "*.local\n"})
    shop.write({f"{folder}/{name}": "" for folder in FOLDERS for name in ("x.local", "plain")})
    return Checkout(shop)


def change(chance, users_rules):
    one, other = (f"'./{name}'" for name in chance.sample(FOLDERS, 2))
    folder = chance.choice([one, one, "."])
    file, renamed = (f"{folder}/'{name}'" for name in chance.sample(NAMES, 2))
    rules = "printf '%s\\n' " + " ".join(f"'{rule}'" for rule in chance.sample(RULES, 3))
    return chance.choice(
        [
            *[f"mkdir -p {folder} && touch {file}"] * 4,
            f"rm -r {file}",
            f"mv {file} {renamed}",
            f"rm -r {one}",
            f"mv {one} {other}",
            "mv a swap; mv b a; mv swap b",
            f'mv {one} moved-$$ && ln -s "$PWD/moved-$$" {one}',
            *[f"git --literal-pathspecs add -f {folder}"] * 2,
            *[f"git --literal-pathspecs rm -rf --cached {folder}"] * 2,
            f"git update-index --add --replace --cacheinfo 160000,{'1' * 40},a",
            f"touch {one}/pyvenv.cfg",
            "find . -name pyvenv.cfg -delete",
            f"{rules} > {folder}/.gitignore",
            f"rm {folder}/.gitignore",
            f"{rules} > .git/info/exclude",
            f"{rules} > {users_rules}; git config core.excludesFile {users_rules}",
            f"git config core.ignoreCase {chance.choice(['true', 'false'])}",
            f"{rules} > .worktreeinclude",
        ]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_cached_search_finds_what_git_finds_afresh(checkout, seed):
    chance = random.Random(seed)
    for _ in range(30):
        script = change(chance, checkout.shop.out / "ignore")
        checkout.shop.sh(f"({script}) || true")
        if chance.random() < 0.8:
            checkout.let_the_clock_tick()
        assert checkout.search() == checkout.by_git_alone(), script


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("true", []),
        ("touch a/saved; mv a/saved a/plain", []),
        ("git add a/plain", ["ls-files"]),
        ("touch a/new", ["check-ignore"]),
    ],
)
def test_search_asks_git_only_about_what_has_changed(checkout, script, commands):
    checkout.let_the_clock_tick()
    checkout.search()
    checkout.shop.sh(script)
    assert checkout.git_commands_of_a_search() == commands


@pytest.mark.parametrize("rules", [".gitignore", "a/.gitignore", ".git/info/exclude", ".git/users-ignore"])
def test_file_is_no_longer_found_once_its_ignore_rule_is_gone(checkout, rules):
    checkout.shop.git("config", "core.excludesFile", f"{checkout.root}/.git/users-ignore")
    checkout.shop.write({".gitignore": ""} | {rules: "*.local\n"})
    checkout.let_the_clock_tick()
    assert "a/b/x.local" in checkout.search()
    checkout.shop.write({rules: "*.other\n"})
    checkout.let_the_clock_tick()
    assert checkout.search() == []


def test_search_in_a_bare_clone_follows_the_index_of_its_main_worktree(checkout):
    shop, top = checkout.shop, checkout.shop.out
    shop.sh(f"git clone -q --bare . {top}/bare; git -C {top}/bare worktree add -q ../main main")
    shop.write({"a.local": ""}, cwd=top / "main")
    checkout.repository = Repository(f"{top}/bare", f"{top}/bare")
    checkout.git = checkout.git.of(checkout.repository)
    checkout.let_the_clock_tick()
    assert checkout.search() == ["a.local"]
    shop.git("add", "-f", "a.local", cwd=top / "main")
    assert checkout.search() == []


def test_search_finds_more_files_than_git_is_given_by_name(checkout):
    checkout.shop.write({f"many/{number % 3}/{number}.local": "" for number in range(150)})
    checkout.shop.git("add", "-f", "many/1")
    assert checkout.search() == checkout.by_git_alone()


def test_searches_at_the_same_time_leave_a_true_cache(checkout):
    def add_and_search(number):
        checkout.shop.write({f"a/{number}.local": ""})
        return f"a/{number}.local" in checkout.search()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add_and_search, range(12)))
    assert checkout.search() == checkout.by_git_alone()


def test_search_starts_over_when_its_cache_is_cut_short(checkout):
    expected = checkout.search()
    (cache,) = Path(checkout.home.run).glob("include-*")
    cache.write_bytes(cache.read_bytes()[:200])
    assert checkout.search() == expected != []
