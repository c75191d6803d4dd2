#!/bin/sh
# Installs an npm project, exactly as locked.
#
# detect: package-lock.json npm-shrinkwrap.json
# unless: pnpm-lock.yaml
# inputs: package-lock.json npm-shrinkwrap.json package.json .npmrc
set -eu
exec npm ci --prefer-offline --no-audit --no-fund
