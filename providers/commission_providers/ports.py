"""One port for each name in the config."""

from commission.workspace.contract import Provider, Result, hookimpl
from commission.workspace.job import Job
from commission.workspace.state import ports


@hookimpl
def commission_providers() -> list[Provider]:
    return [
        Provider(
            name="ports",
            prepare=reserve,
            check=check_pinned,
            provides=["ports"],
            wanted=lambda job: bool(job.config.ports or job.pinned_ports),
            order=30,
        )
    ]


def check_pinned(job: Job) -> None:
    if job.pinned_ports:
        ports.choose(job.workspace, (), job.pinned_ports, job.state.all().values())


def reserve(job: Job) -> Result:
    reserved = job.reserve_ports([*job.config.ports, *job.pinned_ports])
    return Result(detail=", ".join(f"{name} {port}" for name, port in reserved.items()))
