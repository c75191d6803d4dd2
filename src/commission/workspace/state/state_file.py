"""`workspaces.json`: every workspace and spare of one store on this machine."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from commission.home import Home
from commission.host.locks import Lock
from commission.refusal import Code, Refusal, command, is_disk_full
from commission.workspace.state import disk_reserve, files
from commission.workspace.state.records import FOLDER_PREFIX, Workspace, state_path

VERSION = 1


@dataclass(frozen=True)
class _Versioned:
    version: int


@dataclass(frozen=True)
class _File(_Versioned):
    store: str
    workspaces: list[Workspace]


_FILE = TypeAdapter(_File)


class State:
    """Reads and writes the state file.

    Each record is mirrored in its worktree's admin folder, and a lost file is rebuilt from those mirrors.
    """

    def __init__(
        self,
        home: Home,
        git_dirs: Callable[[], Iterable[str]],
        slugs: Callable[[list[str]], Mapping[str, str] | None],
    ) -> None:
        """`slugs` gives the slugs of those tasks that the store has, or None if it cannot tell."""
        self.home = home
        self.path = state_path(home)
        self._git_dirs, self._slugs = git_dirs, slugs
        self._raw = b""
        self._records: dict[str, Workspace] = {}
        self._orphans: dict[str, Workspace] = {}
        self._known_slugs = {""}

    def orphans(self) -> list[Workspace]:
        """The workspaces of tasks that the store lacks, because it was deleted or replaced.

        A new task may have the same id, so nothing else shows these records. They stay in the file, and count
        again if their store comes back.
        """
        self.all()
        return list(self._orphans.values())

    def forget_orphan(self, workspace_id: str) -> None:
        with self.edit() as records:
            self._orphans.pop(workspace_id, None)
            self._save(dict(records))

    def all(self) -> Mapping[str, Workspace]:
        if not self._load():
            with self.edit():
                pass
        return self._records

    def for_task(self, task: str) -> Workspace | None:
        return next((each for each in self.all().values() if each.task and each.task == task), None)

    def containing(self, path: str) -> Workspace | None:
        return next((each for each in self.all().values() if each.contains(path)), None)

    @contextmanager
    def edit(self) -> Iterator[dict[str, Workspace]]:
        """Change the records under the file's lock. Nothing slow belongs inside."""
        with Lock(f"{self.home.private('run')}/state.lock"):
            if not self._load():
                self._set_orphans_apart(self._rebuild().values())
                self._save(self._records)
            before = self._records
            records = dict(before)
            yield records
            changed = [each for each in records.values() if before.get(each.id) is not each]
            if changed or len(records) != len(before):
                self._save(records)
            for each in changed:
                if each.phase.settled or each.id not in before or each.phase is not before[each.id].phase:
                    self.mirror(each)

    def update(self, workspace_id: str, **changes: Any) -> Workspace:
        with self.edit() as records:
            records[workspace_id] = replace(records[workspace_id], **changes)
            return records[workspace_id]

    def remove(self, workspace_id: str, successor: Workspace | None = None) -> None:
        with self.edit() as records:
            records.pop(workspace_id, None)
            if successor:
                records[successor.id] = successor
        self.remove_lock(workspace_id)

    def remove_lock(self, name: str) -> None:
        """Delete a lock's file, once the state tells anyone who still waits on it that there is nothing to do."""
        Path(self.lock(name).path).unlink(missing_ok=True)

    def lock(self, name: str) -> Lock:
        """Return the lock of this name. Whoever builds, changes or removes a workspace locks its id."""
        return Lock(f"{self.home.private('run', 'locks')}/{name}")

    def mirror(self, workspace: Workspace) -> None:
        # There may be no worktree yet, or no room; either way the state file itself has the record.
        with suppress(OSError):
            files.publish(f"{workspace.admin}/commission.json", self._dump([workspace]))

    def mirrored(self) -> dict[str, Workspace]:
        records = {}
        for git_dir in self._git_dirs():
            for mirror in Path(git_dir).glob(f"worktrees/{FOLDER_PREFIX}*/commission.json"):
                with suppress(FileNotFoundError):
                    content = self._parse(mirror.read_bytes())
                    for each in content.workspaces if content and content.store == self.home.db else ():
                        # A copy of a repository has copies of the original's mirrors.
                        if each.repository.git_dir == git_dir:
                            records[each.id] = each
        return records

    def readmit(self, workspace_id: str) -> None:
        """Put a record that the state file has lost back into it, from the record's mirror."""
        with self.edit() as records:
            if lost := self.mirrored().get(workspace_id):
                records.setdefault(workspace_id, lost)

    def _load(self) -> bool:
        try:
            with open(self.path, "rb", buffering=0) as file:
                raw = file.readall()
        except FileNotFoundError:
            return False
        if raw != self._raw or not raw:
            content = self._parse(raw)
            if content is None:
                return False
            self._set_orphans_apart(content.workspaces)
            self._raw = raw
        elif self._orphans:
            self._set_orphans_apart([*self._records.values(), *self._orphans.values()])
        return True

    def _set_orphans_apart(self, records: Collection[Workspace]) -> None:
        if unknown := [each for each in records if each.task and each.slug not in self._known_slugs]:
            slugs = self._slugs([each.task for each in unknown])
            self._known_slugs.update((each.slug for each in unknown) if slugs is None else slugs.values())
        self._orphans = {each.id: each for each in unknown if each.slug not in self._known_slugs}
        self._records = {each.id: each for each in records if each.id not in self._orphans}

    def _parse(self, raw: bytes) -> _File | None:
        content: _File | None = None
        try:
            content = _FILE.validate_json(raw)
            version = content.version
        except ValidationError:
            try:
                version = TypeAdapter(_Versioned).validate_json(raw).version
            except ValidationError:
                return None
        if version > VERSION:
            raise Refusal(
                Code.STORE_TOO_NEW,
                f"{self.path} has version {version}, and this commission reads {VERSION}: upgrade it",
                hint=command("--version"),
            )
        return content

    def _rebuild(self) -> dict[str, Workspace]:
        with suppress(FileNotFoundError):
            os.replace(self.path, self.path + ".damaged")
        return self.mirrored()

    def _save(self, records: dict[str, Workspace]) -> None:
        raw = self._dump((self._orphans | records).values())
        aside = f"{self.home.run}/state.new"
        try:
            files.publish(self.path, raw, aside=aside)
        except OSError as error:
            if not is_disk_full(error) or not disk_reserve.release(self.home):
                raise
            files.publish(self.path, raw, aside=aside)
        self._raw, self._records = raw, records

    def _dump(self, records: Iterable[Workspace]) -> bytes:
        return (
            _FILE.dump_json(_File(VERSION, self.home.db, list(records)), exclude_defaults=True, by_alias=True)
            + b"\n"
        )
