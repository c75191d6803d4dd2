#!/bin/sh
# Installs an npm project, exactly as locked.
#
# detect: package-lock.json npm-shrinkwrap.json
# unless: pnpm-lock.yaml
# inputs: package-lock.json npm-shrinkwrap.json package.json .npmrc
# builds if package.json,packages/*/package.json,apps/*/package.json has "(prepare|prepublish|(pre|post)?install)":\s*"(?!(husky( install)?|lefthook install|simple-git-hooks|npx only-allow \w+)")
# offer web: `npm run dev -- --port $PORT` if package.json has "dev":\s*"(vite|next|nuxt|nuxi|astro)\b[^"&;|]*"
# offer verify: `npm test` if package.json has "test":\s*"(?!echo)
set -eu
# Not --prefer-offline: with a stale list of versions in its cache, npm would deny that a locked one exists.
exec npm ci --no-audit --no-fund
