#!/bin/sh
# Installs a project of Yarn 1 or of a later Yarn, exactly as locked.
#
# ecosystem: node
# movable: shared/node_tools.sh
# inputs: yarn.lock package.json .yarnrc .yarnrc.yml .npmrc
set -eu
. "$(dirname "$0")/shared/node.sh"
need yarn
version=$(yarn --version)
case $version in
    1.*)
        if grep -qs '^__metadata:' yarn.lock; then
            echo "yarn.lock is from Yarn 2 or later, but this is Yarn $version. Run: corepack enable" >&2
            exit 1
        fi
        if is_tracked yarn.lock; then lock=--frozen-lockfile; else lock=--no-lockfile; fi
        yarn install "$lock" --production=false --non-interactive
        ;;
    *)
        # Yarn rewrites these in its own style, even when it may not change the lock file.
        preserve package.json .yarnrc.yml
        hide node_modules .yarn .yarn/cache .yarn/unplugged
        # It runs nothing without a lock file, so it may write one if git ignores that.
        if git check-ignore -q yarn.lock; then yarn install --no-immutable; else yarn install --immutable; fi
        ;;
esac
