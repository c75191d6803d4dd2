"""Go modules and workspaces."""

import posixpath
import re

from commission_hooks.ecosystems.checkout import Checkout, Folder, is_sample
from commission_hooks.ecosystems.project import Check, Project, Server

PROGRAMS = "go gotestsum"


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    taken: set[Folder] = set()
    for folder in checkout.candidates("go.work", "go.mod"):
        if folder in taken:
            continue
        modules = _modules(checkout, folder)
        # Go refuses to work in a module that the go.work above it does not list.
        if checkout.has(folder, "go.work"):
            taken.update(each for each in checkout.folders_with("go.mod") if folder in each.parents)
        # `./...` stops at the edge of a module.
        checks = [Check("go test ./...", each) for each in modules if checkout.below(each, r".*\.go")]
        servers = [server for each in modules for server in _servers(checkout, each)]
        found.append(Project(folder, "go", "go", ("go.work", "go.mod", "go.sum"), checks, servers))
    return found


def _modules(checkout: Checkout, folder: Folder) -> list[Folder]:
    if not checkout.has(folder, "go.work"):
        return [folder]
    text = re.sub(r"//.*", "", checkout.text(folder, "go.work"))
    listed = " ".join(re.findall(r"^\s*use\s*(\([^)]*\)|.*)", text, re.M))
    modules = [Folder(posixpath.normpath(folder / path)) for path in re.findall(r'[^\s()"]+', listed)]
    return [each for each in modules if checkout.has(each, "go.mod") and not is_sample(each)]


def _servers(checkout: Checkout, module: Folder) -> list[Server]:
    servers = []
    for path in checkout.below(module, r"(cmd/[\w-]+/)?main\.go"):
        if re.search(r'(Getenv|LookupEnv)\("PORT"\)', checkout.text(module, path)):
            servers.append(Server(f"go run {posixpath.dirname(f'./{path}')}", module, pages=False))
    return servers
