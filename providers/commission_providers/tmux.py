"""tmux windows for agents."""

import os
import re
import shlex
from collections.abc import Sequence

from commission.workspace.contract import Multiplexer, hookimpl


@hookimpl
def commission_multiplexers() -> list[Multiplexer]:
    return [Multiplexer(name="tmux", window=window)]


def window(name: str, argv: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the command that opens a window running `argv`, and the command that attaches to it.

    Inside tmux the window joins the caller's session. Outside tmux it gets a session of its own.
    """
    name = re.sub(r"[^\w-]", "_", name)
    # Pass the command to /bin/sh as one argument that ends in `#`. tmux would take an argument that ends in a
    # semicolon for the end of its own command.
    command = ["/bin/sh", "-c", f"exec {shlex.join(argv)} #"]
    if os.environ.get("TMUX"):
        return ["tmux", "new-window", "-d", "-n", name, *command], ["tmux", "select-window", "-t", f"={name}"]
    return ["tmux", "new-session", "-d", "-s", name, *command], ["tmux", "attach", "-t", f"={name}"]
