"""An agent in a multiplexer's window, for a person to attach to."""

import os
import shlex
import shutil
import time
from dataclasses import dataclass, replace

from commission.host.stopwatch import Stopwatch
from commission.orchestrator.agents import run
from commission.orchestrator.agents.prompts import Program
from commission.orchestrator.context import lookup, self_call
from commission.orchestrator.context.session import Session
from commission.orchestrator.inspect import workspace_views
from commission.orchestrator.lifecycle import up
from commission.orchestrator.lifecycle.request import Request
from commission.refusal import Code, Refusal, task_command
from commission.workspace import plugins, runner
from commission.workspace.job import Job

_START_TIMEOUT = 20.0


@dataclass(frozen=True)
class Window(workspace_views.View):
    # The shell command that attaches to the window.
    attach: str


def open_window(session: Session, request: Request, program: Program, name: str) -> Window:
    """Bring the workspace up, and have the window run `workspace run` there under the same claim."""
    program.require()
    multiplexer = next((each for each in plugins.installed().multiplexers if each.name == name), None)
    if multiplexer is None or not shutil.which(name):
        raise runner.cannot_start(name, "there is no such program")
    with up.opened(session, replace(request, for_agent=program.name)) as handle:
        job = handle.job
        run.require_no_agent(job.workspace)
        job.update(ending="")
        opener, attach = multiplexer.window(job.workspace.task, _window_command(session, job, program))
        output: list[bytes] = []
        if runner.run(opener, cwd="/", environ=os.environ, out=output.append).code != 0:
            raise runner.cannot_start(name, b"".join(output).decode(errors="replace").strip())
    stopwatch = Stopwatch()
    while True:
        workspace = lookup.find(session, job.workspace.task)
        if workspace.ending or (workspace.agent and workspace.agent.process):
            return Window(**vars(workspace_views.view(session, workspace)), attach=shlex.join(attach))
        if stopwatch.read() > _START_TIMEOUT:
            message = f"the agent did not start in its window. {workspace.task} is up, so try it without one"
            raise Refusal(
                Code.CANNOT_START,
                message,
                hint=task_command("workspace run", workspace.task, *_words(program)),
            )
        time.sleep(0.02)


def _window_command(session: Session, job: Job, program: Program) -> list[str]:
    # A window gets its server's environment, which may be older than ours. Secrets do not belong in arguments.
    passed = {
        "PATH": os.environ.get("PATH", os.defpath),
        "COMMISSION_DB": session.home.db,
        "COMMISSION_CLAIM": job.workspace.claim,
    }
    words = self_call.argv("workspace", "run", job.workspace.task, *_words(program))
    return ["env", *(f"{name}={value}" for name, value in passed.items()), *words]


def _words(program: Program) -> list[str]:
    return ["--agent", program.agent] if program.agent else ["--", *program.argv]
