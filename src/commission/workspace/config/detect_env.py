"""The env files, the database and the containers that `init` proposes."""

import os
import re
import shutil
from collections import defaultdict
from dataclasses import replace

from commission.workspace.config import env_plan, envfiles
from commission.workspace.config.proposal import Proposal
from commission_hooks.ecosystems import compose, databases
from commission_hooks.ecosystems.checkout import TOP, Checkout, Folder, is_near
from commission_hooks.ecosystems.compose import Container
from commission_hooks.ecosystems.databases import Database

_TEMPLATES = (".env.example", ".env.sample", ".env.template", ".env.dist")


def propose(proposal: Proposal, checkout: Checkout, tracked: set[str]) -> None:
    present = _present(proposal, checkout)
    _env_files(proposal, [path for path in present if path not in tracked])
    containers = compose.containers(checkout)
    shown = [*databases.in_frameworks(checkout)]
    shown += [Database(each.kind, str(each.file)) for each in containers if each.kind != "Redis"]
    copied = _database(proposal, checkout, present, shown, containers)
    _containers(proposal, [each for each in containers if not (copied and each.kind == "PostgreSQL")])


def _present(proposal: Proposal, checkout: Checkout) -> list[str]:
    """Return the env files that are there, those at the top first. Report those that are missing or unreadable."""
    nearest = {"/".join(path.split("/")[:-1][:depth]) for path in checkout.paths for depth in (1, 2)}
    folders = {TOP, *(folder for folder in map(Folder, nearest) if is_near(folder))}
    # A member of a monorepo may lie deeper.
    folders.update(Folder(each.get("cwd", ".")) for each in proposal.services.values())
    present = []
    for folder in sorted(folders, key=lambda folder: folder.parts):
        paths = [str(folder / name) for name in env_plan.USUAL]
        for path in paths:
            # A folder of that name is a virtualenv.
            if os.path.isfile(checkout.root / path):
                present.append(path)
            elif os.path.exists(checkout.root / path) and not os.path.isdir(checkout.root / path):
                proposal.report("env", f"{path} is a named pipe or a device, so it was not read.")
        template = next((name for name in _TEMPLATES if checkout.has(folder, name)), None)
        if template and not any(os.path.lexists(checkout.root / path) for path in paths):
            proposal.report(
                "env", f"There is {folder / template}, but no env file beside it to copy to workspaces."
            )
    return present


def _env_files(proposal: Proposal, untracked: list[str]) -> None:
    env = proposal.config.env
    if env.files is not None:
        written = {file.path for file in env.files}
        # An empty list says that none is wanted.
        proposal.env_files = [path for path in untracked if written and path not in written]
    elif any("/" in path for path in untracked):
        # The first file gets the values that commission sets. Those of `env.set` have to stay at the top.
        at_top = [path for path in untracked if path in (".env", ".env.local")]
        first = at_top[:1] or ([".env"] if env.set else [])
        proposal.env_files = list(dict.fromkeys([*first, *sorted(untracked, key=env_plan.is_for_tests)]))


def _database(
    proposal: Proposal,
    checkout: Checkout,
    env_files: list[str],
    shown: list[Database],
    containers: list[Container],
) -> bool:
    """Propose a database for each workspace, or say why not. Return whether workspaces get one."""
    config = proposal.config
    for hook in config.hooks.post_up:
        if hook.recipe == "postgres" or re.search(r"(?i)db|database|sql", hook.run or ""):
            return True
    if any(re.search("DATABASE|DB_|_DB", name) for name, _ in config.env.settings()):
        return True

    database = _in_env_files(checkout, env_files, shown[0].kind if shown else None) or next(iter(shown), None)
    if database is None:
        proposal.report(
            "database", "No database was found in env files, compose files or a framework's settings."
        )
        return False
    if obstacle := _obstacle(database, containers):
        proposal.report("database", obstacle)
        return False
    proposal.add_hook("post_up", ".", recipe="postgres")
    if not shutil.which("psql"):
        proposal.report("program", "psql is not on PATH, and the recipe postgres needs it.")
    return True


def _in_env_files(checkout: Checkout, env_files: list[str], kind: str | None) -> Database | None:
    """Return the first database that a folder's env files name for development. Later files override earlier ones."""
    found: dict[Folder, Database] = {}
    variables: dict[Folder, dict[str, str]] = defaultdict(dict)
    for path in env_files:
        if env_plan.is_for_tests(path):
            continue
        folder = Folder(path).parent
        variables[folder].update(envfiles.possible_secrets(checkout.root / path))
        database = databases.in_variables(path, variables[folder], kind)
        earlier = found.get(folder)
        # A file that changes nothing about the database is not the one to name.
        if database and not (earlier and replace(earlier, file=path) == database):
            found[folder] = database
    return next(iter(found.values()), None)


def _obstacle(database: Database, containers: list[Container]) -> str | None:
    """Say why the `postgres` recipe does not suit a database. No value from an env file is shown."""
    seen = f"{database.file} shows {database.kind}"
    if database.kind == "SQLite":
        return f"{seen}. A workspace starts without the database's file, unless .worktreeinclude lists it."
    if database.kind != "PostgreSQL":
        return f"{seen}, for which there is no recipe. Workspaces share the database, unless a post_up hook makes one."
    if not database.can_be_copied:
        return f"{seen}, but no env file has a DATABASE_URL for it. With one, each workspace can get its own database."
    if any(database.host == container.name for container in containers):
        return f"{seen} at a host that only containers can reach, so workspaces get no database of their own."
    if not database.is_local:
        return f"{seen} on another machine, which workspaces will share. The recipe postgres would make a copy there."
    return None


def _containers(proposal: Proposal, containers: list[Container]) -> None:
    """Propose a service for each container of which every workspace can have its own."""
    written = [service.run for service in proposal.config.services.values()]
    for container in containers:
        if any(
            "compose" in run and (container.name in run.split() or run.endswith(" up")) for run in written
        ):
            continue
        if container.port_variable and not container.exclusive:
            run = f"{container.port_variable}=$PORT docker compose up {container.name}"
            proposal.add_service([container.name], run, str(container.folder))
        else:
            proposal.report(
                "services",
                f"No service is proposed for {container.name} in {container.file}. "
                "That takes a port on the host that a variable sets, and no container_name.",
            )
