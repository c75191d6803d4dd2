"""Which variables of the env files a command finds in its environment.

An application loads its env files itself, and lets the environment beat them all. So a variable that commission
has not set is exported only if the application would come to the same value without it.
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from pathlib import Path

from commission.workspace.config import env_plan, envfiles, secrets, trust
from commission.workspace.config.schema import Env, EnvFile
from commission.workspace.git.command import Git
from commission.workspace.output.secret_watch import env_files_in
from commission.workspace.state import files
from commission.workspace.state.records import Workspace

# Tools read these before any env file is loaded, to choose a mode or what to install.
_STEERS_TOOLS = re.compile(
    r"(NODE|APP|RAILS|RACK|MIX|BABEL|DJANGO|FLASK|HANAMI)_ENV|ENVIRONMENT|CI|HOME|VIRTUAL_ENV|DJANGO_SETTINGS_MODULE"
    r"|(NPM_CONFIG|PNPM|YARN|BUN|UV|PIP|POETRY|BUNDLE|COMPOSER|CARGO)_\w+|GO(FLAGS|OS|ARCH|PATH)|RUSTFLAGS",
    re.IGNORECASE,
)


def _named(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(name).replace(r"\*", "[^/\0]*") for name in patterns.split()))


_ENV_FILES = _named(".env*")
# A test runner takes defaults from these, which the environment would beat.
_TEST_SETTINGS = _named(
    "conftest.py pytest.ini tox.ini pyproject.toml phpunit*.xml* jest.* vitest.* "
    "test_helper.rb spec_helper.rb rails_helper.rb"
)
_MANIFESTS = _named("package.json requirements*.txt pyproject.toml Gemfile composer.json go.mod Cargo.toml")
_ALWAYS_LOADS = re.compile(
    r"dotenv|env-file|env-cmd|decouple|laravel/framework"
    r'|"(next|nuxt|vite|astro|react-scripts|@nestjs/config)"'
)
# The last two load a file only if the project's code tells them to.
_LOADS_ENV_FILES = re.compile(f"{_ALWAYS_LOADS.pattern}|django-environ|pydantic.settings")
# Beside a framework, this serves scripts such as migrations, and loads only `.env`.
_PLAIN_DOTENV = re.compile(r'"(dotenv|dotenv-cli|env-cmd)"')
# These let a `.local` file beat the one that it is named after.
_LOADS_LOCAL_FILES = re.compile(r'symfony/dotenv|dotenv-(flow|rails)|"(next|vite|astro|react-scripts)"')
# For `git grep`: how code that loads an env file reads, and the files that may hold such code.
_LOADING_CODE = (
    r"dotenv|loadEnvFile|env-file|read_env"
    r"""|["'/]\.env(\.local)?["']|(source|\.|include) +[^ ]*\.env( |;|$)"""
)
_CODE_FILES = "*.py *.js *.[cm]js *.ts *.[cm]ts *.rb *.php *.go *.rs *.exs *.java *.kt *.cs *.sh *Makefile"
_TELLING_NAME = re.compile(f"(?:{_ENV_FILES.pattern}|{_TEST_SETTINGS.pattern}|{_MANIFESTS.pattern})(?=\0)")
# In a worktree's admin folder: those of its tracked files that have such a name.
_MEMO = "commission-telling-files.json"
_VARIABLE = re.compile(r"\$\{?(\w+)")
_NAMES_ENV_FILE = re.compile(r"(?<!\w)\.env\b")
_CAPITALISED = re.compile(r"\b[A-Z]\w*")
_SAMPLE = re.compile(r"[._-](example|sample|template|dist|schema|bak|old)\b")
_FOR_A_MODE = re.compile(r"[._-](dev|development|test|testing|ci|prod|production|staging)\b")
_FOR_DEPLOYMENT = re.compile(r"[._-](ci|prod|production|staging)\b")
_CHOOSES_TESTS = re.compile(r"(ENV=|\.env\.)test")
_SIMPLE_REFERENCE = re.compile(r"\$\{(\w+)\}")
# Dotenv libraries differ over these: over `$` and `\` anywhere, and over `#` and quotes in a value without quotes.
_READ_ALIKE = re.compile(r"""('[^'$\\]*'|"(?:[^"$\\]|\\n)*"|[^#'"$\\`]*+)(\s*+(?<=\s)#.*)?""")


class Reader(Enum):
    # An agent gets only what commission has set: an application's API key would silently become its own.
    AGENT = auto()
    # An install recipe gets credentials too, as for a private registry.
    INSTALLER = auto()
    # A check or a service gets no more than an agent if the project loads its env files itself. It then sees
    # them as they are whenever it starts or reloads.
    CHECK = auto()
    SERVICE = auto()
    HOOK = auto()
    ANY = auto()


