"""The daemon's entry point. It is what joins the CLI to the daemon, which lies below it."""

import sys
from typing import TYPE_CHECKING

from commission import home
from commission.daemon import startup

if TYPE_CHECKING:
    from commission.daemon.worker import Program


def load() -> "Program":
    from commission.cli import app, rehearsal
    from commission.daemon.freshness import Freshness
    from commission.daemon.worker import Program
    from commission.workspace import lookups, registry

    lookups.use_libgit2()
    rehearsal.preload()
    return Program(app.main, rehearsal.rehearse, Freshness(registry.installed().modules))


if __name__ == "__main__":
    startup.run(home.current(), load, stay="--stay" in sys.argv)
