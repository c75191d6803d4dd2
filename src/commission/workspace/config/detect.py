"""The config that `init` proposes for a repository."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path

from commission.workspace.config import envfiles, recipes
from commission.workspace.git.command import Git
from commission.workspace.state.records import Repository

_ENV_FILES = (".env", ".env.local", ".env.development", ".env.development.local")
# Lock files further down, or in such folders, belong to samples and not to the project.
_DEEPEST = 2
_SAMPLES = {
    "test", "tests", "fixtures", "testdata", "examples", "docs", "vendor", "third_party", "node_modules",
}  # fmt: skip


def workspace_section(repository: Repository) -> dict[str, object]:
    root = Path(repository.root)
    tracked = set(Git().of(repository).paths("ls-files", "-z"))
    parents = {parent for path in tracked for parent in Path(path).parents[-_DEEPEST - 2 :]} | {Path()}
    folders = sorted(folder for folder in parents if not _SAMPLES.intersection(folder.parts))
    candidates = (posixpath.normpath(f"{folder}/{name}") for folder in folders for name in _ENV_FILES)
    env_files = [path for path in candidates if path not in tracked and (root / path).is_file()]
    lines = [
        f"{name}={value}" for path in env_files[:1] for name, value in envfiles.possible_secrets(root / path)
    ]

    origin = set(re.split("[/@:]", Git().of(repository).maybe("remote", "get-url", "origin") or ""))
    hooks: dict[str, list[dict[str, str]]] = defaultdict(list, setup=[])
    services: dict[str, dict[str, str]] = {}
    for recipe in recipes.every():
        if any(line.startswith(tuple(recipe.env)) for line in lines) or origin.intersection(recipe.remote):
            hooks[recipe.hook].append({"recipe": recipe.name})
        for folder in folders:
            if len(folder.parts) > _DEEPEST or not recipe.fits(root / folder):
                continue
            cwd = {"cwd": str(folder)} if folder.parts else {}
            hooks[recipe.hook].append({"recipe": recipe.name, **cwd})
            for offer in (each for each in recipe.offers if each.fits(root / folder)):
                if offer.role == "verify":
                    hooks["verify"].append({"run": offer.command, **cwd})
                else:
                    services.setdefault(offer.role, {"run": offer.command, "port": offer.role, **cwd})
    env = {"env": {"files": env_files}} if env_files not in ([], [".env"]) else {}
    return {"ports": ["web"], **env, "hooks": hooks} | ({"services": services} if services else {})
