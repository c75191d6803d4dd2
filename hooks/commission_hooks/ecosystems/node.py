"""Projects of npm, pnpm, Yarn and Bun."""

import posixpath
import re
from pathlib import Path
from typing import Any

from commission_hooks.ecosystems.checkout import Checkout, Folder, is_sample, read_json
from commission_hooks.ecosystems.project import Check, Project, Server
from commission_hooks.shared.pip_install import read, strings, table

PROGRAMS = "npm npx pnpm yarn bun bunx corepack node turbo nx vitest jest"

# Where a project has several, npm's is the likeliest to have been made by mistake.
_LOCKS = {
    "pnpm-lock.yaml": "pnpm",
    "bun.lock": "bun",
    "bun.lockb": "bun",
    "yarn.lock": "yarn",
    "package-lock.json": "npm",
    "npm-shrinkwrap.json": "npm",
}
_SETTINGS = {"pnpm-workspace.yaml": "pnpm", "bunfig.toml": "bun", ".yarnrc.yml": "yarn"}

_TEST_SCRIPTS = ("test", "test:ci", "test:run", "test:unit")
_NO_TESTS = re.compile(r"\s*(echo\b[^&;]*(&&\s*exit \d)?|exit \d|true)?\s*")
_WATCHES = re.compile(r"--watch(All)?(?![\w=-])|\bvitest (watch|dev)\b|--ui\b|\bnodemon\b")
_MAY_WATCH = re.compile(r"\bvitest(?![^&;|]*\brun\b)(?![\w.:-])")
# From this version on, Vitest is known not to watch when it has no terminal.
_VITEST_SEES_TERMINAL = (3, 2)
_NEEDS_A_SERVER = re.compile(r"((npx|bunx|pnpm exec) )?(playwright test|cypress (run|open))\b")
_CALLS_SCRIPT = re.compile(r"\b(?:npm run|bun run|(?:pnpm|yarn)(?: run)?) ([\w:.-]+)(?=\s*(?:$|[&;|]))")
_DEEPEST_CALL, _LONGEST_SCRIPT = 3, 10_000
_FIXES_PORT = re.compile(r"\bPORT=\d")
_DELEGATES = re.compile(r"--filter|--workspace|--recursive|\s-[rwF]\b|\b(turbo|lerna|nx|workspaces?)\b")
# With more members than this, one command that runs all their tests is easier to read than one for each.
_MOST_CHECKS = 4
_ALL_MEMBERS = {
    "npm": "npm test --workspaces --if-present",
    "pnpm": "pnpm --recursive test",
    "bun": "bun run --filter '*' test",
}

# An option that is added to a script goes to its last command.
_LAST_COMMAND = (
    r"(?:.*&&\s*)?(?:cross-env\s+)?(?:\w+=\S*\s+)*(?:bunx?\s+(?:--bun\s+)?)?(?:{})(?:\s+-[^&;|]*)?"
)
_TAKES_PORT_OPTION = re.compile(
    _LAST_COMMAND.format(
        r"vite(?: dev| serve)?|(?:next|nuxt|nuxi)(?: dev)?|(?:astro|react-router|vinxi|svelte-kit|rsbuild) dev"
        r"|vitepress dev|remix vite:dev|(?:ng|webpack|vue-cli-service) serve|webpack-dev-server"
        r"|gatsby develop|docusaurus start"
    )
)
_READS_PORT = re.compile(_LAST_COMMAND.format(r"(?:react-scripts|craco) start"))
_ENTRY_POINTS = r"(src/)?(bin/www|(index|main|server|app|config)\.[cm]?[jt]s)"

_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare", "prepublish")
_BUILDS_NOTHING = re.compile(
    r"(npx (-y )?)?(husky( install.*)?|lefthook install|simple-git-hooks|only-allow \w+|manypkg check|is-ci|true)"
)


def projects(checkout: Checkout) -> list[Project]:
    found: list[Project] = []
    taken: set[Folder] = set()
    for folder in checkout.candidates("package.json", *_LOCKS):
        locked = checkout.has(folder, *_LOCKS)
        is_inner = any(project.folder in folder.parents for project in found)
        package = checkout.json(folder, "package.json")
        needs_packages = package.get("dependencies") or package.get("devDependencies")
        # A package.json may only mark a folder's kind of modules.
        if folder in taken or (is_inner and not locked and not needs_packages):
            continue
        tool = _tool(checkout, folder, package)
        members = checkout.members(folder, "package.json", _member_globs(checkout.root / folder))
        taken.update(members)
        own = [member for member in members if not is_sample(member.relative_to(folder))]
        checks, remarks = _checks(checkout, tool, folder, own)
        servers = [server for each in (folder, *own) if (server := _server(checkout, tool, each))]
        files = ("package.json", *(name for name, owner in _LOCKS.items() if owner == tool))
        found.append(Project(folder, tool, tool, files, checks, servers, remarks))
    return found


