#!/bin/sh
# Makes .venv and installs requirements.txt, and requirements-dev.txt if there is one.
# PYTHON chooses the interpreter.
#
# detect: requirements.txt
# unless: uv.lock
# inputs: requirements*.txt requirements/*.txt constraints*.txt pyproject.toml setup.py setup.cfg .python-version
# builds if requirements*.txt,requirements/*.txt has (?m)^\s*(\.|[\w-]+/|(\S+\s*@\s*)?file:)
# offer verify: `.venv/bin/pytest` if requirements*.txt has (?m)^pytest(?![\w-])
set -eu
"${PYTHON:-python3}" -m venv .venv
# Keeps the environment out of `git status`, whatever the repository ignores.
echo '*' > .venv/.gitignore
set -- -r requirements.txt
if [ -f requirements-dev.txt ]; then set -- "$@" -r requirements-dev.txt; fi
exec .venv/bin/python -m pip install --disable-pip-version-check --no-input "$@"
