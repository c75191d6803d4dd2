"""A workspace's log: one file and its predecessor, so its size is bounded. Keepers load this."""

import os
import time
from _collections_abc import Callable, Generator, Iterator

LIMIT = 8 << 20


class Log:
    """Appends masked output. A full disk loses lines of the log, but stops no agent or hook."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._file: int | None = None

    def write(self, data: bytes) -> None:
        try:
            if self._file is None:
                self._file = os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.write(self._file, data)
            status = os.fstat(self._file)
            if status.st_size >= LIMIT:
                self.close()
                # Another writer may have rotated the log already.
                if os.stat(self.path).st_ino == status.st_ino:
                    self._rotate()
        except OSError:
            self.close()

    def remark(self, text: str) -> None:
        self.write(f"[commission {time.strftime('%Y-%m-%d %H:%M:%S')}] {text}\n".encode(errors="replace"))

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _rotate(self) -> None:
        # Renaming over a file makes ext4 write the new one to disk at once, which is slow.
        if os.path.exists(older(self.path)):
            os.unlink(older(self.path))
        os.rename(self.path, older(self.path))


def older(path: str) -> str:
    return path + ".1"


def remove(path: str) -> None:
    for each in (path, older(path)):
        if os.path.exists(each):
            os.unlink(each)


def of_services(path: str) -> dict[str, str]:
    """The logs of a task's services, by name, given the task's own log."""
    folder, name = os.path.split(path)
    start = name.removesuffix(".log") + "+"
    names = (each.removesuffix(".1") for each in sorted(os.listdir(folder)) if each.startswith(start))
    return {each.removeprefix(start).removesuffix(".log"): f"{folder}/{each}" for each in names}


def remove_all(path: str) -> None:
    for each in (path, _slug_file(path), *of_services(path).values()):
        remove(each)


def assign(path: str, slug: str) -> None:
    """Note which task the logs at this path are of. Those of another store's task with the same id are removed."""
    try:
        with open(_slug_file(path)) as file:
            if file.read() in (slug, ""):
                return
        remove_all(path)
    except FileNotFoundError:
        pass
    try:
        with open(_slug_file(path), "w") as file:
            file.write(slug)
    except OSError:
        return  # A full disk stops no command.


def _slug_file(path: str) -> str:
    return path + ".task"


def read(path: str, growing: Callable[[], bool] = lambda: False) -> Iterator[bytes]:
    """Yield the log from its start, and keep following it while `growing` says that more may come."""
    yield from _follow(older(path), lambda: False)
    while (yield from _follow(path, growing)):
        pass


def _follow(path: str, growing: Callable[[], bool]) -> Generator[bytes, None, bool]:
    """Yield the contents of one log file. Return True if it ended because the log was rotated."""
    while not os.path.exists(path):
        if not growing():
            return False
        time.sleep(0.1)
    with open(path, "rb", buffering=0) as file:
        while True:
            # Look first and read second, so that nothing written in between is missed.
            more = growing()
            try:
                rotated = not os.path.samestat(os.stat(path), os.fstat(file.fileno()))
            except FileNotFoundError:
                rotated = True
            while data := file.read(1 << 16):
                yield data
            if rotated:
                return True
            if not more:
                return False
            time.sleep(0.1)


def tail(path: str, size: int = 8192) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            file.seek(max(0, os.fstat(file.fileno()).st_size - size))
            return file.read(size)
    except FileNotFoundError:
        return b""
