"""Cargo's packages and workspaces."""

from commission_hooks.ecosystems.checkout import Checkout, Folder
from commission_hooks.ecosystems.project import Check, Project, Server
from commission_hooks.shared.pip_install import strings, table

PROGRAMS = "cargo"


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    for folder in checkout.candidates("Cargo.toml"):
        manifest = checkout.toml(folder, "Cargo.toml")
        locked = checkout.has(folder, "Cargo.lock")
        # A crate below another is its member or its dependency, unless it stands alone.
        is_inner = any(project.folder in folder.parents for project in found)
        if is_inner and "workspace" not in manifest and not locked:
            continue
        if is_inner and _is_listed(checkout, found, folder):
            continue
        command = "cargo test" + " --workspace" * ("workspace" in manifest) + " --locked" * locked
        # A Python extension does not link by itself, and is tested from Python.
        is_extension = "extension-module" in repr(manifest.get("dependencies"))
        checks = [] if is_extension else [Check(command, folder)]
        reads_port = 'var("PORT")' in checkout.text(folder, "src/main.rs")
        servers = [Server("cargo run", folder, pages=False)] if reads_port else []
        found.append(Project(folder, "cargo", "cargo", ("Cargo.toml", "Cargo.lock"), checks, servers))
    return found


def _is_listed(checkout: Checkout, outer: list[Project], folder: Folder) -> bool:
    """Whether a workspace names the crate as a member. It may still have a lock file from before it was one."""
    for project in outer:
        workspace = table(checkout.toml(project.folder, "Cargo.toml"), "workspace")
        globs = [
            *strings(workspace.get("members")),
            *(f"!{glob}" for glob in strings(workspace.get("exclude"))),
        ]
        if folder in checkout.members(project.folder, "Cargo.toml", globs):
            return True
    return False
