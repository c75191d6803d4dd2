#!/bin/sh
# Installs a pnpm project, exactly as locked.
#
# detect: pnpm-lock.yaml
# inputs: pnpm-lock.yaml pnpm-workspace.yaml package.json .npmrc
set -eu
exec pnpm install --frozen-lockfile --prefer-offline
