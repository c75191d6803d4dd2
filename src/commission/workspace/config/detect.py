"""What `init` proposes for a repository: everything that its files call for and its config lacks."""

import re
import shutil
from contextlib import suppress
from pathlib import Path

from commission.refusal import Refusal
from commission.text.wording import listed
from commission.workspace.config import detect_env, recipes
from commission.workspace.config.proposal import Proposal
from commission.workspace.config.schema import Hook, Service, WorkspaceConfig
from commission.workspace.git import bases, lookups
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository
from commission_hooks.ecosystems import forges, go, node, others, php, python, ruby, rust
from commission_hooks.ecosystems.checkout import TOP, Checkout, Folder, is_near, is_sample
from commission_hooks.ecosystems.project import Project

# In the order in which they are installed. A build of JavaScript may need PHP's packages, and one of Python its output.
_ECOSYSTEMS = {"php": php, "ruby": ruby, "node": node, "python": python, "go": go, "rust": rust}
_LOCKS = (
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "bun.lock",
    "uv.lock",
    "poetry.lock",
    "Cargo.lock",
)
_MANIFESTS = (
    "package.json",
    "pyproject.toml",
    "requirements.txt",
    "go.mod",
    "Cargo.toml",
    "Gemfile",
    "composer.json",
)
# A command of the user's that has only words of the second kind does not stand in for the tests.
_RUNS_TESTS = re.compile(r"test|spec|\b(jest|mocha|pest|phpunit|tox|nox|ci)\b")
_ONLY_CHECKS = re.compile(
    r"lint|\b(fmt|format|prettier|ruff|mypy|tsc|typecheck|clippy|vet|rubocop|phpstan|build)\b"
)


def propose(repository: Repository, config: WorkspaceConfig) -> Proposal:
    git = Git().of(repository)
    tracked = git.paths("ls-files", "-z")
    untracked = git.paths("ls-files", "-z", "--others", "--exclude-standard", "--directory")
    # JSON cannot hold a name that is not UTF-8.
    paths = [path for path in (*tracked, *untracked) if path.isprintable()]
    checkout = Checkout(Path(repository.root), paths)
    projects = [project for ecosystem in _ECOSYSTEMS.values() for project in ecosystem.projects(checkout)]

    proposal = Proposal(config)
    _setup(proposal, checkout, projects, set(untracked))
    _verify(proposal, checkout, projects)
    _submit(proposal, repository)
    _servers(proposal, projects)
    detect_env.propose(proposal, checkout, set(tracked))
    if not proposal.services and not config.services:
        proposal.report("services", "No dev server was found whose port can be chosen.")
    return proposal


def _setup(proposal: Proposal, checkout: Checkout, projects: list[Project], untracked: set[str]) -> None:
    for project in projects:
        if any(_installs(hook, project) for hook in proposal.config.hooks.setup):
            continue
        proposal.add_hook("setup", str(project.folder), recipe=project.recipe)
        _report_program(proposal, project.program, project.recipe)
        for path in sorted(untracked.intersection(str(project.folder / name) for name in project.files)):
            proposal.report("setup", f"{path} is not committed, so workspaces will not have it.")
    if not proposal.has_hook("setup"):
        proposal.report("setup", "No project of Node.js, Python, Go, Rust, Ruby or PHP was found to install.")
    if not any(hook.run for hook in proposal.config.hooks.setup):
        for tool, file in others.without_recipe(checkout).items():
            proposal.report("setup", f"There is no recipe for {tool}, which {file} belongs to.")
    known = {project.folder for project in projects} | {
        Folder(hook.cwd) for hook in proposal.config.hooks.setup
    }
    passed_over = [
        str(folder)
        for folder in checkout.folders_with(*_LOCKS)
        if folder not in known and is_near(folder) and checkout.is_side_project(folder)
    ]
    if passed_over:
        proposal.report("setup", f"The side projects in {listed(passed_over, 5)} are not installed.")
    tops = {(project.folder, name) for project in projects for name in project.files}
    too_deep = [
        str(folder)
        for name in _MANIFESTS
        for folder in checkout.folders_with(name)
        if not (is_near(folder) or is_sample(folder) or folder in known or checkout.is_side_project(folder))
        # It may be a member of a monorepo of its own kind.
        and not any((parent, name) in tops for parent in folder.parents)
    ]
    if too_deep:
        proposal.report(
            "setup", f"The projects in {listed(too_deep, 5)} lie too deep to be set up by themselves."
        )


