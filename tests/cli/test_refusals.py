"""Every refusal is provoked through the command, and its hint is run."""

import json
import subprocess

import pytest

from commission.refusal import Code
from support.plugins import PLUGIN, install

PRELUDE = """
c() { commission "$@"; }
agent() { COMMISSION_ACTOR=agent commission "$@"; }
config() { echo "{\\"workspace\\": {\\"pool\\": 0, $1}}" > .commission.json; }
trusted() { config "$1"; c trust --yes; }
there() { (cd "$(c ws path shop-1)" && eval "$1"); }
c add First
"""
WORK = "c ws up shop-1; there 'touch new; git add new; git commit -qm New'"
AS_A_PERSON = "env -u COMMISSION_OWNER -u COMMISSION_ACTOR"
# What leads up to the refusal, and the command that is refused.
CASES = {
    Code.USAGE: ("", "c add"),
    Code.INVALID: ("", "c cancel shop-1"),
    Code.NOT_FOUND: ("", "c add Second --gate shipped"),
    Code.NO_REPOSITORY: ("cd $HOME", "c add Second"),
    Code.STORE_TOO_NEW: ("""echo '{"version": 99}' > "$OUT/data/workspaces.json" """, "c ws list"),
    Code.STORE_UNUSABLE: ("", "COMMISSION_DB=$PWD/app.py c list"),
    Code.NOT_EMPTY: ("c backup ../copy", "c restore ../copy"),
    Code.VERSION_CONFLICT: ("c edit shop-1 -p 0", "c edit shop-1 --title Late --if-version 1"),
    Code.RETRY_CONFLICT: ("c add One --idempotency-key k", "c add Two --idempotency-key k"),
    Code.CYCLE: ("c add Part --parent shop-1", "c link shop-1 --after shop-2"),
    Code.BLOCKED: ("c add Second --after shop-1", "c claim shop-2"),
    Code.ON_HOLD: ("c hold shop-1 -m Later", "c claim shop-1"),
    Code.UNANSWERED: ("c ask shop-1 Which?", "c claim shop-1"),
    Code.OPEN_CHILDREN: ("c add Part --parent shop-1", "c done shop-1"),
    Code.UNCHECKED_CRITERIA: ("c edit shop-1 --criterion Works", "c done shop-1"),
    Code.NEEDS_APPROVAL: ("c edit shop-1 --needs-approval", "agent done shop-1"),
    Code.MISSING_EVIDENCE: ("c gate set shipped test; c edit shop-1 --gate shipped", "c done shop-1"),
    Code.WRONG_STATUS: ("c done shop-1", "c claim shop-1"),
    Code.REWRITTEN: ("agent claim shop-1; c edit shop-1 --title Other", "agent done shop-1"),
    Code.TOO_LATE: (f"{WORK}; c ws land shop-1", "c reject shop-1 -m No"),
    Code.SECRET: ("echo API_KEY=sk4f9a8b7c6d5e > .env", "c note shop-1 sk4f9a8b7c6d5e"),
    Code.UNFIT_COMMIT: (
        """c ws up shop-1; there 'echo ">>>>>>> main" >> app.py; git commit -qam A'""",
        "c ws land shop-1",
    ),
    Code.UNSHOWN_COMMITS: (
        f"git branch old; git commit -q --allow-empty -m New; {WORK}",
        "c ws land shop-1 --into old",
    ),
    Code.DEQUEUED: (
        f"""trusted '"hooks": {{"verify": "{AS_A_PERSON} commission reject -m No"}}'; {WORK}""",
        "c ws land shop-1",
    ),
    Code.NOTHING_READY: ("c done shop-1", "c next --claim"),
    Code.HELD: ("c claim shop-1", "agent done shop-1"),
    Code.NOT_CLAIMED: ("", "c heartbeat shop-1"),
    Code.SUPERSEDED: ("c claim shop-1", "COMMISSION_CLAIM=c1_0 agent done shop-1"),
    Code.HUMAN_ONLY: ("", "agent approve shop-1"),
    Code.OWNER_ONLY: ("c edit shop-1 --owner someone --owner-only", "c claim shop-1"),
    Code.BAD_CONFIG: ("""config '"pol": 1' """, "c ws up shop-1"),
    Code.BAD_ENV_FILE: ("head -c 1100000 /dev/zero > .env", "c ws up shop-1"),
    Code.UNTRUSTED: ("""config '"hooks": {"setup": "true"}' """, "c trust"),
    Code.BAD_PROVIDER: ("", "c ws up shop-1"),
    Code.NO_WORKSPACE: ("", "c ws path shop-1"),
    Code.WORKSPACE_EXISTS: ("c ws up shop-1", "c ws up shop-1 --port web=1"),
    Code.BAD_REF: ("", "c ws up shop-1 --base nowhere"),
    Code.BASE_LACKS_BLOCKERS: (
        "c ws up shop-1; there 'touch new; git add new; git commit -qm New'; c done shop-1; c add Next --after shop-1",
        "c ws up shop-2",
    ),
    Code.PORT_TAKEN: (
        'c add Second; c ws up shop-2; eval "$(c ws env shop-2)"',
        "c ws up shop-1 --port web=$COMMISSION_PORT_WEB",
    ),
    Code.HOOK_FAILED: ("""trusted '"hooks": {"post_up": "false"}' """, "c ws up shop-1"),
    Code.STEP_FAILED: ("""config '"providers": {"bucket": {"fail": true}}' """, "c ws up shop-1"),
    Code.GIT_FAILED: ("", "c ws up shop-1 --branch main"),
    Code.UNSAVED_WORK: ("c ws up shop-1; there 'touch new'", "c ws down shop-1"),
    Code.NO_COMMITS: ("c ws up shop-1", "c ws land shop-1"),
    Code.CONFLICT: (
        "c ws up shop-1; there 'echo a > app.py; git commit -qam A'; echo b > app.py; git commit -qam B",
        "c ws land shop-1",
    ),
    Code.CHECKOUT_IN_THE_WAY: (
        "c ws up shop-1; there 'echo a > app.py; git commit -qam A'; echo b > app.py",
        "c ws land shop-1",
    ),
    Code.AGENT_RUNNING: ("c ws run shop-1 --detach -- sleep 600", "c daemon stop"),
    Code.CANNOT_START: ("", "c ws run shop-1 --json -- no-such-agent #"),
    Code.PAUSED: ("", "c fleet --json -- sh -c no-such-agent #"),
    Code.NO_DAEMON: ("", "COMMISSION_NO_DAEMON=1 c daemon start"),
    Code.SERVICE_FAILED: (
        """trusted '"services": {"web": {"run": "false", "port": "web", "autostart": true}}' """,
        "c ws up shop-1",
    ),
    Code.MISSING_TOOL: (
        "echo '*.bin filter=lfs' > .gitattributes; git add .; git commit -qm LFS; mkdir $OUT/bin; "
        'ln -s "$(command -v git)" "$(command -v commission)" $OUT/bin',
        "PATH=$OUT/bin c ws up shop-1",
    ),
    Code.DAMAGED: ('c ws up shop-1; rm -r "$(c ws path shop-1)"', "c ws path shop-1"),
    Code.DISK_FULL: (
        "echo 'app.py filter=full' > .git/info/attributes; git config filter.full.required true; "
        "git config filter.full.smudge 'LC_ALL=C cat > /dev/full'",
        "c ws up shop-1",
    ),
}
PLUGINS = {Code.BAD_PROVIDER: "import not_installed", Code.STEP_FAILED: PLUGIN}


