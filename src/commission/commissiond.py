"""The daemon's entry point. It hands the CLI to the daemon, which is a lower layer and may not import it."""

import sys
from typing import TYPE_CHECKING

from commission import home
from commission.daemon import main

if TYPE_CHECKING:
    from commission.daemon.worker import LoadedCli


def load() -> "LoadedCli":
    from commission.cli import app, warmup
    from commission.cli.commands import edits, inbox, reports, status, tasks
    from commission.daemon.code_version import CodeVersion
    from commission.daemon.worker import LoadedCli
    from commission.workspace import plugins
    from commission.workspace.git import lookups

    lookups.use_libgit2()
    warmup.preload()
    task_commands = frozenset(
        info.name or getattr(info.callback, "__name__", "")
        for module in (tasks, status, edits, inbox, reports)
        for info in module.app.registered_commands
    )
    return LoadedCli(app.main, warmup.rehearse, CodeVersion(plugins.installed().modules), task_commands)


if __name__ == "__main__":
    main.run(home.current(), load, stay="--stay" in sys.argv)
