"""Locks between processes. The kernel releases a lock when its process dies, so none goes stale."""

import fcntl
import os


class Lock:
    """An exclusive lock on a file. `with` waits for the lock, unless this object has already acquired it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._held: int | None = None

    def acquire(self, *, wait: bool = True) -> bool:
        if self._held is None:
            file = os.open(self.path, os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(file, fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._held = file
            except BlockingIOError:
                return False
            finally:
                if self._held is None:
                    os.close(file)
        return True

    def release(self) -> None:
        if self._held is not None:
            os.close(self._held)
            self._held = None

    def __enter__(self) -> "Lock":
        self.acquire()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.release()