# No command gives these. tests/http/test_http.py provokes them.
OF_THE_SERVER = (Code.UNAUTHORIZED, Code.FORBIDDEN, Code.TOO_LARGE)


@pytest.mark.parametrize("code", [code for code in Code if code not in OF_THE_SERVER])
def test_refusal_teaches_with_a_hint_that_runs(served, code):
    if code in PLUGINS:
        install(served, PLUGINS[code])
    before, refused = CASES[code]
    script = f"{{ {PRELUDE}\n{before}\n}} >&2\n{refused} --json"
    place = {"cwd": served.root, "env": served.machine.env, "stdin": subprocess.DEVNULL, "text": True}
    done = subprocess.run(["sh", "-ec", script], capture_output=True, **place)
    assert done.returncode == 2, done.stderr
    error = json.loads(done.stdout)["error"]
    assert error["code"] == code, error
    hint = subprocess.run(["sh", "-c", error["hint"]], capture_output=True, **place)
    # The one shows that the program is not there, and the other stops at the conflict.
    may_fail = code in (Code.CANNOT_START, Code.CONFLICT)
    shows_no_lfs = code == Code.MISSING_TOOL and "'lfs' is not a git command" in hint.stderr
    assert hint.returncode == 0 or may_fail or shows_no_lfs, (error, hint.stderr)
    assert "Traceback" not in hint.stderr and "not found" not in hint.stderr
