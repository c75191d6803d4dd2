"""Env files: the main checkout's, with the workspace's own values set."""

from pathlib import Path

from commission.text.wording import counted
from commission.workspace import envwriter
from commission.workspace.config import envfiles, environment
from commission.workspace.config.schema import EnvFile
from commission.workspace.contract import Provider, Result, hookimpl
from commission.workspace.job import Job


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="env",
            prepare=write_files,
            check=check_sources,
            provides=["env-files"],
            requires=["worktree", "ports"],
            wanted=lambda job: bool(_planned(job)),
            order=40,
        )
    ]


def check_sources(job: Job) -> None:
    for file in _planned(job):
        envwriter.require_untracked(job, file.path)
        source = Path(job.workspace.repository.root, file.path)
        envfiles.variables(envfiles.with_values(envfiles.read(source), file.set, source), source)


def write_files(job: Job) -> Result:
    for file in _planned(job):
        if not envwriter.write(job, file.path, environment.filled(file, job.workspace, job.plugin_variables)):
            job.reporter.note(f"the main checkout has no {file.path}, so the workspace has none either")
    return Result(
        detail=f"{', '.join(job.workspace.env_files)} ({counted(len(job.workspace.env_keys), 'variable')})"
    )


def _planned(job: Job) -> list[EnvFile]:
    return environment.planned_files(job.config.env, job.workspace)
