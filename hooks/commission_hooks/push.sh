#!/bin/sh
# Pushes the commit that was verified to the task's branch. After a rebase it replaces what was pushed before,
# but never someone else's commits.
set -eu
ref=refs/heads/$COMMISSION_BRANCH
theirs=$(git rev-parse -q --verify "refs/remotes/$COMMISSION_REMOTE/$COMMISSION_BRANCH" || true)
# What the remote has may be replaced only if this branch has had all of it at some time.
lease=--force-with-lease=$ref:$theirs
if [ -n "$theirs" ] && [ -n "$(git rev-list -1 "$theirs" --not "$ref" $(git rev-list -g "$ref"))" ]; then
    lease=--no-force-with-lease
fi
exec git push --quiet --no-follow-tags "$lease" -- "$COMMISSION_REMOTE" "$COMMISSION_COMMIT:$ref"
