"""Merging into another program's settings, and taking out again exactly what was merged."""

import copy
import json
import os
import shlex
import stat
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from commission.refusal import Code, Refusal
from commission.text import json_input
from commission.workspace.state import files


@dataclass(frozen=True)
class SettingsChange:
    path: str
    before: dict[str, Any]
    after: dict[str, Any]
    # The part of `after` that is ours.
    added: dict[str, Any]


def plan(
    path: str, earlier: Mapping[str, Any] | None, wanted: Mapping[str, Any], *, remove: bool
) -> SettingsChange:
    """Work out, without writing, the change that merges `wanted` into a settings file or removes it.

    `earlier` is what was added the last time, if that is known. It is taken out first.
    """
    try:
        raw = Path(path).read_bytes() if os.path.exists(path) else b""
        before = _parse(path, raw)
        after = copy.deepcopy(before)
        _take_out(after, earlier if earlier is not None else wanted if remove else {})
        return SettingsChange(path, before, after, {} if remove else _merge(after, wanted, "the top level"))
    except (ValueError, OSError) as error:
        form = "TOML" if _is_toml(path) else "plain JSON with no comments"
        raise Refusal(
            Code.BAD_CONFIG,
            f"cannot change {path}, which has to be {form}: {error}",
            missing=[] if remove else [f"to add by hand: {_serialize(path, wanted)}"],
            hint=shlex.join(["cat", "-n", path]),
        ) from None


def carry_out(planned: SettingsChange) -> bool:
    """Write a planned change, and return whether the file changed.

    If the file is a symlink, as into someone's dotfiles, its target is written and the symlink stays.
    """
    if planned.after == planned.before:
        return False
    target = Path(os.path.realpath(planned.path))
    if not _serialize(planned.path, planned.after).strip("{}\r\n") and not os.path.islink(planned.path):
        target.unlink()
        return True
    target.parent.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o600
    files.publish(target, _serialize(planned.path, planned.after).encode(errors="backslashreplace"))
    target.chmod(mode)
    return True


def _is_toml(path: str) -> bool:
    return path.endswith(".toml")


def _parse(path: str, raw: bytes) -> Any:
    if _is_toml(path):
        import tomlkit

        # tomlkit preserves the user's comments and layout.
        return tomlkit.parse(raw.decode("utf-8-sig"))
    return json_input.load(raw) if raw.strip() else {}


def _serialize(path: str, content: Mapping[str, Any]) -> str:
    if _is_toml(path):
        import tomlkit

        return tomlkit.dumps(content)
    return json.dumps(content, indent=2, ensure_ascii=False) + "\n"


def _merge(present: Any, wanted: Mapping[str, Any], place: str) -> dict[str, Any]:
    """Add to `present` what it lacks of `wanted`, and return what was added. The user's values stay."""
    if not isinstance(present, dict):
        raise ValueError(f"{place} is not an object")
    added: dict[str, Any] = {}
    for key, value in wanted.items():
        if key not in present:
            present[key], added[key] = copy.deepcopy(value), value
        elif isinstance(value, Mapping):
            added |= {key: inner} if (inner := _merge(present[key], value, key)) else {}
        elif isinstance(value, list):
            if not isinstance(present[key], list):
                raise ValueError(f"{key} is not an array")
            lacking = [item for item in value if item not in present[key]]
            present[key] += lacking
            added |= {key: lacking} if lacking else {}
    return added


def _take_out(present: Any, added: Mapping[str, Any]) -> None:
    if not isinstance(present, dict):
        return
    for key in added.keys() & present.keys():
        if isinstance(added[key], Mapping):
            _take_out(present[key], added[key])
        elif isinstance(added[key], list) and isinstance(present[key], list):
            present[key] = [item for item in present[key] if item not in added[key]]
    ours = [key for key in added.keys() & present.keys() if present[key] in ({}, [])]
    # Remove a plain value, such as a format's version, only if nothing else remains beside it: what the user
    # has added since may need it.
    plain = [key for key in present.keys() - ours if key in added and present[key] == added[key]]
    for key in ours + (plain if len(ours) + len(plain) == len(present) else []):
        del present[key]