def _installs(hook: Hook, project: Project) -> bool:
    """Whether a hook in the config installs the project, with any tool of its ecosystem."""
    if hook.recipe is None:
        return _works_in(hook, project.folder) and _ecosystem(project) in _ecosystems_named(hook)
    alternatives = [each.name for each in recipes.every() if each.ecosystem == _ecosystem(project)]
    return hook.cwd == str(project.folder) and hook.recipe in alternatives


def _verify(proposal: Proposal, checkout: Checkout, projects: list[Project]) -> None:
    written = proposal.config.hooks.verify
    hooks = [
        hook for hook in written if _RUNS_TESTS.search(hook.label) or not _ONLY_CHECKS.search(hook.label)
    ]
    for project in projects:
        for check in project.checks:
            if any(hook.run == check.run and hook.cwd == str(check.folder) for hook in written):
                continue
            covering = [hook for hook in hooks if _stands_for(hook, check.run, check.folder, project)]
            if not covering:
                proposal.add_hook("verify", str(check.folder), run=check.run)
            elif check.prepares and _lacks(proposal.config, covering, check.prepares):
                proposal.insert_hook("verify", written.index(covering[0]), str(check.folder), run=check.run)
        for remark in () if hooks else project.remarks:
            proposal.report("verify", remark)
    for check in () if proposal.has_hook("verify") else others.checks(checkout):
        proposal.add_hook("verify", str(check.folder), run=check.run)
    if not proposal.has_hook("verify"):
        proposal.report("verify", "No test command was found, so `land` and `submit` will run no tests.")


def _lacks(config: WorkspaceConfig, tests: list[Hook], step: str) -> bool:
    """Whether no hook takes the step that these tests need. A script of the user's own may take it unseen."""
    labels = (hook.label for hook in (*config.hooks.setup, *config.hooks.verify))
    return all(map(_ecosystems_named, tests)) and not any(re.search(rf"\b{step}\b", each) for each in labels)


def _stands_for(written: Hook | Service, run: str, folder: Folder, project: Project) -> bool:
    """Whether a command in the config does what the proposed one would, perhaps in another way."""
    named = _ecosystems_named(written)
    if _ecosystem(project) in named:
        return _works_in(written, folder) or (
            isinstance(written, Hook) and _works_in(written, project.folder)
        )
    # A script or a Makefile of the user's own may run anything at or below its folder.
    return written.run == run or (not named and Folder(written.cwd) in (folder, *folder.parents))


def _works_in(written: Hook | Service, folder: Folder) -> bool:
    """Whether a command runs in the folder, or goes there by itself, as `cd api && npm ci` does."""
    start = Folder(written.cwd)
    moved = re.search(
        r"(?:\bcd|--prefix|--dir|--directory|--cwd|--project|-C)[ =]+([\w./-]+)", written.run or ""
    )
    if start == folder:
        return not moved
    return any(start / word == folder for word in re.findall(r"[\w./-]+", written.run or ""))


def _ecosystem(project: Project) -> str | None:
    return recipes.named(project.recipe).ecosystem


def _ecosystems_named(written: Hook | Service) -> set[str]:
    words = set(re.findall(r"[\w-]+", written.run or ""))
    return {name for name, ecosystem in _ECOSYSTEMS.items() if words.intersection(ecosystem.PROGRAMS.split())}


def _submit(proposal: Proposal, repository: Repository) -> None:
    if proposal.has_hook("submit"):
        return
    remotes = lookups.remotes(repository.git_dir)
    if not remotes:
        proposal.report("submit", "The repository has no remote to submit to.")
        return
    remote = bases.main_remote(repository.git_dir)
    # A repository with no commit has no base yet.
    with suppress(Refusal):
        followed, _ = bases.on_remote(repository, "", proposal.config.base)
        remote = followed if followed in remotes else remote
    recipe = forges.recipe_for(Git().of(repository).maybe("remote", "get-url", "--", remote) or "")
    proposal.add_hook("submit", ".", recipe=recipe)
    if recipe in forges.PROGRAMS:
        _report_program(proposal, forges.PROGRAMS[recipe], recipe)


def _servers(proposal: Proposal, projects: list[Project]) -> None:
    found = [(server, project) for project in projects for server in project.servers]
    # A service that has no port is a worker or a watcher.
    written = [service for service in proposal.config.services.values() if service.port]
    for server, project in sorted(found, key=lambda pair: not pair[0].pages):
        if not any(_stands_for(service, server.run, server.folder, project) for service in written):
            name = server.folder.name if server.folder != TOP else "app"
            proposal.add_service(["web", name], server.run, str(server.folder))


def _report_program(proposal: Proposal, program: str, recipe: str) -> None:
    if not shutil.which(program):
        proposal.report("program", f"{program} is not on PATH, and the recipe {recipe} needs it.")
