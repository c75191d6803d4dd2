#!/bin/sh
# Installs a uv project into .venv, exactly as locked, with its members and its extras and groups for development.
#
# ecosystem: python
# inputs: uv.lock pyproject.toml .python-version uv.toml
# incremental: yes
set -eu
. "$(dirname "$0")/shared/python.sh"
need uv
unset UV_NO_DEV UV_NO_EDITABLE UV_LOCKED UV_FROZEN
if ! is_tracked uv.lock; then
    preserve uv.lock
    uv lock
fi

# uv builds a local package again only when its metadata changes, so its compiled parts would go stale.
options=$(tr -d '\r' <uv.lock | awk -F '"' -v wanted="^($for_development)\$" '
    /^\[/ { section = $0 }
    section == "" && /(extra|group) = / { conflicting[$4] = 1 }
    section == "[manifest]" && /^[a-z]/ { listing = /^members/ }
    section == "[manifest]" && listing { members[$2] = 1 }
    section == "[[package]]" && /^name = / { name = $2; ours = 0 }
    section == "[[package]]" && /^source = . (editable|directory|virtual) = / {
        ours = $2 == "." || name in members
        if (!/virtual = /) print "--reinstall-package=" name
    }
    { split($0, words, " "); key = words[1] }
    key !~ wanted || key in conflicting { next }
    ours && section == "[package.optional-dependencies]" { print "--extra=" key }
    ours && section == "[package.dev-dependencies]" { print "--group=" key }
    section == "[manifest.dependency-groups]" { print "--group=" key }
')

# Extensions are compiled beside their sources. The last ones must not stand in for one that no longer builds.
extensions() { git -c core.quotePath=false ls-files --others --exclude=.venv -- '*.so'; }
built=.venv/built-extensions
if [ -f $built ]; then
    while IFS= read -r file; do is_tracked "$file" || rm -f -- "$file"; done <$built
fi
others=$(extensions)
uv sync --frozen --all-packages $options
extensions | grep -vxF -e "${others:-/}" >$built || true
