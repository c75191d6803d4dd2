"""Projects of Composer."""

from pathlib import Path
from typing import Any

from commission_hooks.ecosystems.checkout import Checkout, Folder, read_json
from commission_hooks.ecosystems.project import Check, Project, Server
from commission_hooks.shared.pip_install import table

PROGRAMS = "composer php phpunit pest"

_FILES = ("composer.json", "composer.lock")


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    for folder in checkout.candidates("composer.json"):
        # A package inside another project is installed with it, unless it has its own lock file.
        is_inner = any(project.folder in folder.parents for project in found)
        if is_inner and not checkout.has(folder, "composer.lock"):
            continue
        test = _test_command(checkout.json(folder, "composer.json"))
        checks = [Check(test, folder)] if test else []
        found.append(Project(folder, "composer", "composer", _FILES, checks, _servers(checkout, folder)))
    return found


def builds_sources(folder: Path) -> bool:
    """Whether an install lists the project's classes, copies a local package, or runs the project's scripts."""
    manifest = read_json(folder / "composer.json")
    lists_classes = any("classmap" in table(manifest, key) for key in ("autoload", "autoload-dev"))
    # An optimised autoloader remembers the file of a class that has moved.
    optimises = any(
        table(manifest, "config").get(key) for key in ("optimize-autoloader", "classmap-authoritative")
    )
    copies = "'symlink': False" in repr(manifest.get("repositories"))
    runs_scripts = table(manifest, "scripts").keys() & {"post-install-cmd", "post-autoload-dump"}
    return lists_classes or optimises or copies or bool(runs_scripts)


def _test_command(manifest: dict[str, Any]) -> str | None:
    for script in ("test", "tests"):
        if script in table(manifest, "scripts"):
            # Composer would stop a script after five minutes, whatever the hook's own timeout is.
            return f"composer run-script --timeout=0 {script}"
    packages = table(manifest, "require") | table(manifest, "require-dev")
    vendor = table(manifest, "config").get("vendor-dir", "vendor")
    programs = table(manifest, "config").get("bin-dir", f"{vendor}/bin")
    for package, program in (("pestphp/pest", "pest"), ("phpunit/phpunit", "phpunit")):
        if package in packages:
            return f"{programs}/{program}"
    return None


def _servers(checkout: Checkout, folder: Folder) -> list[Server]:
    if checkout.has(folder, "artisan"):
        return [Server("php artisan serve --port $PORT", folder)]
    if checkout.has(folder, "public/index.php"):
        return [Server("php -S 127.0.0.1:$PORT -t public", folder)]
    return []
