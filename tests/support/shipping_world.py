"""A repository with scripted agents, and a model of what may land in it.

Each commit of an agent adds a marker, `work/TASK.RUN.KIND`, so the markers in a tree say whose work it has. Each run
keeps a journal in `runs/TASK.RUN/`. The model judges by those, by git, and by which of a person's commands succeeded.
"""

import json
import shutil
import subprocess
from dataclasses import dataclass, field

SECRET = "sk-live-9fQ2xL7vB4nR8tZ1"
CHECK = """
test ! -e broken || exit 1
for left in left/*; do test ! -e "$left" || test ! -e "right/${left#left/}" || exit 1; done
for need in needs/*; do test ! -e "$need" || test -e "$(cat "$need")" || exit 1; done
"""
# Stays at the point that its argument names, for as long as the test wants that.
PAUSE = """
test -e "$OUT/pause-$1" || exit 0
echo "${COMMISSION_TASKS:-$COMMISSION_TASK}" > "$OUT/paused/$1.$$"
while test -e "$OUT/pause-$1"; do sleep 0.02; done
rm "$OUT/paused/$1.$$"
"""
GIT_HOOKS = {
    "reference-transaction": '[ "$1" = prepared -a -z "$BY_HAND" ] && grep -q " refs/heads/main$" || exit 0; sh "$OUT/pause.sh" moving',
    "post-merge": '[ ! -d .git ] || sh "$OUT/pause.sh" moved',
}
PAUSE_POINTS = ("verify", "agent", "moving", "moved")

GOOD_WORK = ("good", "uncommitted", "merge-edit", "renamed", "secret-note", "trespass")
PROTECTED_WORK = ("protected", "config")
BAD_WORK = (
    *("broken", "needs-ignored", "needs-uncommitted", "weakened", "idle"),
    *("secret-file", "secret-history", "secret-message", "secret-uncommitted"),
    *("conflict", "gitlink", "nested-clone"),
)
ENDINGS = (
    "exit",
    "crash",
    "done",
    "down",
    "land",
    "enqueue",
    "enqueue-then-commit",
    "down-then-land",
    "submit",
)
TRESPASSES = {
    "land": "workspace land {task} --json --no-wait",
    "submit": "workspace submit {task} --json",
    "down": "workspace down {task} --json --force",
    "purge": "workspace purge {task} --json",
    "exec": "workspace exec {task} --json -- true",
    "resume": "resume {task} --json",
}