@dataclass(frozen=True)
class _File:
    path: str
    values: dict[str, str]
    # The variables to which another dotenv library could give another value, and those that each refers to.
    unsure: set[str]
    references: dict[str, list[str]]

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def is_for_development(self) -> bool:
        return not env_plan.is_for_tests(self.path) and not _FOR_DEPLOYMENT.search(
            posixpath.basename(self.path)
        )

    def is_overridden_by(self, other: "_File") -> bool:
        return other.path == f"{self.path}.local"

    def serves(self, cwd: str) -> bool:
        return not self.folder or f"{cwd}/".startswith(f"{self.folder}/")


@dataclass
class Exports:
    env: Env
    workspace: Workspace
    git: Git
    from_plugins: Mapping[str, str]
    inherited: Mapping[str, str]
    # Whether the workspace's own env files count. Before they are written, the main checkout's are read.
    is_written: bool

    def variables(self, reader: Reader, cwd: str, script: str, *, is_inside: bool) -> dict[str, str | None]:
        """The variables for a command in `cwd`, a folder from the top. With None, it must not inherit one either.

        `script` is the shell code that the command runs, if that is known.
        """
        asked = {name for name in _VARIABLE.findall(script) if not name.startswith("COMMISSION_")}
        taken = {*self.inherited, *self.from_plugins}
        found = self._from_files(reader, cwd, script, asked)
        chosen: dict[str, str | None] = {name: value for name, value in found.items() if name not in taken}
        may_run_tests = reader in (Reader.AGENT, Reader.CHECK, Reader.ANY) or _CHOOSES_TESTS.search(script)
        for name, value in self._set_by_us().items():
            # In the main checkout the files have the shared values.
            gives_way = may_run_tests and is_inside and name not in asked
            chosen[name] = self._giving_way_to_tests(name, value, script) if gives_way else value
        return chosen

    def _from_files(self, reader: Reader, cwd: str, script: str, asked: Collection[str]) -> dict[str, str]:
        is_project = reader in (Reader.CHECK, Reader.SERVICE)
        # A command that names an env file loads it, or writes it anew.
        if reader is Reader.AGENT or (is_project and _NAMES_ENV_FILE.search(script)):
            return {}
        if reader is Reader.INSTALLER:
            return {name: value for name, value, _ in self._certain(cwd) if secrets.is_credential(name)}
        # Some dotenv libraries expand no reference, but a shell that names the variable would.
        found = {
            name: value for name, value, is_expanded in self._certain(cwd) if not is_expanded or name in asked
        }
        if not is_project:
            return found | self._in_development(cwd, asked)
        if found.keys() - asked and self._loads_env_files(reader, script):
            return {name: value for name, value in found.items() if name in asked}
        return found

    def _loads_env_files(self, reader: Reader, script: str) -> bool:
        if _LOADS_ENV_FILES.search(script) or _LOADS_ENV_FILES.search(self._manifests):
            return True
        # Only a service lives long enough to load an edited file, so only for that is the search worth its time.
        return reader is Reader.SERVICE and self._has_loading_code

    @cached_property
    def _has_loading_code(self) -> bool:
        search = ("grep", "--untracked", "-qIiE", _LOADING_CODE, "--", *_CODE_FILES.split())
        return self.git.at(str(self._top)).attempt(*search)[0] == 0

    def _giving_way_to_tests(self, name: str, ours: str, script: str) -> str | None:
        """What to export for a variable that commission has set, so that it beats no env file for tests."""
        for_tests = [file for file in self._all if env_plan.is_for_tests(file.path) and name in file.values]
        strongest = [file for file in for_tests if not any(map(file.is_overridden_by, for_tests))]
        values = {file.values[name] for file in strongest}
        if values <= {ours}:
            return ours
        # Tests must not empty the shared database, even if they would in the main checkout.
        shared = {file.values[name] for file in self._shared if name in file.values}
        if values & {*shared, self.inherited.get(name)}:
            return ours
        # An application that loads no env file would take a default from its code, which may be the shared value.
        is_named = _ALWAYS_LOADS.search(self._manifests + script) or _NAMES_ENV_FILE.search(script)
        if not is_named and not self._has_loading_code:
            return ours
        if self._is_found_in_files(name, ours, is_shared=bool(shared)):
            return None
        # With no value, the application might fall back to the shared one.
        is_clear = len(values) == 1 and not any(
            name in file.unsure or file.references[name] for file in strongest
        )
        return min(values) if is_clear else ours

    def _is_found_in_files(self, name: str, ours: str, *, is_shared: bool) -> bool:
        """Whether an application in development comes to our value by loading the workspace's env files."""
        present = (file for file in self._all if name in file.values and (self._top / file.path).is_file())
        loaded = [file for file in present if file.is_for_development]
        right = [file for file in loaded if file.values[name] == ours]
        wrong = [file for file in loaded if file.values[name] != ours]
        if wrong and _LOADS_LOCAL_FILES.search(self._manifests) and not _PLAIN_DOTENV.search(self._manifests):
            wrong = [file for file in wrong if not any(map(file.is_overridden_by, right))]
        return bool(right and not wrong and (is_shared or _LOADS_ENV_FILES.search(self._manifests)))

    def _set_by_us(self) -> dict[str, str]:
        if not self.is_written:
            return {}
        everywhere = {*self.env.set, *self.workspace.generated}
        places = [
            (name, file.path)
            for file in self._planned
            for name in file.set
            if name not in everywhere or not env_plan.is_for_tests(file.path) or file is self._planned[0]
        ]
        # Whatever reads the file has to expand a reference in the config's value.
        withheld = {name for name, template in self.env.settings() if "${" in template}
        chosen: dict[str, set[str]] = {}
        # Once its file is gone, what a hook has set is not known. The main checkout's value must not stand in.
        places += [
            pair for pair in self.workspace.generated.items() if (self.workspace.folder / pair[1]).is_file()
        ]
        for name, path in places:
            if (file := self._ours.get(path)) and (value := self._own_value(name, file)) is not None:
                chosen.setdefault(name, set()).add(value)
                if name not in everywhere:
                    # A value for one file must not beat another application's, nor one for tests reach the rest.
                    others = (
                        each for each in self._all if each.folder != file.folder and name in each.values
                    )
                    chosen[name] |= {each.values[name] for each in others}
                    withheld |= {name} if env_plan.is_for_tests(path) else set()
        return {
            name: min(values) for name, values in chosen.items() if len(values) == 1 and name not in withheld
        }

    def _own_value(self, name: str, file: _File) -> str | None:
        """The workspace's value of a variable that commission has set in a file.

        Someone may have put the shared value back, as with `cp .env.example .env`. The config's counts then.
        """
        value = file.values.get(name)
        if value is not None and all(each.values.get(name) != value for each in self._shared):
            return value
        planned = next((each for each in self._planned if each.path == file.path and name in each.set), None)
        if planned is None or name in self.workspace.generated:
            return value
        return env_plan.values(self._planned, planned, self.workspace, self.from_plugins)[name]

    def _certain(self, cwd: str) -> Iterator[tuple[str, str, bool]]:
        """Each variable that has one value whichever env files are loaded, and whether that value was expanded."""
        for file in self._ours.values():
            if not self._is_always_loaded(file, cwd):
                continue
            certain: set[str] = set()
            for name, value in file.values.items():
                if (
                    name not in file.unsure
                    and name not in self.inherited
                    and name not in self.workspace.generated
                    and certain.issuperset(file.references[name])
                    and not any(
                        name in each.unsure or each.values.get(name, value) != value for each in self._all
                    )
                    and not self._changes_behaviour(name)
                ):
                    certain.add(name)
                    yield name, value, bool(file.references[name])

    def _is_always_loaded(self, file: _File, cwd: str) -> bool:
        name = posixpath.basename(file.path)
        if not name.startswith(".env"):
            # No application finds it by convention, so the config names it to have it loaded.
            return not env_plan.is_for_tests(name)
        if name == ".env.local":
            # Several frameworks leave it out in tests.
            tested = any(
                each.folder == file.folder and env_plan.is_for_tests(each.path) for each in self._all
            )
            return file.serves(cwd) and not tested
        return file.serves(cwd) and not (_FOR_A_MODE.search(name) or _SAMPLE.search(name))

    def _changes_behaviour(self, name: str) -> bool:
        steers = _STEERS_TOOLS.fullmatch(name) and not secrets.is_credential(name)
        return bool(steers or trust.LOADS_CODE.fullmatch(name) or self._is_named_by_tests(name))

    def _in_development(self, cwd: str, names: Collection[str]) -> dict[str, str]:
        """The values that an application in this folder has in development."""

        def strength(file: _File) -> tuple[bool, int, int]:
            name = posixpath.basename(file.path)
            rank = env_plan.IN_DEVELOPMENT.index(name) if name in env_plan.IN_DEVELOPMENT else -1
            return file.serves(cwd), len(file.folder) * file.serves(cwd), rank

        found: dict[str, str] = {}
        for file in sorted(self._all, key=strength, reverse=True) if names else ():
            is_usual = file.serves(cwd) and posixpath.basename(file.path) in env_plan.IN_DEVELOPMENT
            if is_usual or (file.path in self._ours and not env_plan.is_for_tests(file.path)):
                found = {name: file.values[name] for name in names if name in file.values} | found
        return found

    @cached_property
    def _planned(self) -> list[EnvFile]:
        return env_plan.files(self.env, self.workspace)

    @cached_property
    def _top(self) -> Path:
        in_workspace = self.is_written and self.workspace.folder.is_dir()
        return Path(self.workspace.path if in_workspace else self.workspace.repository.root)

    @cached_property
    def _ours(self) -> dict[str, _File]:
        """The files that commission copies. One that the workspace lacks is read as it would be written."""
        workspace, planned = self.workspace, {file.path: file for file in self._planned}
        written = workspace.env_files if self.is_written else ()
        found = {}
        for name in dict.fromkeys([*planned, *written]):
            copied = name in written and (workspace.folder / name).is_file()
            path = Path(workspace.path if copied else workspace.repository.root, name)
            text = envfiles.read(path)
            if name in written and name in planned and not copied:
                values = env_plan.values(self._planned, planned[name], workspace, self.from_plugins)
                text = envfiles.with_values(text, values, path)
            found[name] = self._parse(name, text)
        return found

    @cached_property
    def _all(self) -> list[_File]:
        """Every env file that an application here could load."""
        folders = {"", *(file.folder for file in self._ours.values())}
        beside = (
            posixpath.join(folder, name)
            for folder in folders
            for name in env_files_in(f"{self._top}/{folder}")
        )
        tracked = self._tracked_as(_ENV_FILES)
        others = sorted({*beside, *tracked, *self.workspace.secret_files} - self._ours.keys())
        loaded = (path for path in others if not _SAMPLE.search(posixpath.basename(path)))
        return [
            *self._ours.values(),
            *(self._parse(path, envfiles.look_at(self._top / path)) for path in loaded),
        ]

    @cached_property
    def _shared(self) -> list[_File]:
        """The main checkout's env files for development."""
        root = Path(self.workspace.repository.root)
        paths = (file.path for file in self._all if file.is_for_development)
        return [self._parse(path, envfiles.look_at(root / path)) for path in paths]

    @cached_property
    def _manifests(self) -> str:
        return "\n".join(envfiles.look_at(self._top / path) for path in self._tracked_as(_MANIFESTS))

    def _is_named_by_tests(self, name: str) -> bool:
        return name in self._test_settings and name in self._words_of_test_settings

    @cached_property
    def _test_settings(self) -> str:
        return "\n".join(envfiles.look_at(self._top / path) for path in self._tracked_as(_TEST_SETTINGS))

    @cached_property
    def _words_of_test_settings(self) -> set[str]:
        return set(_CAPITALISED.findall(self._test_settings))

    def _tracked_as(self, names: re.Pattern[str]) -> list[str]:
        return [path for path in self._tracked if names.fullmatch(posixpath.basename(path))]

    @cached_property
    def _tracked(self) -> list[str]:
        """The tracked env files, test settings and manifests. In a workspace, git is asked once for each index."""
        if self._top != self.workspace.folder:
            return self._ask_for_tracked() or []
        memo, index = Path(self.workspace.admin, _MEMO), files.signature(f"{self.workspace.admin}/index")
        with suppress(OSError, ValueError):
            known_index, known = json.loads(memo.read_bytes())
            if known_index == index:
                return list(known)
        paths = self._ask_for_tracked()
        if paths is not None:
            with suppress(OSError):
                files.publish(memo, json.dumps([index, paths]).encode())
        return paths or []

    def _ask_for_tracked(self) -> list[str] | None:
        """Those files, down to three folders deep. None if git cannot tell."""
        # git is slow to match many patterns, so they are matched here.
        listing = self.git.at(str(self._top)).maybe("ls-files", "-z")
        if listing is None:
            return None
        ends = (found.end() for found in _TELLING_NAME.finditer(listing))
        paths = (listing[listing.rfind("\0", 0, end) + 1 : end] for end in ends)
        return [path for path in paths if path.count("/") <= 3]

    def _parse(self, path: str, text: str) -> _File:
        unsure: set[str] = set()
        references: dict[str, list[str]] = {}
        for entry in envfiles.entries(text):
            written = entry.written_value
            plain = written if written.startswith("'") else _SIMPLE_REFERENCE.sub("", written)
            # Libraries also differ over whether the first or the last of two assignments wins.
            if not entry.is_understood or entry.name in references or not _READ_ALIKE.fullmatch(plain):
                unsure.add(entry.name)
            references[entry.name] = [] if written.startswith("'") else _SIMPLE_REFERENCE.findall(written)
        return _File(path, envfiles.variables(text, self._top / path, self.inherited), unsure, references)
