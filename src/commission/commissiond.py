"""The daemon's entry point. It hands the CLI to the daemon, which is a lower layer and may not import it."""

import sys
from typing import TYPE_CHECKING

from commission import home
from commission.daemon import main

if TYPE_CHECKING:
    from commission.daemon.worker import LoadedCli


def load() -> "LoadedCli":
    from commission.cli import app, warmup
    from commission.daemon.code_version import CodeVersion
    from commission.daemon.worker import LoadedCli
    from commission.workspace import plugins
    from commission.workspace.git import lookups

    lookups.use_libgit2()
    warmup.preload()
    return LoadedCli(app.main, warmup.rehearse, CodeVersion(plugins.installed().modules))


if __name__ == "__main__":
    main.run(home.current(), load, stay="--stay" in sys.argv)