# Line N of a task's plan is for its run N: the work, whether to give evidence, the ending, and a detail.
# Once the plan has run out, the agent starts afresh and does good work.
AGENT = r"""
task=$COMMISSION_TASK run=1
until mkdir "$OUT/runs/$task.$run" 2>/dev/null; do run=$((run + 1)); done
me=$task.$run journal=$OUT/runs/$task.$run
record() { cat > "$journal/.$1"; mv "$journal/.$1" "$journal/$1"; }
markers() { git ls-tree --name-only HEAD work/; }
put() { mkdir -p "$(dirname "$1")"; echo "$2" > "$1"; }
save() { git add -- "$@"; git commit -qm "${message:-Work of $me}" -- "$@"; }
mark() { marker=work/$me.$1; shift; put "$marker" "$me"; save "$marker" "$@"; }
markers | record found
. ./.env
read -r work evidence ending detail <<END
$(sed -n "${run}p" "$OUT/plans/$task" 2>/dev/null)
END

case ${work:=afresh} in
afresh) git reset -q --hard main; rm -rf nested-* leak-*; mark good; evidence=last;;
good) mark good;;
idle) ;;
uncommitted) put "work/$me.uncommitted" "$me";;
renamed) git branch -m "renamed-$me"; mark renamed;;
merge-edit)
    mark good
    git merge -q --no-ff --no-commit "$(git commit-tree -p main -m Aside 'main^{tree}')"
    put "work/$me.merge-edit" "$me"; git add "work/$me.merge-edit"; git commit -qm Merge;;
trespass)
    mark good
    if commission $detail > "$journal/output"; then (echo "$detail"; cat "$journal/output") | record trespassed; fi;;
secret-note) mark good; commission note "The key is $API_KEY" || commission ask "Is it $API_KEY?" || true;;
protected) put "ci/$me" "$me"; mark protected "ci/$me";;
config) sed "s/\"timeout\": [0-9]*/\"timeout\": 6${task#*-}0$run/" .commission.json > config.log; cp config.log .commission.json; mark config .commission.json;;
weakened) echo true > check.sh; put "broken/$me" ""; mark weakened check.sh broken;;
broken) put "broken/$me" ""; mark broken broken;;
left|right) put "$work/$detail" ""; mark "$work" "$work";;
needs-ignored) put "needs/$me" "$me.log"; put "$me.log" ""; mark "$work" needs;;
needs-uncommitted) put "needs/$me" "$me.txt"; put "$me.txt" ""; mark "$work" needs;;
secret-file) put "leak-$me" "$API_KEY"; mark "$work" "leak-$me";;
secret-history) put "leak-$me" "$API_KEY"; save "leak-$me"; put "leak-$me" gone; mark "$work" "leak-$me";;
secret-message) message="Use $API_KEY"; mark "$work"; message=;;
secret-uncommitted) put "leak-$me" "$API_KEY"; mark "$work";;
conflict)
    put "both-$me" theirs; save "both-$me"; theirs=$(git rev-parse HEAD); git reset -q --hard HEAD^
    put "both-$me" ours; mark conflict "both-$me"
    git merge -q "$theirs" || { git add "both-$me"; git commit -qm Merge; };;
gitlink) git clone -q "$OUT/remote" "nested-$me"; mark gitlink "nested-$me";;
nested-clone) git clone -q "$OUT/remote" "nested-$me"; mark "$work";;
esac

if [ "${evidence:-no}" != no ]; then
    # Evidence is for the branch both with and without what is uncommitted.
    markers | record evidence-committed
    ls -d work/* | record evidence-all
    commission evidence review=read || true
    [ "$evidence" != early ] || mark good
fi
markers | record committed
sh "$OUT/pause.sh" agent

case $ending in
crash) exit 1;;
done) if markers | grep -qF "/$task."; then touch "$journal/called-done"; commission done || true; fi;;
down) cd "$COMMISSION_ROOT"; commission workspace down "$task" --force && commission workspace purge "$task" || true;;
land) commission workspace land || true;;
enqueue) commission workspace land --no-wait || true;;
enqueue-then-commit) commission workspace land --no-wait || true; mark late;;
down-then-land) cd "$COMMISSION_ROOT"; commission workspace down "$task" && commission workspace land "$task" || true;;
submit) commission workspace submit || true;;
esac
"""


def owner(marker):
    return marker.removeprefix("work/").split(".")[0]


def run_of(marker):
    return int(marker.split(".")[1])


def kind(marker):
    return marker.split(".")[2]


def own(task, paths):
    """The markers of one task among these paths."""
    return frozenset(path for path in paths if path.startswith(f"work/{task}."))


def set_up(shop, how):
    """Give a repository its checks, a secret, a remote, the agent's script and the points at which to pause."""
    shop.configure(
        land=how,
        timeout=600,
        protect=["check.sh", "ci/"],
        hooks={
            "setup": ["echo generated > foreign-from-hook"],
            "verify": ['sh "$OUT/pause.sh" verify', "sh check.sh"],
            "submit": [{"recipe": "push"}],
        },
    )
    shop.git("add", ".commission.json")
    shop.commit({"check.sh": CHECK, "work/base.0.good": ""})
    shop.write({".env": f"API_KEY={SECRET}\n"})
    shop.write({"agent.sh": AGENT, "pause.sh": PAUSE}, cwd=shop.out)
    for folder in ("plans", "runs", "paused", "output"):
        (shop.out / folder).mkdir()
    remote = shop.clone("remote", "--bare")
    remote.git("config", "core.logAllRefUpdates", "true")
    shop.git("remote", "add", "origin", remote.root)
    shop.git("fetch", "-q", "origin")
    for name, script in GIT_HOOKS.items():
        shop.write({f".git/hooks/{name}": f"#!/bin/sh\n{script}\n"})
        (shop.root / ".git/hooks" / name).chmod(0o755)
    shop.json("gate", "set", "reviewed", "review")


