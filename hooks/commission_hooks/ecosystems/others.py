"""Tools for which there is no recipe, and Makefiles."""

import re

from commission_hooks.ecosystems.checkout import TOP, Checkout, Folder
from commission_hooks.ecosystems.project import Check

_WITHOUT_RECIPE = {
    "Pipfile": "Pipenv",
    "pdm.lock": "PDM",
    "environment.yml": "conda",
    "pixi.toml": "Pixi",
    "deno.json": "Deno",
    "deno.jsonc": "Deno",
    "pom.xml": "Maven",
    "build.gradle": "Gradle",
    "build.gradle.kts": "Gradle",
    "mix.exs": "Mix",
    "pubspec.yaml": "Dart",
    "Package.swift": "Swift",
    "CMakeLists.txt": "CMake",
}


def without_recipe(checkout: Checkout) -> dict[str, Folder]:
    """Return each such tool that the checkout uses, with the first file that shows it."""
    found: dict[str, Folder] = {}
    for name, tool in _WITHOUT_RECIPE.items():
        for folder in checkout.candidates(name):
            found.setdefault(tool, folder / name)
    return found


def checks(checkout: Checkout) -> list[Check]:
    """Return the usual test command of a build tool at the top, for a repository in which no other was found."""
    if checkout.has(TOP, "gradlew"):
        return [Check("./gradlew test", TOP)]
    if checkout.has(TOP, "pom.xml"):
        return [Check(f"{'./mvnw' if checkout.has(TOP, 'mvnw') else 'mvn'} --batch-mode test", TOP)]
    targets = re.findall(r"^(test|check)\s*:(?!=)", checkout.text(TOP, "Makefile"), re.M)
    if targets and checkout.has(TOP, "Makefile"):
        return [Check("make test" if "test" in targets else "make check", TOP)]
    return []
