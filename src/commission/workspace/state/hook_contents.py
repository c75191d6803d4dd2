"""Digests of the files that hooks made. One that is written again with the same bytes is still the hook's."""

import hashlib
import json
import os
import stat
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from commission.workspace.state import files
from commission.workspace.state.records import Workspace

_RECORD = "commission-hook-contents.json"
# A larger file is not read, and counts as changed whenever it has been written.
_LARGEST = 1 << 24


def note(workspace: Workspace, paths: Iterable[str]) -> None:
    if digests := {path: digest for path in paths if (digest := _digest(workspace.folder / path))}:
        record = Path(workspace.admin, _RECORD)
        files.publish(record, json.dumps(_noted(record) | digests).encode())


def are_unchanged(workspace: Workspace, path: str) -> bool:
    noted = _noted(Path(workspace.admin, _RECORD)).get(path)
    return noted is not None and noted == _digest(workspace.folder / path)


def _noted(record: Path) -> dict[str, str]:
    return _read(record, *signature) if (signature := files.signature(record)) else {}


@lru_cache(maxsize=8)
def _read(record: Path, *_signature: int) -> dict[str, str]:
    try:
        return dict(json.loads(record.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _digest(path: Path) -> str | None:
    try:
        status = os.lstat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > _LARGEST:
            return None
        return f"{status.st_mode & stat.S_IXUSR}-{hashlib.sha256(path.read_bytes()).hexdigest()}"
    except OSError:
        return None
