#!/bin/sh
# Installs a pnpm project, exactly as locked. If it has no lock file, none is left behind.
#
# ecosystem: node
# inputs: pnpm-lock.yaml pnpm-workspace.yaml package.json .npmrc
set -eu
. "$(dirname "$0")/shared/node.sh"
need pnpm
if ! is_tracked pnpm-lock.yaml; then
    preserve pnpm-lock.yaml pnpm-workspace.yaml
    pnpm install --no-frozen-lockfile
    exit
fi
# pnpm adds the packages whose scripts it has not run to this file.
preserve pnpm-workspace.yaml
# Below a monorepo that it is no member of, a project would otherwise get the monorepo installed instead.
if [ -f pnpm-workspace.yaml ]; then set --; else set -- --ignore-workspace; fi
pnpm install --frozen-lockfile --prefer-offline "$@"
