"""Writing a workspace's env files, which is the only way that values get into a workspace."""

from collections.abc import Mapping
from pathlib import Path

from commission.refusal import Code, Refusal, command
from commission.workspace import excludes
from commission.workspace.config import env_plan, envfiles
from commission.workspace.job import Job
from commission.workspace.state import files


def write(job: Job, path: str, values: Mapping[str, str]) -> bool:
    """Set these values in the workspace's env file at `path`, and for all its commands. False if there is no file.

    The file starts as a copy of the main checkout's. It is private, ignored by git, and masked. If git tracks it,
    the values go into the `.local` file beside it.
    """
    path = env_plan.writable(job.workspace, path)
    if not copy(job, path, values):
        return False
    for other in job.workspace.env_files:
        if meant := env_plan.also_meant_for(job.workspace, other, path, values):
            present = envfiles.names(job.workspace.folder / other)
            if shared := {name: value for name, value in meant.items() if name in present}:
                copy(job, other, shared)
    job.update(generated=job.workspace.generated | dict.fromkeys(values, path))
    return True


def copy(job: Job, path: str, values: Mapping[str, str]) -> bool:
    """Give the workspace an untracked env file of the main checkout, with these values. False if there is none."""
    workspace = job.workspace
    target, source = workspace.folder / path, Path(workspace.repository.root, path)
    if not files.stays_inside(workspace.path, path):
        raise Refusal(Code.BAD_ENV_FILE, f"{path} leads out of the workspace", hint=command("init"))
    if path in workspace.env_files or not source.exists():
        source = target
    if not values and (not source.exists() or source.is_dir()):
        return False
    content = envfiles.content_with(source, values)
    names = (entry.name for entry in envfiles.entries(envfiles.read(source)) if entry.is_understood)
    target.parent.mkdir(parents=True, exist_ok=True)
    excludes.hide_once(job, [path])
    job.update(
        env_files=tuple(dict.fromkeys([*workspace.env_files, path])),
        env_keys=tuple(sorted({*workspace.env_keys, *names, *values} - {""})),
    )
    if source.is_file() or values:
        files.publish(target, content)
    elif source != target:
        # A password manager serves a named pipe to whoever opens it, so the application has to open the same one.
        target.unlink(missing_ok=True)
        target.symlink_to(source)
    return True