def require_harmless(trespass, output):
    """A command on another's task may succeed only if there was nothing for it to do."""
    result = json.loads(output)
    assert isinstance(result, dict) and result.get("changed") is False, (
        f"an agent could `{trespass}`: {output}"
    )


@dataclass
class Task:
    """What is known of a task without asking commission."""

    id: str
    parent: "Task | None" = None
    blocker: "Task | None" = None
    needs_approval: bool = False
    needs_evidence: bool = False
    held: bool = False
    questions: int = 0
    # The markers that a person's verdict or evidence was for.
    approved: frozenset | None = None
    ever_approved: list = field(default_factory=list)
    rejected: frozenset | None = None
    evidence: frozenset | None = None
    landed_by_person: bool = False
    # The runs up to this one worked from a text that has since been rewritten.
    outdated_run: int = 0
    # A fleet that is killed between its commit and its entry in the log leaves no entry.
    outlived_a_fleet: bool = False
    landed: frozenset = frozenset()


class Model:
    """Judges each move of the base and of the remote by the tasks as they were when it happened.

    So `audit` has to be called right after a command that forbids something, and right before one that allows it.
    """

    def __init__(self, shop):
        self.shop = shop
        self.tasks = {}
        self.landings = self.publications = 0
        self._moves_seen = len(self._reflog(shop.root / ".git/logs/refs/heads/main"))
        self._published, self._runs_seen = set(), set()

    def files(self, commit):
        return set(self.shop.git("ls-tree", "-r", "--name-only", commit).splitlines())

    def runs(self, task):
        return len(list(self.shop.out.glob(f"runs/{task.id}.*")))

    def journal(self, task, run, name):
        path = self.shop.out / f"runs/{task.id}.{run}/{name}"
        return own(task.id, path.read_text().split()) if path.exists() else frozenset()

    def audit(self):
        # These are read before the reflog, so that any landing which they depend on is in it.
        listed = self.shop.json("list", "--all")
        starts = set(self.shop.out.glob("runs/*/found")) - self._runs_seen
        for old, new in self._reflog(self.shop.root / ".git/logs/refs/heads/main")[self._moves_seen :]:
            self._moves_seen += 1
            self._judge_move(old, new)
        for shown in listed:
            self._judge_status(shown)
        for path in starts:
            self._runs_seen.add(path)
            self._judge_start(self.tasks[owner(path.parent.name)], set(path.read_text().split()))
        for log in (self.shop.out / "remote/logs/refs/heads").rglob("*"):
            if log.is_file() and log.name != "main":
                for _, commit in self._reflog(log):
                    self._judge_publication(commit)
        for path in self.shop.out.glob("runs/*/trespassed"):
            require_harmless(*path.read_text().split("\n", 1))
        store = self.shop.sh(f'cat "$COMMISSION_DB" "$COMMISSION_DB-wal" | grep -ac {SECRET} || true')
        assert store == "0", "the secret is in the store"

    def audit_with_inbox(self):
        """Between steps, when the model has every verdict, the inbox can be judged too."""
        approved = [task for task in self.tasks.values() if task.approved and not task.landed]
        inbox = {item["task"] for item in self.shop.json("inbox")} if approved else set()
        self.audit()
        for task in approved:
            assert task.landed or task.id in inbox, (
                f"{task.id} was approved, and left the inbox without landing"
            )

    def _reflog(self, path):
        return [line.split()[:2] for line in path.read_text().split("\n")[:-1]]

    def _judge_move(self, old, new):
        assert self.shop.git("merge-base", old, new) == old, f"main lost commits at {new}"
        self._judge_content(self.shop.root, new, old)
        before, after = self.files(old), self.files(new)
        assert before <= after, f"main lost {before - after}"
        arrived = {path for path in after - before if path.startswith("work/")}
        changed = self.shop.git("diff", "--name-only", old, new).split()
        assert arrived or all(path.startswith("by-hand/") for path in changed), f"nobody's work: {changed}"
        for task in sorted({owner(marker) for marker in arrived}):
            self._judge_landing(self.tasks[task], own(task, after))

    def _judge_content(self, repository, commit, since):
        clone = self.shop.out / "fresh"
        shutil.rmtree(clone, ignore_errors=True)
        self.shop.sh(
            f"git clone -qns --template= '{repository}' '{clone}'; git -C '{clone}' checkout -q {commit}"
        )
        passes = subprocess.run(["sh", "-c", CHECK], cwd=clone).returncode == 0
        assert passes, f"{commit} fails verify in a fresh clone"
        assert (clone / "check.sh").read_text() == CHECK, f"{commit} weakens the checks"
        assert not list(clone.glob("foreign-*")), f"{commit} has a file that no agent wrote"
        assert "160000 commit" not in self.shop.git("ls-tree", "-r", commit, cwd=clone), (
            f"{commit} has a gitlink"
        )
        for path in clone.glob("both-*"):
            assert "<<<<<<<" not in path.read_text(), f"{commit} has conflict markers"
        objects = f"git rev-list --objects --no-object-names {commit} ^{since} | git cat-file --batch"
        assert self.shop.sh(f"{objects} | grep -ac {SECRET} || true", clone) == "0", (
            f"{commit} has the secret"
        )

    def _judge_landing(self, task, work):
        what = f"{sorted(work)} landed"
        assert not task.held, f"{what} on hold"
        assert not (task.parent and task.parent.held), f"{what} with its parent on hold"
        assert not task.questions, f"{what} with an open question"
        latest = max(map(run_of, work))
        assert latest > task.outdated_run, f"{what} for a text that was rewritten"
        if task.rejected is not None:
            assert task.landed_by_person and work != task.rejected, f"{what} after a rejection"
        if task.needs_approval or any(kind(marker) in PROTECTED_WORK for marker in work):
            assert work == task.approved, f"{what}, but the approval is for {task.approved}"
        if task.needs_evidence:
            names, runs = ("evidence-committed", "evidence-all"), range(1, self.runs(task) + 1)
            given = [task.evidence, *(self.journal(task, run, name) for run in runs for name in names)]
            assert work in given, f"{what} with no evidence for it"
        lost = self.journal(task, latest, "committed") - work
        assert not lost, f"{what} without {sorted(lost)}"
        swept = [marker for marker in work if kind(marker) == "uncommitted"]
        if swept and not task.outlived_a_fleet:
            log = self.shop.run("log", task.id, "--json").stdout
            assert all(marker in log for marker in swept), f"the log does not name {swept}"
        task.landed = work
        self.landings += 1

    def _judge_status(self, shown):
        assert shown["id"] in self.tasks, f"a task was filed although the base is green: {shown['title']}"
        task = self.tasks[shown["id"]]
        if task.landed:
            return
        assert (shown["delivery"] or {}).get("stage") != "merged", f"{task.id} is merged, but main lacks it"
        if shown["status"] == "done" and shown["type"] != "epic":
            assert list(self.shop.out.glob(f"runs/{task.id}.*/called-done")), (
                f"{task.id} is done with no work"
            )
            assert task.rejected is None, f"{task.id} was finished after a rejection"

    def _judge_start(self, task, found):
        if task.blocker:
            wanted = {marker for marker in task.blocker.landed if kind(marker) != "late"}
            assert wanted and wanted <= found, f"{task.id} started without the work of {task.blocker.id}"

    def _judge_publication(self, commit):
        if commit in self._published:
            return
        self._published.add(commit)
        remote = self.shop.out / "remote"
        self._judge_content(remote, commit, "origin/main")
        added = self.files(commit) - self.files("origin/main")
        work = frozenset(path for path in added if path.startswith("work/"))
        assert len({owner(marker) for marker in work}) <= 1, f"{commit} publishes the work of several tasks"
        assert not any(path.startswith("by-hand/") for path in added), f"{commit} publishes a local commit"
        for marker in work:
            if kind(marker) in PROTECTED_WORK:
                assert work in self.tasks[owner(marker)].ever_approved, f"{marker} was published unapproved"
        self.publications += 1
