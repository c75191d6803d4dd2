"""The values that may be neither shipped nor stored, and finding them in bytes. Task commands load this."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ahocorasick_rs import BytesAhoCorasick

from commission.workspace.config import secret_forms, secrets
from commission.workspace.state import files

_SHORTEST_WRAPPED = 16


class KnownSecrets:
    def __init__(self, names: Mapping[bytes, str]) -> None:
        """`names` maps each form of each value to the name of its variable."""
        self.names = names
        self.longest = max(map(len, names), default=0)
        self._forms = list(names)
        self._search = BytesAhoCorasick(self._forms) if names else None

    def found_in(self, data: bytes) -> set[bytes]:
        """The forms that are in the data. A long one is found across line breaks too, which `base64` makes."""
        joined = self._matches(data.translate(None, b"\r\n")) if b"\n" in data else ()
        return self._matches(data) | {form for form in joined if len(form) >= _SHORTEST_WRAPPED}

    def _matches(self, data: bytes) -> set[bytes]:
        matches = self._search.find_matches_as_indexes(data, overlapping=True) if self._search else ()
        return {self._forms[index] for index, _, _ in matches}


def load(
    folders: Iterable[str],
    env_files: Collection[str],
    environ: Mapping[str, str],
    public: Collection[str],
    harmless: Collection[str],
) -> KnownSecrets:
    """The secrets in the environment, and in each folder's `env_files` and the `.env*` files at its top."""
    paths = set()
    for folder in folders:
        with suppress(OSError):
            loose = (name for name in os.listdir(folder) if name.startswith(".env"))
            paths |= {f"{folder}/{name}" for name in (*loose, *env_files)}
    sources = tuple(
        (path, *files.signature(path, follow=True)) for path in sorted(paths) if os.path.isfile(path)
    )
    return _load(sources, tuple(environ.items()), tuple(public), tuple(harmless))


@lru_cache(maxsize=16)
def _load(
    sources: tuple[tuple[str, *tuple[int, ...]], ...],
    environ: tuple[tuple[str, str], ...],
    public: tuple[str, ...],
    harmless: tuple[str, ...],
) -> KnownSecrets:
    """Each source is a file's path followed by its signature, so a server reads a file again when it changes."""
    values: list[tuple[str, str]] = []
    for path, *_ in sources:
        # The parser is loaded only where there is a file for it.
        from commission.workspace.config import envfiles

        values += envfiles.possible_secrets(Path(path))
    return KnownSecrets(secret_forms.to_guard(secrets.among(values, dict(environ), public, harmless)))
