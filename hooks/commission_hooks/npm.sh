#!/bin/sh
# Installs an npm project, exactly as locked. If it has no lock file, none is written.
#
# ecosystem: node
# movable: shared/node_tools.sh
# inputs: package-lock.json npm-shrinkwrap.json package.json .npmrc
set -eu
. "$(dirname "$0")/shared/node.sh"
need npm
# Not --prefer-offline: with a stale list of versions in its cache, npm would deny that a locked one exists.
if is_tracked package-lock.json || is_tracked npm-shrinkwrap.json; then
    npm ci --include=dev --no-audit --no-fund
else
    npm install --no-package-lock --include=dev --no-audit --no-fund
fi