def builds_sources(folder: Path) -> bool:
    """Whether an install runs a script of the project's own, or copies a part of the project."""
    globs = [glob for glob in _member_globs(folder) if not glob.startswith(("!", "/"))]
    # No lock file tells of a change to what a member needs.
    if globs and not any((folder / name).is_file() for name in _LOCKS):
        return True
    # A tool such as Lerna lists the members elsewhere.
    globs = globs or ["packages/*", "apps/*"]
    # Following `**` all the way would walk through every node_modules.
    shallow = {glob.replace("**", depth) for glob in globs for depth in ("*", "*/*")}
    manifests = [path for glob in shallow for path in folder.glob(f"{glob or '.'}/package.json")]
    own = (path for path in manifests if "node_modules" not in path.relative_to(folder).parts)
    return any(map(_builds, [folder / "package.json", *own]))


def _builds(manifest: Path) -> bool:
    package = read_json(manifest)
    for name in _INSTALL_SCRIPTS:
        commands = re.split(r"&&|\|\||;", _script(package, name))
        if any(each.strip() and not _BUILDS_NOTHING.fullmatch(each.strip()) for each in commands):
            return True
    sources = map(str, _dependencies(package).values())
    copies = any(each.startswith(("file:", "./", "../")) and not each.endswith(".tgz") for each in sources)
    injects = any(table(each).get("injected") for each in table(package, "dependenciesMeta").values())
    return copies or injects or manifest.with_name("binding.gyp").is_file()


def _tool(checkout: Checkout, folder: Folder, package: dict[str, Any]) -> str:
    named = str(package.get("packageManager")).partition("@")[0]
    if named in _LOCKS.values():
        return named
    committed = [tool for name, tool in (_LOCKS | _SETTINGS).items() if checkout.has(folder, name)]
    ignored = [tool for name, tool in _LOCKS.items() if (checkout.root / folder / name).is_file()]
    return [*committed, *ignored, "npm"][0]


def _member_globs(folder: Path) -> list[str]:
    settings = re.sub(r"(^|\s)#.*", "", read(folder / "pnpm-workspace.yaml"), flags=re.M)
    listed = re.search(r"^packages:\s*(\[[^]]*\]|(?:\s*- .*)*)", settings, re.M)
    if listed:
        return [word for word in re.findall(r"""[^\s,'"\[\]]+""", listed[1]) if word != "-"]
    workspaces = read_json(folder / "package.json").get("workspaces")
    return strings(workspaces) or strings(table(workspaces).get("packages"))


def _script(package: dict[str, Any], name: str) -> str:
    script = table(package, "scripts").get(name)
    return script.strip() if isinstance(script, str) else ""


def _expanded(package: dict[str, Any], name: str) -> str:
    """Return a script with the scripts that it runs written out."""
    script = _script(package, name)
    for _ in range(_DEEPEST_CALL):
        script = _CALLS_SCRIPT.sub(lambda call: _script(package, call[1]) or call[0], script)[
            :_LONGEST_SCRIPT
        ]
    return script


def _dependencies(package: dict[str, Any]) -> dict[str, Any]:
    return table(package, "dependencies") | table(package, "devDependencies")


def _command(tool: str, script: str, options: str = "") -> str:
    # `bun test` is Bun's own test runner, not the script.
    words = [tool, script] if script == "test" and tool != "bun" else [tool, "run", script]
    if options:
        words += ["--", options] if tool == "npm" else [options]
    return " ".join(words)


