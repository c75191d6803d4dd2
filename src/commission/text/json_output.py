"""Results as JSON, the same through every surface."""

import json
from datetime import datetime


def _plain(value: object) -> object:
    return value.isoformat(timespec="microseconds")[:-6] + "Z" if isinstance(value, datetime) else vars(value)


spaced = json.JSONEncoder(default=_plain).encode
compact = json.JSONEncoder(default=_plain, separators=(",", ":"), check_circular=False).encode
