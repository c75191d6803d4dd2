"""Running the config's hooks."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

from commission.refusal import command
from commission.workspace import envwriter
from commission.workspace.config import env_plan, envfiles, recipes
from commission.workspace.config.exports import Reader
from commission.workspace.config.schema import Hook, Hooks
from commission.workspace.job import EXPORT_FILE, HookFailed, Job
from commission.workspace.provision import shared_hooks

_IN_MAIN_CHECKOUT = ("pre_up", "post_down")


def listed(hooks: Hooks, name: str) -> list[Hook]:
    """Return the hooks to run for `name`: those in the config, then the recipes that `post_up` implies."""
    return [
        *hooks.named(name),
        *(hook for hook in recipes.implied(hooks, name) if hook not in hooks.named(name)),
    ]


def require_recipes(job: Job, name: str) -> None:
    for hook in job.config.hooks.named(name):
        if hook.recipe:
            recipes.named(hook.recipe)


def run_all(job: Job, name: str) -> None:
    for hook in listed(job.config.hooks, name):
        run(job, name, hook)


def run(job: Job, name: str, hook: Hook, variables: Mapping[str, str] | None = None) -> str:
    """Run one hook, and return the end of its output. What a `post_up` hook exports goes into an env file."""
    top = job.workspace.repository.root if name in _IN_MAIN_CHECKOUT else job.workspace.path
    arguments = [str(recipes.named(hook.recipe).path), name] if hook.recipe else ["-c", hook.run or ""]
    cwd = Path(top, hook.cwd)
    if not cwd.is_dir():
        message = f"`{job.mask(hook.label)}` cannot start: there is no folder {cwd}"
        raise HookFailed(name, message, hint=command("doctor"))
    # The file is in the admin folder, so it is deleted with the worktree if we die before reading it.
    exports = Path(job.workspace.admin, EXPORT_FILE)
    extra = dict(variables or {})
    if name == "post_up":
        exports.touch(0o600)
        extra["COMMISSION_EXPORT"] = str(exports)
    reader = _reader(name, hook)
    may_install_hooks = name in ("setup", "post_up", "verify")
    try:
        with shared_hooks.guarded(job) if may_install_hooks else nullcontext():
            output = job.run(
                name,
                ["/bin/sh", *arguments],
                label=hook.label,
                cwd=cwd,
                timeout=hook.timeout,
                variables=extra,
                reader=reader,
                script=recipes.named(hook.recipe).path.read_text() if hook.recipe else hook.run or "",
            )
        exported = envfiles.read(exports) if name == "post_up" else ""
    finally:
        exports.unlink(missing_ok=True)
    envfiles.require_understood(exported, exports)
    if values := envfiles.variables(exported, exports):
        envwriter.write(job, env_plan.first_file(job.config.env, job.workspace), values)
    return output


def _reader(name: str, hook: Hook) -> Reader:
    if name == "verify":
        return Reader.CHECK
    return Reader.INSTALLER if name == "setup" and hook.recipe else Reader.HOOK
