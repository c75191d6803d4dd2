#!/bin/sh
# Installs a pnpm project, exactly as locked.
#
# detect: pnpm-lock.yaml
# inputs: pnpm-lock.yaml pnpm-workspace.yaml package.json .npmrc
# builds if package.json,packages/*/package.json,apps/*/package.json has "(prepare|prepublish|(pre|post)?install)":\s*"(?!(husky( install)?|lefthook install|simple-git-hooks|npx only-allow \w+)")
# offer web: `pnpm run dev --port $PORT` if package.json has "dev":\s*"(vite|next|nuxt|nuxi|astro)\b[^"&;|]*"
# offer verify: `pnpm test` if package.json has "test":\s*"(?!echo)
set -eu
exec pnpm install --frozen-lockfile --prefer-offline
