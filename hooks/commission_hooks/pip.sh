#!/bin/sh
# Makes .venv, and installs the requirements files and the project itself, with its extras and groups for development.
# PYTHON chooses the interpreter.
#
# ecosystem: python
# inputs: *requirements*.txt requirements tests/requirements.txt test/requirements.txt constraints*.txt
# inputs: pyproject.toml setup.py setup.cfg tox.ini .python-version
set -eu
. "$(dirname "$0")/shared/python.sh"
.venv/bin/python -I -m pip --version >/dev/null 2>&1 || "${PYTHON:-python3}" -m venv .venv
.venv/bin/python -I -B "$(dirname "$0")/shared/pip_install.py"
