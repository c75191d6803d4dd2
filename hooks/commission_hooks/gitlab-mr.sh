#!/bin/sh
# Pushes the task's branch, and opens a merge request on GitLab unless it has an open one. Needs glab and push.sh.
set -eu
command -v glab >/dev/null || { echo "glab is not installed" >&2; exit 1; }
sh "$(dirname "$0")/push.sh"

open=$(glab mr list --source-branch="$COMMISSION_BRANCH" --target-branch="$COMMISSION_BASE" --output=json)
url=$(printf '%s\n' "$open" | grep -o '"web_url": *"[^"]*/merge_requests/[0-9]*"' | head -n 1 | cut -d '"' -f 4)
if [ -n "$url" ]; then
    echo "$url"
else
    # GitLab carries out a line that starts with a slash as a command, such as /merge.
    glab mr create --source-branch="$COMMISSION_BRANCH" --target-branch="$COMMISSION_BASE" \
        --title="$COMMISSION_TITLE" --description="$(sed 's|^/|\\/|' "$COMMISSION_BODY")" --no-editor --yes
fi
