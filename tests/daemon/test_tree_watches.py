import os
import subprocess

import pytest

from commission.daemon.tree_watches import Inotify
from support import eventually, linux_only

pytestmark = linux_only


@pytest.fixture(scope="module")
def inotify():
    return Inotify()


@pytest.fixture
def paths_after(inotify, tmp_path):
    """Runs a script in a watched tree, and returns the paths that were reported for it."""
    top, seen = tmp_path / "tree", []
    (top / "a/deep").mkdir(parents=True)
    watch = inotify.watch(str(top), seen.append, 10)

    def run(script):
        seen.clear()
        end = f"end-{os.urandom(4).hex()}"
        subprocess.run(["sh", "-ec", f"{script}; mkfifo {end}"], cwd=top, check=True)
        eventually(lambda: end in seen)
        return set(seen) - {end}

    yield run
    watch.stop()


def test_write_in_a_new_folder_is_reported(paths_after):
    assert "b" in paths_after("mkdir -p b/c")
    assert paths_after("echo > b/c/file") == {"b/c/file"}


def test_write_in_a_renamed_folder_is_reported_under_its_new_name(paths_after):
    assert {"a", "b"} <= paths_after("mv a b; mkdir -p a/deep")
    assert paths_after("echo > b/deep/one; echo > a/deep/two") == {"b/deep/one", "a/deep/two"}


def test_folder_is_watched_only_while_it_is_in_the_tree(paths_after):
    assert paths_after("mv a ../out") == {"a"}
    assert paths_after("echo > ../out/deep/file") == set()
    assert paths_after("mv ../out in") == {"in"}
    assert paths_after("echo > in/deep/file") == {"in/deep/file"}


def test_tree_that_outgrows_its_room_is_reported_as_lost(paths_after):
    assert None in paths_after("seq 20 | xargs mkdir")
