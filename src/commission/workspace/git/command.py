"""The git CLI, for everything that writes, compares or merges."""

import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from commission.refusal import Code, Refusal, disk_full
from commission.text import durations
from commission.workspace import runner
from commission.workspace.state.records import Repository

# Inherited from a git hook or an alias, these would aim every call at another tree.
_SUFFIXES = """DIR WORK_TREE IMPLICIT_WORK_TREE COMMON_DIR INDEX_FILE PREFIX NAMESPACE CONFIG OBJECT_DIRECTORY
    ALTERNATE_OBJECT_DIRECTORIES QUARANTINE_PATH GRAFT_FILE SHALLOW_FILE CEILING_DIRECTORIES LITERAL_PATHSPECS
    GLOB_PATHSPECS NOGLOB_PATHSPECS ICASE_PATHSPECS"""
_LOCATION = frozenset(f"GIT_{name}" for name in _SUFFIXES.split())
# Since git 2.54 a hook can also be defined in the config. These are the events that our calls trigger.
HOOK_EVENTS = (
    *("post-checkout", "post-index-change", "reference-transaction", "pre-rebase"),
    *("prepare-commit-msg", "post-commit", "post-rewrite"),
)
_HOOKS_OFF = ("core.hooksPath=/dev/null", *(f"hook.{event}.enabled=false" for event in HOOK_EVENTS))
_NO_HOOKS = tuple(word for setting in _HOOKS_OFF for word in ("-c", setting))


def without_location(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the `GIT_` variables that would point git at another repository or tree."""
    return {name: value for name, value in environ.items() if name not in _LOCATION}


def nul_ended(paths: Iterable[str]) -> bytes:
    """A list of paths as git reads one under `-z`."""
    return b"".join(os.fsencode(path) + b"\0" for path in paths)


def _own_environment() -> dict[str, str]:
    return without_location(os.environ)


@dataclass(frozen=True)
class Git:
    """Runs git in one folder, with no prompts, and by default with the repository's hooks off."""

    folder: str = "/"
    environ: Mapping[str, str] = field(default_factory=_own_environment)
    mask: Callable[[str], str] = str
    on_tick: runner.OnTick | None = None
    hooks: bool = False
    # Whether to run on the caller's terminal, where a signing program or ssh can ask for a passphrase.
    terminal: bool = False
    timeout: float = runner.TIMEOUT

    def at(self, folder: str) -> "Git":
        """Return a `Git` for the top folder of a repository. It never searches parent folders for another one."""
        return replace(self, folder=folder).setting(GIT_CEILING_DIRECTORIES=os.path.dirname(folder))

    def of(self, repository: Repository) -> "Git":
        """Return a `Git` for the repository's main checkout."""
        git = self.at(repository.root)
        # Set GIT_DIR explicitly, or `safe.bareRepository` may make git refuse a bare repository.
        return git.setting(GIT_DIR=repository.git_dir) if repository.bare else git

    def setting(self, **variables: str) -> "Git":
        return replace(self, environ={**self.environ, **variables})

    def attempt(self, *args: str, feed: bytes | None = None) -> tuple[int | None, bytes, bytes]:
        """Run git, and return its exit code (None on timeout), stdout and stderr, even if it failed."""
        out: list[bytes] = []
        code, err = self.stream(*args, feed=feed, sink=out.append)
        return code, b"".join(out), err

    def stream(
        self, *args: str, feed: bytes | None, sink: Callable[[bytes], object]
    ) -> tuple[int | None, bytes]:
        """Run git as `attempt` does, but pass its stdout to `sink` as it comes."""
        err: list[bytes] = []
        result = runner.run(
            [
                "git",
                *(() if self.hooks else _NO_HOOKS),
                "-c",
                "core.fsmonitor=false",
                *args,
            ],
            cwd=self.folder,
            # No optional locks: a status must not take the index from under an agent.
            environ={**self.environ, "GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0"},
            out=sink,
            err=err.append,
            feed=feed,
            on_tick=self.on_tick,
            terminal=self.terminal,
            timeout=self.timeout,
        )
        if result.code is None:
            err.append(
                f"\ngit, or one of its hooks, was stopped after {durations.spell(self.timeout)}".encode()
            )
        return result.code, b"".join(err)

    def run(self, *args: str, feed: bytes | None = None, accept: tuple[int, ...] = (0,)) -> bytes:
        return self.run_with_warnings(*args, feed=feed, accept=accept)[0]

    def run_with_warnings(
        self, *args: str, feed: bytes | None = None, accept: tuple[int, ...] = (0,)
    ) -> tuple[bytes, bytes]:
        code, out, err = self.attempt(*args, feed=feed)
        if code not in accept:
            # A checkout does not say why it could not write, and has freed the room again by now.
            if b"No space left" in err or b"unable to write file" in err:
                raise disk_full(f"git could not write in {self.folder}")
            reason = "it ran out of time" if code is None else self.mask(os.fsdecode(err).strip())[-2000:]
            raise Refusal(
                Code.GIT_FAILED,
                f"git {shlex.join(args[:8])} failed in {self.folder}:\n{reason}",
                hint=shlex.join(["git", "-C", self.folder, "status"]),
            )
        return out, err

    def text(self, *args: str, feed: bytes | None = None) -> str:
        return os.fsdecode(self.run(*args, feed=feed)).removesuffix("\n")

    def maybe(self, *args: str) -> str | None:
        """Run git and return its output, or None if it failed."""
        code, out, _ = self.attempt(*args)
        return os.fsdecode(out).removesuffix("\n") if code == 0 else None

    def paths(
        self, *args: str, feed: Iterable[str] | None = None, accept: tuple[int, ...] = (0,)
    ) -> list[str]:
        """Run a git command that was given `-z`, and return the NUL-separated items of its output."""
        data = None if feed is None else nul_ended(feed)
        return os.fsdecode(self.run(*args, feed=data, accept=accept)).split("\0")[:-1]
