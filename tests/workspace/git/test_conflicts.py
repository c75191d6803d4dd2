import itertools
import os
import random
import subprocess
from pathlib import Path

import pytest

from support import eventually

SEEDS = range(int(os.environ.get("CONFLICT_SEEDS", "6")))


def lines(name):
    return "".join(f"{name} line {number}\n" for number in range(20))


def found(shop, **options):
    conflicts = shop.json("workspace", "conflicts", **options)
    return {(*each["tasks"], each["base"]): each["files"] for each in conflicts}


def fingerprint(shop, paths):
    """Every file of the repository and its worktrees, git's own too."""
    files = (file for folder in (shop.root, *paths) for file in Path(folder).rglob("*") if file.is_file())
    return {file: file.read_bytes() for file in files}


def test_conflicts_names_pairs_and_the_base_and_changes_nothing(shop):
    shop.configure()
    shop.commit({"a": lines("a"), "b": lines("b")})
    one, two, three, four = paths = [shop.up()["path"] for _ in range(4)]
    shop.commit({"a": lines("a").replace("line 1\n", "one\n")}, cwd=one)
    shop.sh("git mv a renamed; git commit -qm Rename; sed -i 's/line 1$/two/' renamed", cwd=two)
    shop.write({"a": lines("a").replace("line 18", "far away"), "b": "three", "new": "three"}, cwd=three)
    shop.write({"new": "four"}, cwd=four)
    shop.commit({"b": "the base"})
    before = fingerprint(shop, paths)
    expected = {
        ("shop-1", "shop-2", None): ["renamed"],
        ("shop-3", "shop-4", None): ["new"],
        ("shop-3", "main"): ["b"],
    }
    assert found(shop) == found(shop) == expected
    assert fingerprint(shop, paths) == before
    assert [len(each["conflicts"]) for each in shop.json("workspace", "list")] == [1, 1, 2, 1]
    assert "CONFLICTS WITH" in shop.run("workspace", "list").stdout
    assert "- with main: b\n- with shop-4: new" in shop.run("bundle", "shop-3").stdout

    shop.write({"new": "three"}, cwd=four)
    shop.json("cancel", "shop-1", "-m", "Dropped")
    eventually(lambda: found(shop) == {("shop-3", "main"): ["b"]})


def test_conflict_with_the_base_is_not_blamed_on_a_later_workspace(served):
    served.commit({"a": lines("a"), "b": "start"})
    early = served.up()["path"]
    served.commit({"a": lines("a").replace("line 1\n", "early\n"), "b": "early"}, cwd=early)
    served.commit({"b": "the base"})
    served.commit({"a": lines("a").replace("line 18", "late")}, cwd=served.up()["path"])
    assert found(served) == {("shop-1", "main"): ["b"]}


FILES = ["top", "pkg/a", "pkg/b", "lib/c", "lib/deep/d"]


def change(chance, who):
    file, line = chance.choice(FILES), chance.choice([1, 2, 10, 18])
    return chance.choice(
        [
            *[f"sed -i 's/line {line}$/{chance.choice([who, 'same'])}/' {file}"] * 3,
            f"rm {file}",
            f"mv {file} {chance.choice(['moved', f'moved-{who}', 'pkg/moved'])}",
            f"mv {chance.choice(['pkg', 'lib', 'lib/deep'])} {chance.choice(['other', f'dir-{who}'])}",
            f"echo {chance.choice([who, 'same'])} > {chance.choice(['new', 'pkg/new', 'lib/deep/new', f'own-{who}'])}",
            f"mkdir new && echo {who} > new/inner",
            f"chmod +x {file}",
            f"rm {file} && ln -s {who} {file}",
        ]
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts_are_those_of_a_real_merge(served, seed):
    chance = random.Random(seed)
    served.configure()
    served.commit({file: lines(file) for file in FILES} | {".gitignore": ".commission.json\n"})
    places = {each["task"]: each["path"] for each in (served.up() for _ in range(7))} | {"main": served.root}
    for who, path in places.items():
        for _ in range(chance.randint(1, 3)):
            keep = chance.choice(["", "git add -A", "git add -A; git commit -qm Work"])
            served.sh(
                f"({change(chance, who)}) || true; {keep} || true"
                if keep
                else f"({change(chance, who)}) || true",
                cwd=path,
            )
    served.sh("git add -A; git commit -q --allow-empty -m Base")
    verdicts = {frozenset(pair) - {None} for pair in found(served)}

    for path in places.values():
        served.sh("git add -A; git commit -q --allow-empty -m Rest", cwd=path)
    judge = served.clone("judge")
    expected = set()
    for pair in itertools.combinations(places, 2):
        ours, theirs = (served.git("rev-parse", "HEAD", cwd=places[each]) for each in pair)
        judge.sh(f"git reset -q --hard; git clean -qfd; git switch -qf --detach {ours}")
        merge = subprocess.run(
            ["git", "merge", "--no-edit", theirs], cwd=judge.root, env=served.machine.env, capture_output=True
        )
        assert merge.returncode in (0, 1), merge.stderr
        expected |= {frozenset(pair)} if merge.returncode else set()
    assert verdicts == expected


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_remembered_verdicts_are_those_of_a_first_run(served, seed):
    chance = random.Random(seed)
    served.configure()
    served.commit({file: lines(file) for file in FILES} | {".gitignore": ".commission.json\n"})
    places = {each["task"]: each["path"] for each in (served.up() for _ in range(4))} | {"main": served.root}
    for _ in range(6):
        for who, path in places.items():
            edit = f"sed -i '{chance.randint(1, 20)}s/$/ {who}/' {chance.choice(FILES)}"
            script = chance.choice(
                [edit, edit, edit, change(chance, who), "git merge -X ours --no-edit main"]
            )
            served.sh(f"({script}) || true; git add -A; git commit -q --allow-empty -m Work", cwd=path)
        remembered = found(served)
        (memo,) = (served.machine.data / "run").glob("conflicts-*.json")
        kept = memo.read_bytes()
        memo.unlink()
        # Without the daemon libgit2 is not loaded for so few, and git makes every comparison and merge.
        assert remembered == found(served, env={"COMMISSION_NO_DAEMON": "1"})
        memo.write_bytes(kept)


def test_commit_to_other_files_causes_no_new_merge(served):
    served.commit({"pkg/a": lines("a")})
    paths = [served.up()["path"] for _ in range(2)]
    for path in paths:
        served.commit({"pkg/a": path}, cwd=path)
    expected = found(served)
    served.commit({"pkg/b": "new"}, cwd=paths[0])
    trace = served.out / "trace"
    trace.touch()
    assert found(served, env={"GIT_TRACE": str(trace)}) == expected != {}
    assert "merge-tree" not in trace.read_text()
