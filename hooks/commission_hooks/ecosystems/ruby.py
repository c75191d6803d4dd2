"""Projects of Bundler."""

import re

from commission_hooks.ecosystems.checkout import Checkout, Folder
from commission_hooks.ecosystems.project import Check, Project, Server

PROGRAMS = "bundle bundler gem rails rake rspec ruby"

_FILES = ("Gemfile", "Gemfile.lock", "gems.rb", "gems.locked")


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    for folder in checkout.candidates("Gemfile", "gems.rb"):
        # An engine or a gem inside an application is installed with it.
        is_inner = any(project.folder in folder.parents for project in found)
        if is_inner and checkout.below(folder, r"[^/]+\.gemspec"):
            continue
        test = _test_command(checkout, folder)
        checks = [Check(test, folder)] if test else []
        found.append(Project(folder, "bundler", "bundle", _FILES, checks, _servers(checkout, folder)))
    return found


def _test_command(checkout: Checkout, folder: Folder) -> str | None:
    gems = checkout.text(folder, *_FILES, *checkout.below(folder, r"[^/]+\.gemspec"))
    if "rspec" in gems and checkout.below(folder, r"spec/.*_spec\.rb"):
        return "bundle exec rspec"
    if checkout.has(folder, "bin/rails") and checkout.below(folder, r"test/.*\.rb"):
        return "bundle exec rails test"
    tasks = checkout.text(folder, "Rakefile")
    rake = "bundle exec rake" if re.search(r"\brake\b", gems) else "rake"
    if re.search(
        r"""TestTask\.(new|create)(\s*(do|\{|$)|[ (]*[:"']test\b)|task[ (]+[:"']?test\b""", tasks, re.M
    ):
        return f"{rake} test"
    if re.search(r"""task[ (]+[:"']?default\b.*(test|spec)""", tasks):
        return rake
    return None


def _servers(checkout: Checkout, folder: Folder) -> list[Server]:
    if checkout.has(folder, "bin/rails") and checkout.has(folder, "config.ru"):
        return [Server("bundle exec rails server --port $PORT", folder)]
    if checkout.has(folder, "config.ru"):
        program = "puma" if re.search(r"\bpuma\b", checkout.text(folder, *_FILES)) else "rackup"
        # Given only a port, Puma listens on every address.
        where = "--bind tcp://127.0.0.1:$PORT" if program == "puma" else "--port $PORT"
        return [Server(f"bundle exec {program} {where}", folder)]
    if checkout.has(folder, "_config.yml") and re.search(
        "jekyll|github-pages", checkout.text(folder, *_FILES)
    ):
        return [Server("bundle exec jekyll serve --port $PORT", folder)]
    return []
