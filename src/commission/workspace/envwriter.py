"""Writing a workspace's env files, which is the only way that values get into a workspace."""

from collections.abc import Mapping
from pathlib import Path

from commission.refusal import Code, Refusal, command
from commission.workspace import excludes
from commission.workspace.config import envfiles, environment
from commission.workspace.job import Job
from commission.workspace.state import files


def write(job: Job, path: str, values: Mapping[str, str]) -> bool:
    """Write the workspace's env file at `path` with these values set. False if there is nothing to write.

    The file starts as a copy of the main checkout's. It is private, ignored by git, masked, and loaded for
    hooks and `exec`.
    """
    workspace = job.workspace
    require_untracked(job, path)
    target, source = workspace.folder / path, Path(workspace.repository.root, path)
    if not files.stays_inside(workspace.path, path):
        raise Refusal(Code.BAD_ENV_FILE, f"{path} leads out of the workspace", hint=command("init"))
    if path in workspace.env_files or not source.exists():
        source = target
    if not values and not source.exists():
        return False
    text = envfiles.with_values(envfiles.read(source), values, source)
    names = envfiles.variables(text, source)
    target.parent.mkdir(parents=True, exist_ok=True)
    excludes.hide(job, [path])
    job.update(
        env_files=tuple(dict.fromkeys([*workspace.env_files, path])),
        env_keys=tuple(sorted({*workspace.env_keys, *names})),
    )
    files.publish(target, text.encode() if values else source.read_bytes())
    return True


def require_untracked(job: Job, path: str) -> None:
    if environment.tracked(job.workspace, path):
        raise Refusal(
            Code.BAD_ENV_FILE,
            f"{path} is tracked by git, and values never go into a tracked file. "
            f"Name an untracked one, such as {path}.local, under workspace.env.files in the config",
            hint=command("init"),
        )
