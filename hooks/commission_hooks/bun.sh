#!/bin/sh
# Installs a Bun project, exactly as locked. If it has no lock file, none is written.
#
# ecosystem: node
# movable: shared/node_tools.sh
# inputs: bun.lock bun.lockb package.json bunfig.toml .npmrc
set -eu
. "$(dirname "$0")/shared/node.sh"
need bun
# bunfig.toml may ask for a yarn.lock as well.
preserve bun.lock bun.lockb yarn.lock
if is_tracked bun.lock || is_tracked bun.lockb; then
    bun install --frozen-lockfile
else
    bun install --no-save
fi
