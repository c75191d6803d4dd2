"""Running the config's hooks."""

from pathlib import Path

from commission.workspace import recipes
from commission.workspace.config import Hook
from commission.workspace.job import Job

_IN_MAIN_CHECKOUT = ("pre_up", "post_down")


def run_all(job: Job, name: str) -> None:
    for hook in job.config.hooks.named(name):
        run(job, name, hook)


def run(job: Job, name: str, hook: Hook) -> None:
    top = job.workspace.repository.root if name in _IN_MAIN_CHECKOUT else job.workspace.path
    script = [str(recipes.named(hook.recipe).path)] if hook.recipe else ["-c", hook.run or ""]
    job.run(name, ["/bin/sh", *script], label=hook.label, cwd=Path(top, hook.cwd), timeout=hook.timeout)
