"""Noticing that env files have changed while a command runs. Keepers load this, so it stays light."""

import os
import time
from _collections_abc import Callable, Collection, Mapping

from commission.host.signatures import Signature, signature

Masks = Mapping[bytes, bytes]

# A file system's clock is coarse: a folder that has just changed can change again under the same time.
_CLOCK_TICK_NS = 50_000_000


class SecretWatch:
    def __init__(
        self,
        folders: Collection[str],
        names: Collection[str],
        load: Callable[[list[str]], Masks],
        seen: object = None,
    ) -> None:
        """Watch the files of these names in each folder, and the env files beside them and at its top.

        `load` reads files. `seen` is that attribute of an earlier watch, whose news is not repeated.
        """
        self._named = {os.path.join(folder, name) for folder in folders for name in names}
        self._folders = sorted({*folders, *map(os.path.dirname, self._named)})
        self._load = load
        self._listed: list[Signature] = []
        self._paths: list[str] = []
        self.seen = seen

    def _files(self) -> list[str]:
        """The env files, some of which may not exist."""
        listed = [_signature(folder) for folder in self._folders]
        if listed != self._listed:
            loose = (f"{folder}/{name}" for folder in self._folders for name in env_files_in(folder))
            settled = all(each[-1] < time.time_ns() - _CLOCK_TICK_NS for each in listed if each)
            self._listed, self._paths = listed if settled else [], sorted({*self._named, *loose})
        return self._paths

    def news(self) -> Masks | None:
        """Return all that is to be masked, or None if no env file has changed since the last call."""
        now = [(path, _signature(path)) for path in self._files()]
        if now == self.seen:
            return None
        self.seen = now
        return self._load(self._paths)


def _signature(path: str) -> Signature:
    try:
        return signature(path, follow=True)
    except OSError:
        # A file that cannot be reached must not stop a command's output.
        return []


def env_files_in(folder: str) -> list[str]:
    try:
        return [name for name in os.listdir(folder) if name.startswith(".env")]
    except OSError:
        return []
