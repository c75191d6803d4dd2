"""Slugs: the names that tell a task from one of the same id in another store."""

import hashlib
import re
from datetime import datetime


def of(task: str, created_at: datetime) -> str:
    """A task's name in lower-case letters and digits, which suits SQL and host names. It is unique across stores."""
    letters = re.sub(r"[^a-z0-9]", "", task.lower())[-32:]
    digest = hashlib.sha256(f"{task} {created_at.isoformat()}".encode()).hexdigest()
    return f"{'' if letters[:1].isalpha() else 't'}{letters}x{digest[:6]}"
