"""Python loads this at its start when this folder is on PYTHONPATH."""

import as_macos  # noqa: F401
