"""Which variables of the env files a command finds in its environment.

An application loads its env files itself, and lets the environment beat them all. So a variable that commission
has not set is exported only if the application would come to the same value without it.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path

from commission.refusal import Refusal
from commission.workspace.config import env_plan, envfiles, secrets, trust
from commission.workspace.config.schema import Env, EnvFile
from commission.workspace.git.command import Git
from commission.workspace.state.records import Workspace

# Tools read these before any env file is loaded, to choose a mode or what to install.
_STEERS_TOOLS = re.compile(
    r"(NODE|APP|RAILS|RACK|MIX|BABEL|DJANGO|FLASK|HANAMI)_ENV|ENVIRONMENT|CI|HOME|VIRTUAL_ENV|DJANGO_SETTINGS_MODULE"
    r"|(NPM_CONFIG|PNPM|YARN|BUN|UV|PIP|POETRY|BUNDLE|COMPOSER|CARGO)_\w+|GO(FLAGS|OS|ARCH|PATH)|RUSTFLAGS",
    re.IGNORECASE,
)
# A test runner takes defaults from these, which the environment would beat.
_TEST_SETTINGS = (
    *("conftest.py", "pytest.ini", "tox.ini", "pyproject.toml", "phpunit*.xml*", "jest.*", "vitest.*"),
    *("test_helper.rb", "spec_helper.rb", "rails_helper.rb"),
)
_MANIFESTS = (
    "package.json",
    "requirements*.txt",
    "pyproject.toml",
    "Gemfile",
    "composer.json",
    "go.mod",
    "Cargo.toml",
)
_LOADS_ENV_FILES = re.compile(
    r"dotenv|env-file|env-cmd|django-environ|pydantic.settings|decouple|laravel/framework"
    r'|"(next|nuxt|vite|astro|react-scripts|@nestjs/config)"'
)
_TELLING_NAME = re.compile(
    "(?:{})(?=\0)".format(
        "|".join(
            re.escape(name).replace(r"\*", "[^/\0]*") for name in (".env*", *_TEST_SETTINGS, *_MANIFESTS)
        )
    )
)
_SAMPLE = re.compile(r"[._-](example|sample|template|dist|schema|bak|old)\b")
_FOR_A_MODE = re.compile(r"[._-](dev|development|test|testing|ci|prod|production|staging)\b")
_SIMPLE_REFERENCE = re.compile(r"\$\{(\w+)\}")
# Dotenv libraries differ over these: over `$` and `\` anywhere, and over `#` and quotes in a value without quotes.
_READ_ALIKE = re.compile(r"""('[^'$\\]*'|"(?:[^"$\\]|\\n)*"|[^#'"$\\`]*+)(\s*+(?<=\s)#.*)?""")


class Reader(Enum):
    # An agent gets only what commission has set: an application's API key would silently become its own.
    AGENT = auto()
    # An install recipe gets credentials too, as for a private registry.
    INSTALLER = auto()
    # A service or a check gets no more than an agent if the project loads its env files itself. It then sees
    # them as they are whenever it starts.
    PROJECT = auto()
    ANY = auto()

    @staticmethod
    def of(command: str) -> "Reader":
        """The reader that a service or a check is. One that names an env file loads it, or writes it anew."""
        return Reader.AGENT if re.search(r"(?<!\w)\.env\b", command) else Reader.PROJECT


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

    def variables(self, reader: Reader, cwd: str, asked: Collection[str]) -> dict[str, str]:
        """The variables for a command in `cwd`, a folder from the top. It may have `asked` for some by name."""
        found: dict[str, str] = {}
        if reader is not Reader.AGENT:
            found = dict(self._certain(cwd))
            if reader is Reader.PROJECT and found and self._loads_env_files():
                found = {name: value for name, value in found.items() if name in asked}
            if reader is Reader.INSTALLER:
                found = {name: value for name, value in found.items() if secrets.is_credential(name)}
        if reader is Reader.ANY:
            found |= self._in_development(cwd, asked)
        taken = {*self.inherited, *self.from_plugins}
        return {name: value for name, value in found.items() if name not in taken} | self._set_by_us()

    def _loads_env_files(self) -> bool:
        return any(
            _LOADS_ENV_FILES.search(_text_of(self._top / path)) for path in self._tracked_as(_MANIFESTS)
        )

    def _set_by_us(self) -> dict[str, str]:
        if not self.is_written:
            return {}
        everywhere = {*self.env.set, *self.workspace.generated}
        places = [(name, file.path) for file in self._planned for name in file.set]
        # Whatever reads the file has to expand a reference in the config's value.
        withheld = {name for name, template in self.env.settings() if "${" in template}
        chosen: dict[str, set[str]] = {}
        # Once its file is gone, what a hook has set is not known. The main checkout's value must not stand in.
        places += [
            pair for pair in self.workspace.generated.items() if (self.workspace.folder / pair[1]).is_file()
        ]
        for name, path in places:
            if (file := self._ours.get(path)) and name in file.values:
                chosen.setdefault(name, set()).add(file.values[name])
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

    def _certain(self, cwd: str) -> Iterator[tuple[str, str]]:
        """The variables that have one value, whichever of the env files an application loads, and however."""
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
                    yield name, value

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
        return bool(steers or trust.LOADS_CODE.fullmatch(name) or name in self._named_by_tests)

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
            path.relative_to(self._top) for folder in folders for path in (self._top / folder).glob(".env*")
        )
        tracked = self._tracked_as([".env*"])
        others = sorted({*map(str, beside), *tracked, *self.workspace.secret_files} - self._ours.keys())
        loaded = (path for path in others if not _SAMPLE.search(posixpath.basename(path)))
        return [*self._ours.values(), *(self._parse(path, _text_of(self._top / path)) for path in loaded)]

    @cached_property
    def _named_by_tests(self) -> set[str]:
        settings = self._tracked_as(_TEST_SETTINGS)
        return {word for path in settings for word in re.findall(r"\b[A-Z]\w*", _text_of(self._top / path))}

    def _tracked_as(self, names: Collection[str]) -> list[str]:
        return [
            path
            for path in self._tracked
            if any(fnmatchcase(posixpath.basename(path), name) for name in names)
        ]

    @cached_property
    def _tracked(self) -> list[str]:
        """The tracked env files, test settings and manifests, down to three folders deep."""
        # git is slow to match many patterns, so they are matched here.
        listing = self.git.at(str(self._top)).maybe("ls-files", "-z") or ""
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
            references[entry.name] = _SIMPLE_REFERENCE.findall(written)
        return _File(path, envfiles.variables(text, self._top / path, self.inherited), unsure, references)


def _text_of(path: Path) -> str:
    """The text of a file that commission only looks at. One that cannot be read is no reason to refuse."""
    try:
        return envfiles.read(path)
    except Refusal:
        return ""


def named_in(command: str) -> set[str]:
    """The variables that a shell command uses."""
    return {name for name in re.findall(r"\$\{?(\w+)", command) if not name.startswith("COMMISSION_")}