def _checks(
    checkout: Checkout, tool: str, top: Folder, members: list[Folder]
) -> tuple[list[Check], list[str]]:
    packages = {folder: checkout.json(folder, "package.json") for folder in (top, *members)}
    commands = {folder: _test_command(tool, package) for folder, package in packages.items()}
    tested = [Check(run, member) for member in members if (run := commands[member])]
    unfit = [
        folder
        for folder, package in packages.items()
        if not commands[folder] and not _NO_TESTS.fullmatch(_script(package, "test"))
    ]
    own = commands[top]
    if own and not (unfit and _DELEGATES.search(_script(packages[top], "test"))):
        checks, unfit = [Check(own, top)], []
    elif len(tested) > _MOST_CHECKS and tool in _ALL_MEMBERS and not unfit and _all_plain(tool, tested):
        checks = [Check(_ALL_MEMBERS[tool], top)]
    elif tool == "bun" and not tested and not unfit and checkout.below(top, r".*\.test\.[jt]sx?"):
        checks = [Check("bun test", top)]
    else:
        checks = tested
    watching = {folder for folder, package in packages.items() if _watches_outside_ci(package, packages[top])}
    checks = [
        Check(f"CI=true {check.run}", check.folder)
        if not check.run.startswith("CI=")
        and (check.folder in watching or (watching and check.folder == top))
        else check
        for check in checks
    ]
    if checks and _needs_build(checkout, top, packages):
        checks.insert(0, Check(_command(tool, "build"), top, prepares="build"))
    remarks = [
        f"The test script in {folder / 'package.json'} keeps watching or needs a running server, so it is left out."
        for folder in unfit
    ]
    return checks, remarks


def _watches_outside_ci(package: dict[str, Any], root: dict[str, Any]) -> bool:
    """Whether a test script starts a Vitest that may be so old that it watches even with no terminal."""
    wanted = (_dependencies(root) | _dependencies(package)).get("vitest")
    if not wanted or not any(_MAY_WATCH.search(_expanded(package, name)) for name in _TEST_SCRIPTS):
        return False
    return tuple(map(int, re.findall(r"\d{1,9}", str(wanted))[:2])) < _VITEST_SEES_TERMINAL


def _all_plain(tool: str, checks: list[Check]) -> bool:
    return all(check.run == _command(tool, "test") for check in checks)


def _test_command(tool: str, package: dict[str, Any]) -> str | None:
    """Return the command for the first test script that ends by itself and needs no server."""
    for name in _TEST_SCRIPTS:
        script = _expanded(package, name)
        if _NO_TESTS.fullmatch(script) or _WATCHES.search(script) or _NEEDS_A_SERVER.match(script):
            continue
        if re.search(r"\b(react-scripts|craco|react-app-rewired) test\b", script):
            return f"CI=true {_command(tool, name)}"
        if re.match(r"ng test\b", script) and "watch" not in script:
            return _command(tool, name, "--watch=false")
        return _command(tool, name)
    return None


def _needs_build(checkout: Checkout, top: Folder, packages: dict[Folder, dict[str, Any]]) -> bool:
    """Whether one member uses another through files that only the monorepo's `build` script makes."""
    root = packages[top]
    builds_itself = re.search(r"\b(build|turbo|nx)\b", f"{_script(root, 'pretest')} {_script(root, 'test')}")
    if builds_itself or not _script(root, "build"):
        return False
    used = {name for package in packages.values() for name in _dependencies(package)}
    for folder, package in packages.items():
        entries = re.findall(r"'([^'*]+\.[cm]?js)'", repr([package.get("main"), package.get("exports")]))
        missing = entries and not checkout.has(folder, *map(posixpath.normpath, entries))
        if missing and folder != top and str(package.get("name")) in used:
            return True
    return False


def _server(checkout: Checkout, tool: str, folder: Folder) -> Server | None:
    package = checkout.json(folder, "package.json")
    scripts = {
        name: text for name in ("dev", "start:dev", "start", "serve") if (text := _script(package, name))
    }
    # Beside Laravel or Rails, Vite serves only the assets.
    pages = not checkout.has(folder, "artisan", "bin/rails")
    for name, script in scripts.items():
        if _TAKES_PORT_OPTION.fullmatch(script):
            return Server(_command(tool, name, "--port $PORT"), folder, pages)
        if _READS_PORT.fullmatch(script) and not _FIXES_PORT.search(script):
            return Server(f"BROWSER=none {_command(tool, name)}", folder, pages)
    scripts = {name: script for name, script in scripts.items() if not _FIXES_PORT.search(script)}
    if scripts and re.search(r"\benv\.PORT\b", checkout.text(folder, *checkout.below(folder, _ENTRY_POINTS))):
        return Server(_command(tool, next(iter(scripts))), folder, pages=False)
    return None
