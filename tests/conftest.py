import signal
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import settings

from support import Machine, Server, preloaded_daemon, require
from support.graph import Caller

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("quick")
# A suite that was started in the background ignores Ctrl-C, and so would every command that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--list-skipped", metavar="FILE", help="name the skipped tests, for `pytest @FILE`")
    parser.addoption(
        "--thorough",
        action="store_true",
        help="also run the slow tests, and repeat others without the daemon",
    )


def pytest_configure(config):
    config.addinivalue_line(
        "markers", "thorough: slow, or a slower repeat of another test, so runs only with --thorough"
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("--thorough"):
        pytest.skip("runs with --thorough")


def pytest_terminal_summary(terminalreporter, config):
    if path := config.getoption("--list-skipped"):
        skipped = sorted(report.nodeid for report in terminalreporter.stats.get("skipped", []))
        Path(path).write_text("".join(f"{test}\n" for test in skipped))


@pytest.fixture
def new_machine(tmp_path):
    machines = []

    def make(*, daemon):
        folder = tmp_path.resolve() / f"m{len(machines)}"
        folder.mkdir()
        machines.append(Machine(folder, daemon=daemon))
        return machines[-1]

    yield make
    for machine in machines:
        machine.shut_down()
        log = machine.data / "logs" / "daemon.log"
        assert not log.exists() or "Traceback" not in log.read_text(), log.read_text()


@pytest.fixture(scope="session")
def daemon_parent(tmp_path_factory):
    with closing(preloaded_daemon.Parent(tmp_path_factory.mktemp("daemons"))) as parent:
        yield parent


@pytest.fixture(params=[True, pytest.param(False, marks=pytest.mark.thorough)], ids=["daemon", "direct"])
def shop(request, new_machine):
    """A repository with one commit. The test runs through the daemon, and with --thorough also without it."""
    return request.getfixturevalue("served") if request.param else new_machine(daemon=False).repository()


@pytest.fixture
def served(new_machine, daemon_parent):
    """The same, for what only the daemon does."""
    repository = new_machine(daemon=True).repository()
    daemon_parent.start_daemon(repository.machine)
    return repository


@pytest.fixture
def ctx():
    """An agent on a store in memory, with a clock that the test moves."""
    return Caller.fresh()


@pytest.fixture
def server(served):
    """`commission serve` in that repository. The test fails if it logs a fault."""
    started = Server(served)
    yield started
    started.close()


@pytest.fixture
def small_disk(new_machine, request):
    """A repository whose store and workspaces are on a disk of 8 MB. The parameter says whether a daemon may run."""
    require("mount")
    machine = new_machine(daemon=request.param)
    machine.data.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=8m,mode=700", "tmpfs", machine.data], capture_output=True
    ).returncode:
        pytest.skip("mounting a small disk takes root")
    yield machine.repository()
    machine.shut_down()
    subprocess.run(["umount", "--lazy", machine.data], check=True)
