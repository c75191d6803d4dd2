"""Services: long-running commands of a workspace, each under a keeper that restarts it."""

import json
import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from commission.host import process_table
from commission.host.stopwatch import Stopwatch
from commission.refusal import Code, Refusal, command, task_command
from commission.text import durations
from commission.workspace import orphans, processes
from commission.workspace.config.exports import Reader
from commission.workspace.config.schema import Service
from commission.workspace.job import Job, log_path
from commission.workspace.keeper import exit_record
from commission.workspace.output import logfile
from commission.workspace.provision import launch
from commission.workspace.state import ports
from commission.workspace.state.records import Process, ServiceRun, Workspace

# A service that has ended this often without its port answering is not merely unlucky.
_TRIES = 3
# Seconds to wait for a service's port before checking whether it listens on another one.
_WRONG_PORT_CHECK_AFTER = 1.5


@dataclass(frozen=True)
class ServiceView:
    name: str
    running: bool
    # The first process below the keeper; None between restarts.
    pid: int | None
    url: str | None
    # Percent of one core since each process started, as `ps` has it, and resident bytes.
    cpu: float
    memory: int


def declared(job: Job, name: str) -> Service:
    if name not in job.config.services:
        known = ", ".join(job.config.services) or "none"
        message = f"the config has no service {name!r}; it has {known}"
        example = json.dumps({"services": {name: {"run": "COMMAND --port $PORT", "port": "web"}}})
        raise Refusal(
            Code.NOT_FOUND,
            message,
            missing=[f'"workspace": {example}'],
            hint=command("workspace service", "--help"),
        )
    return job.config.services[name]


def autostart(job: Job) -> None:
    for name, service in job.config.services.items():
        if service.autostart:
            start(job, name)


def start(job: Job, name: str) -> bool:
    """Start a service, and wait until its port answers. Return False if it was already running."""
    service = declared(job, name)
    present = job.workspace.services.get(name)
    if present and present.running:
        return False
    stop(job, name)
    port = job.reserve_ports([service.port])[service.port] if service.port else None
    if port and not ports.is_free(port):
        message = f"port {port} for the service {name} is taken by another program"
        raise Refusal(Code.PORT_TAKEN, message, hint=command("workspace list"))
    run = ServiceRun(os.urandom(4).hex(), port)
    _record(job, name, run)

    def started(_process: Process | None, keeper: Process | None) -> None:
        _record(job, name, replace(run, keeper=keeper))

    with job.reporter.step("services", f"{name} at {_url(port)}" if port else name):
        try:
            cwd = str(job.workspace.folder / service.cwd)
            environ = job.variables(reader=Reader.SERVICE, run=run.id, cwd=cwd, script=service.run)
            # The copied env file's PORT is the main checkout's, and many servers read it.
            environ |= {"PORT": str(port)} if port else {}
            launch.detached(
                job,
                ["/bin/sh", "-c", service.run],
                environ,
                run.id,
                started,
                cwd=cwd,
                service=name,
                port=port,
            )
            if port:
                _await_port(job, name, run, service.timeout)
        except BaseException:
            stop(job, name)
            raise
    # Record the service's processes, so that they can be found even if the keeper is killed and they have
    # detached or cleared their environment.
    run = job.workspace.services[name]
    pids = processes.of_service(job.workspace, run)
    if port and run.keeper:
        pids += orphans.listening_on(port, run.keeper)
    members = filter(None, map(Process.of, dict.fromkeys(pids)))
    _record(job, name, replace(run, members=tuple(each for each in members if each != run.keeper)))
    return True


def stop(job: Job, name: str) -> bool:
    """Stop a service and its keeper. Return False if none of its processes was running."""
    run = job.workspace.services.get(name)
    if run is None:
        return False
    stopped = processes.stop(lambda: processes.of_service(job.workspace, run))
    Path(exit_record(job.home, run.id)).unlink(missing_ok=True)
    job.update(services={key: each for key, each in job.workspace.services.items() if key != name})
    return stopped > 0


def describe(workspace: Workspace, tree: processes.Tree) -> list[ServiceView]:
    views = []
    for name, run in workspace.services.items():
        pids = _pids_of(workspace, run, tree)
        usage = [process_table.usage(pid) for pid in pids]
        cpu, memory = sum((cpu for cpu, _ in usage), 0.0), sum(memory for _, memory in usage)
        views.append(
            ServiceView(name, run.running, next(iter(pids), None), _url(run.port), round(cpu, 1), memory)
        )
    return views


def _pids_of(workspace: Workspace, run: ServiceRun, tree: processes.Tree) -> list[int]:
    keeper = run.keeper and run.keeper.local_pid
    if not keeper:
        return []
    # On macOS, a server that has put itself in the background is no longer below its keeper.
    return tree.family([keeper])[1:] or [pid for pid in processes.of_service(workspace, run) if pid != keeper]


def _record(job: Job, name: str, run: ServiceRun) -> None:
    job.update(services=job.workspace.services | {name: run})


def _url(port: int | None) -> str | None:
    return f"http://localhost:{port}" if port else None


def _await_port(job: Job, name: str, run: ServiceRun, timeout: float) -> None:
    stopwatch, wrong_port = Stopwatch(), ""
    record = Path(exit_record(job.home, run.id))
    while not _answers(run.port or 0):
        endings = record.read_text().splitlines() if record.exists() else []
        waited = stopwatch.read()
        # Another open port is only worth a note: a debugger's port may open long before the server's own.
        if (
            waited > _WRONG_PORT_CHECK_AFTER
            and not wrong_port
            and (wrong_port := _listening_elsewhere(job, name))
        ):
            job.reporter.note(f"{name} {wrong_port}")
        if len(endings) >= _TRIES or waited > timeout or not job.workspace.services[name].running:
            how, task = endings[-1] if endings else "kept running", job.logged_task
            summary = (
                f"the service {name} {how}, and port {run.port} did not answer in {durations.spell(waited)}"
            )
            output = job.quote(logfile.tail(log_path(job.home, task, name)))
            hint = task_command("workspace logs", task, "--service", name)
            raise Refusal(
                Code.SERVICE_FAILED, summary + (wrong_port and f". It {wrong_port}") + output, hint=hint
            )
        job.beat()
        time.sleep(min(0.1, 0.005 + waited / 20))


def _listening_elsewhere(job: Job, name: str) -> str:
    run = job.workspace.services[name]
    open_ports = {
        port for pid in processes.of_service(job.workspace, run) for port in process_table.ports(pid)
    }
    if not open_ports or run.port in open_ports:
        return ""
    return f"listens on port {min(open_ports)}. Have its command pass on $PORT, as in `--port $PORT`"


def _answers(port: int) -> bool:
    for family, address in ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1")):
        with suppress(OSError), socket.socket(family) as probe:
            probe.settimeout(1.0)
            probe.connect((address, port))
            return True
    return False
