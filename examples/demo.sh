#!/bin/sh
# Watch a fleet of scripted agents work through 40 tasks, in a repository and a store that are made for the purpose.
# Options are passed on to `commission fleet`.
set -eu
examples=$(cd "$(dirname "$0")" && pwd)
demo=${DEMO_FOLDER:-$(mktemp -d)}
export COMMISSION_DB="$demo/data/commission.db"

git init --quiet --initial-branch main "$demo/shop"
cd "$demo/shop"
git config user.name demo
git config user.email demo@example.invalid
echo 'The news' >NEWS
echo '! grep -rs broken parts' >check
echo '{"workspace": {"hooks": {"verify": ["sh check"]}}}' >.commission.json
git add --all
git commit --quiet --message Start

commission trust --yes >/dev/null
python3 "$examples/backlog.py" | commission apply - >/dev/null
echo "To look around: cd $demo/shop; export COMMISSION_DB=$COMMISSION_DB" >&2
exec commission fleet --agents 8 --land "$@" -- python3 "$examples/agent.py"
