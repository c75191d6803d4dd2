"""Env files: the main checkout's, with the workspace's own values set."""

from contextlib import suppress
from pathlib import Path

from commission.refusal import Refusal
from commission.text.wording import counted, listed
from commission.workspace import envwriter, excludes
from commission.workspace.config import env_plan, envfiles
from commission.workspace.config.schema import EnvFile
from commission.workspace.contract import Provider, Result, hookimpl
from commission.workspace.job import Job
from commission.workspace.state import files

_MOST_NAMED = 10


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="env-ignore",
            prepare=hide_ahead,
            requires=["worktree"],
            wanted=lambda job: job.config.providers.get("env") is not False and bool(_planned(job)),
            ahead=True,
            # After `setup`, whose hooks may change the rules.
            order=95,
        ),
        Provider(
            name="env",
            prepare=write_files,
            check=check_sources,
            provides=["env-files"],
            requires=["worktree", "ports"],
            wanted=lambda job: bool(_planned(job)),
            order=40,
        ),
    ]


def hide_ahead(job: Job) -> Result:
    """Have git ignore the env files before they are written, so that a warm `up` need not ask it."""
    paths = [file.path for file in _planned(job) if files.stays_inside(job.workspace.path, file.path)]
    # Writing the file is refused for the same reason.
    with suppress(Refusal):
        excludes.hide_once(job, paths)
    return Result(quiet=True)


def check_sources(job: Job) -> None:
    for file in _planned(job):
        source = Path(job.workspace.repository.root, file.path)
        envfiles.variables(envfiles.with_values(envfiles.read(source), file.set, source), source)


def write_files(job: Job) -> Result:
    planned = _planned(job)
    for file in planned:
        values = env_plan.values(planned, file, job.workspace, job.plugin_variables)
        if envwriter.copy(job, file.path, values):
            _note_what_is_not_read(job, file.path)
        else:
            job.reporter.note(f"the main checkout has no {file.path}, so the workspace has none either")
    return Result(
        detail=f"{', '.join(job.workspace.env_files)} ({counted(len(job.workspace.env_keys), 'variable')})"
    )


def _note_what_is_not_read(job: Job, path: str) -> None:
    source = Path(job.workspace.repository.root, path)
    if source.exists() and not source.is_file():
        job.reporter.note(
            f"{path} is a named pipe, so the workspace has a link to it. Its values are not read, and not masked"
        )
    elif lines := envfiles.foreign_lines(envfiles.read(source)):
        named = listed([f"line {number}" for number in lines], _MOST_NAMED)
        job.reporter.note(
            f"{path}: {named}: in another dialect or encoding, so copied and masked but not exported"
        )


def _planned(job: Job) -> list[EnvFile]:
    return env_plan.files(job.config.env, job.workspace)
