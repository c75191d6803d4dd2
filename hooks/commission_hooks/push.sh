#!/bin/sh
# Pushes the task's branch. After a rebase it replaces what was pushed before, but never someone else's commits.
#
# hook: submit
set -eu
ref=refs/heads/$COMMISSION_BRANCH
exec git push --quiet --force-with-lease --force-if-includes -- "$COMMISSION_REMOTE" "$ref:$ref"
