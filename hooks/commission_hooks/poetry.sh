#!/bin/sh
# Installs a Poetry project into .venv, exactly as locked, with its extras and groups for development.
#
# ecosystem: python
# inputs: poetry.lock pyproject.toml poetry.toml .python-version
set -eu
. "$(dirname "$0")/shared/python.sh"
need poetry
export POETRY_VIRTUALENVS_CREATE=true POETRY_VIRTUALENVS_IN_PROJECT=true
preserve poetry.lock

# Poetry refuses an extra or a group that the project lacks, so they are read from the keys of pyproject.toml.
options=$(tr -d "\r\"' \t" <pyproject.toml | awk -F = -v wanted="^($for_development)\$" '
    /^\[[A-Za-z0-9_.-]+\](#|$)/ { table = substr($0, 2, index($0, "]") - 2); key = table }
    !/^\[/ { key = table "." $1 }
    {
        option = ""
        if (sub(/^(project\.optional-dependencies|tool\.poetry\.extras)\./, "", key)) option = "--extras="
        else if (sub(/^(dependency-groups|tool\.poetry\.group)\./, "", key)) option = "--with="
        sub(/\..*/, "", key)
        if (option && key ~ wanted && !seen[option key]++) print option key
    }
')
poetry install --no-interaction --no-root $options

# An application often has no package to install, and does not say so.
if ! said=$(poetry install --no-interaction --only-root 2>&1); then
    case $said in *"No file/folder found for package"*) exit 0 ;; esac
    printf '%s\n' "$said" >&2
    exit 1
fi
