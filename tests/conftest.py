import signal

import pytest
from hypothesis import settings

from support import Machine, Server
from support.graph import Caller

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=200)
settings.load_profile("quick")
# A suite that was started in the background ignores Ctrl-C, and so would every command that it starts.
signal.signal(signal.SIGINT, signal.default_int_handler)
START_DAEMON = "from commission import home; from commission.host import daemon_control; daemon_control.start(home.current())"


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


def _shop(machine):
    repository = machine.repository()
    if machine.daemon:
        # `daemon start` would load the whole CLI first, for each of hundreds of tests.
        repository.sh(f"python -c '{START_DAEMON}'")
    return repository


@pytest.fixture(params=[True, False], ids=["daemon", "direct"])
def shop(request, new_machine):
    """A repository with one commit. The test runs twice: through the daemon, and without it."""
    return _shop(new_machine(daemon=request.param))


@pytest.fixture
def served(new_machine):
    """The same, for what only the daemon does."""
    return _shop(new_machine(daemon=True))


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
