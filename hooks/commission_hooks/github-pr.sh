#!/bin/sh
# Pushes the task's branch, and opens a pull request on GitHub unless it has an open one. Needs gh and push.sh.
set -eu
command -v gh >/dev/null || { echo "gh is not installed" >&2; exit 1; }
sh "$(dirname "$0")/push.sh"

# Someone's fork may have a branch of the same name.
url=$(gh pr list --head="$COMMISSION_BRANCH" --base="$COMMISSION_BASE" --state=open \
    --json=url,isCrossRepository --jq='map(select(.isCrossRepository | not))[0].url // empty')
if [ -n "$url" ]; then
    echo "$url"
else
    gh pr create --head="$COMMISSION_BRANCH" --base="$COMMISSION_BASE" \
        --title="$COMMISSION_TITLE" --body-file="$COMMISSION_BODY"
fi
