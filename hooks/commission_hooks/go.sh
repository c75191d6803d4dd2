#!/bin/sh
# Downloads the modules that a Go module or workspace needs, unless they are vendored.
#
# ecosystem: go
# inputs: go.mod go.sum go.work go.work.sum
set -eu
. "$(dirname "$0")/shared/install.sh"
need go
# An inherited path names another checkout's workspace.
if [ "${GOWORK:-}" != off ]; then unset GOWORK; fi
preserve go.mod go.sum go.work go.work.sum
[ -f vendor/modules.txt ] || go mod download
