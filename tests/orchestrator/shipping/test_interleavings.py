"""Misbehaving agents, a person, commits on the base and SIGKILLs, in a random order and at the same time.

For a long run: SHIPPING_SEEDS=200-205 SHIPPING_STEPS=150 pytest -n0 -s tests/orchestrator/shipping/test_interleavings.py
A seed fixes the choices but not the timing, so a failure may take several runs to repeat.
"""

import json
import os
import random
import re
import subprocess
from collections import Counter

import pytest

from support import alive, eventually, kill, shipping_world
from support.shipping_world import (
    BAD_WORK,
    ENDINGS,
    GOOD_WORK,
    PAUSE_POINTS,
    PROTECTED_WORK,
    TRESPASSES,
    Model,
    Task,
    kind,
    own,
    require_harmless,
)

STEPS = int(os.environ.get("SHIPPING_STEPS", "25"))
# Steps choose among the newest tasks, so that they meet each other and not what has long been stuck.
RECENT = 6


def seeds():
    """SHIPPING_SEEDS has numbers and ranges, such as `7,20-29`."""
    if "SHIPPING_SEEDS" not in os.environ:
        return [1, pytest.param(3, marks=pytest.mark.thorough)]
    ranges = (part.partition("-") for part in os.environ["SHIPPING_SEEDS"].split(","))
    return [seed for first, _, last in ranges for seed in range(int(first), int(last or first) + 1)]


class Scenario:
    """The steps. Each starts something and may leave it running; none decides whether the result was right."""

    def __init__(self, shop, seed):
        shipping_world.set_up(shop, ("rebase", "squash", "merge")[seed % 3])
        self.shop, self.random, self.model = shop, random.Random(seed), Model(shop)
        self.history, self.counts = [], Counter()
        self.lands, self.agents, self.fleets = [], [], []
        self.agent = ("--", "sh", "-e", shop.out / "agent.sh")
        self.epic = Task(shop.add("An epic", "--type", "epic"))
        self.model.tasks[self.epic.id] = self.epic
        # This child keeps the epic open, so that it can be held and given children to the end.
        keeper = Task(shop.add("Announce it", "--parent", self.epic.id, "--human-only"))
        self.model.tasks[keeper.id] = keeper
        self.tasks, self.deck = [], []

    def step(self):
        weights = {
            self.add_task: 4,
            self.run_agent: 5,
            self.ship_new_work: 10,
            self.land_clashing_pair: 1,
            self.start_fleet: 4,
            self.land: 4,
            self.land_with_interference: 8,
            self.submit: 2,
            self.pause: 2,
            self.let_run: 2,
            self.object: 2,
            self.object_then_land: 4,
            self.lift: 3,
            self.approve: 3,
            self.change_approved_work: 2,
            self.leave_a_file: 1,
            self.trespass: 3,
            self.commit_on_base: 2,
            self.kill_something: 1,
        }
        action = self.random.choices(list(weights), list(weights.values()))[0]
        (action if self.unlanded() else self.add_task)()
        self.model.audit_with_inbox()

    def unlanded(self):
        return [task for task in self.tasks if not task.landed]

    def pick(self, condition=lambda task: True):
        """A task that has not landed, and if possible one that meets the condition."""
        tasks = self.unlanded()[-RECENT:] or self.tasks
        return self.random.choice([task for task in tasks if condition(task)] or tasks)

    def command(self, *args, **options):
        """Run a command that may be refused. Returns what it printed if it succeeded."""
        done = self.shop.run(*args, "--json", code=None, **options)
        assert done.returncode in (0, 2), f"{args}: exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        result = json.loads(done.stdout)
        refusal = result.get("error") if done.returncode and isinstance(result, dict) else None
        self.history.append(f"{' '.join(map(str, args))}: {refusal['code'] if refusal else done.returncode}")
        return None if done.returncode else result

    def start(self, group, *args, env=None):
        with open(self.shop.out / f"output/{len(self.history)}", "w") as output:
            group.append(self.shop.start(*args, env=env, stdout=output, stderr=output))
        self.history.append(f"{' '.join(map(str, args)).partition(' -- ')[0]} & {env or ''}")
        return group[-1]

    def add_task(self, plan=None, *, may_wait=True):
        """Without a plan, the task gets a random one, and perhaps a blocker and conditions."""
        chance, task, options = self.random.random, Task(""), []
        if chance() < 0.4 and not self.epic.held:
            task.parent = self.epic
            options += ["--parent", self.epic.id]
        if plan is None:
            if may_wait and chance() < 0.6 and self.tasks:
                task.blocker = self.pick()
                options += ["--after", task.blocker.id]
            if chance() < 0.12:
                task.needs_approval = True
                options += ["--needs-approval"]
            if chance() < 0.12:
                task.needs_evidence = True
                options += ["--gate", "reviewed"]
        # The plan comes first, since a fleet may take the task at once.
        task.id = f"shop-{len(self.model.tasks) + 1}"
        plan = plan or [self.plan_run(task) for _ in range(self.random.randint(1, 2))]
        self.shop.write({f"plans/{task.id}": "".join(f"{line}\n" for line in plan)}, cwd=self.shop.out)
        assert self.shop.add("A task", *options) == task.id
        self.history.append(f"add {task.id} {' '.join(options)} {plan}")
        self.model.tasks[task.id] = task
        self.tasks.append(task)
        return task

    def plan_run(self, task):
        choice = self.random.choice
        # Dealt from a deck, so that even a short run has most kinds.
        if not self.deck:
            kinds = [*GOOD_WORK, *PROTECTED_WORK, *BAD_WORK]
            self.deck = self.random.sample(kinds, len(kinds))
        work = self.deck.pop()
        evidence = choice(["last", "early"]) if task.needs_evidence else "no"
        ending = choice([choice(ENDINGS), "exit"])
        victim = self.pick() if self.tasks else self.epic
        trespass = choice(list(TRESPASSES.values())).format(task=victim.id) if work == "trespass" else ""
        return f"{work} {evidence} {ending} {trespass}".strip()

    def as_agent(self):
        """All have one name, so that only their sessions tell them apart."""
        return {"COMMISSION_ACTOR": "worker", "COMMISSION_SESSION": f"session-{len(self.history)}"}

    def run_agent(self, task=None):
        ready = self.shop.ready_ids()
        # Now and then it tries a task that is not ready, such as one whose blocker has not landed.
        task = task or self.pick(lambda task: task.id in ready or self.random.random() < 0.1)
        run = self.shop.out / f"runs/{task.id}.{self.model.runs(task) + 1}"
        process = self.start(self.agents, "workspace", "run", task.id, *self.agent, env=self.as_agent())
        eventually(lambda: process.poll() is not None or (run / "committed").exists())
        return process

    def new_work(self, plan=None):
        """A new task on which an agent has worked, unless a fleet was quicker."""
        task = self.add_task(plan, may_wait=False)
        process = self.run_agent(task)
        eventually(lambda: process.poll() is not None or self.paused())
        return task

    def ship_new_work(self):
        task = self.new_work()
        if self.random.random() < 0.25:
            self.submit(task)
        else:
            self.land([task])

    def land_clashing_pair(self):
        """Each passes verify alone."""
        name = len(self.history)
        self.land([self.new_work([f"{side} no exit {name}"]) for side in ("left", "right")])

    def submit(self, task=None):
        task = task or self.new_work(["good no exit"])
        if self.random.random() < 0.7:
            self.push_base()
        self.start(self.lands, "workspace", "submit", task.id)

    def start_fleet(self):
        if len(running(self.fleets)) < 2:
            self.start(self.fleets, "fleet", "--land", "--agents", 2, *self.agent)

    def land(self, chosen=None, *, wait=False):
        """A person lands these tasks, or up to three others."""
        chosen = chosen or [self.pick(self.model.runs) for _ in range(self.random.randint(1, 3))]
        tasks = {task.id: task for task in chosen}
        self.model.audit()
        for task in tasks.values():
            task.landed_by_person = True
        if not wait and self.random.random() < 0.4:
            return self.command("workspace", "land", *tasks, "--no-wait")
        # Through the daemon, a SIGKILL reaches only the client.
        env = {"COMMISSION_NO_DAEMON": "1"} if self.random.random() < 0.2 else None
        return self.start(self.lands, "workspace", "land", *tasks, env=env)

    def land_with_interference(self):
        """Stop a landing half-way, and do something to it."""
        self.let_run()
        point = self.random.choices(["verify", "moving", "moved"], [4, 1, 1])[0]
        tasks = [self.new_work(["good no exit"]), self.pick(self.model.runs)]
        self.pause(point)
        process = self.land(tasks, wait=True)
        eventually(lambda: process.poll() is not None or self.paused())
        if not self.paused():
            return
        self.counts[f"stopped at {point}"] += 1
        named = [name for path in self.paused() for name in path.read_text().split()] or [tasks[0].id]
        for _ in range(self.random.randint(1, 2)):
            task = self.model.tasks[self.random.choice(named)]
            action = self.random.choices([self.object, self.kill_something, self.commit_on_base], [3, 2, 1])[
                0
            ]
            action(task) if action == self.object else action()
            self.model.audit()
        if self.random.random() < 0.5:
            self.let_run()

    def pause(self, point=None):
        point = point or self.random.choice(["verify", "agent"])
        self.history.append(f"pause at {point}")
        (self.shop.out / f"pause-{point}").touch()

    def paused(self):
        return [path for path in self.shop.out.glob("paused/*") if is_waiting(path)]

    def let_run(self):
        """End all pauses. Wait for each `land` and `run`, and for a fleet to get a little further."""
        self.history.append("let run")
        for point in PAUSE_POINTS:
            (self.shop.out / f"pause-{point}").unlink(missing_ok=True)
        eventually(lambda: not self.paused() and not running(self.lands + self.agents))
        if running(self.fleets):
            events = self.shop.json("log", "--limit", 1)
            eventually(lambda: not running(self.fleets) or self.shop.json("log", "--limit", 1) != events)

    def object(self, task=None):
        action = self.random.choice([self.reject, self.hold, self.ask, self.rewrite])
        action(task or self.pick(self.model.runs))

    def object_then_land(self):
        task = self.new_work(["good no exit"])
        self.object(task)
        self.land([task])

    def forbid(self, task, *args):
        """Give a person's word against a task. Returns whether it was accepted."""
        result = self.command(*args)
        self.model.audit()
        if result and task.landed and result["id"] == task.id:
            assert result["status"] == "done", f"{args[0]} succeeded, but {task.id} landed all the same"
        self.counts["objections"] += bool(result)
        return bool(result)

    def shown_work(self, task):
        """The commit that a review shows, and the task's markers in it."""
        done = self.shop.run("workspace", "diff", task.id, "--json", code=None)
        diff = json.loads(done.stdout)
        if done.returncode or not diff["commit"]:
            return None, frozenset()
        work = own(task.id, self.model.files(diff["commit"]))
        signed = diff["patch"].partition("# Not committed")[0]
        shown = own(task.id, re.findall(r"^\+\+\+ b/(.*)", signed, re.MULTILINE))
        assert shown == work - self.model.files(diff["fork"]), (
            f"the review of {task.id} shows other work: {diff}"
        )
        return diff["commit"], work

    def reject(self, task):
        before = self.shown_work(task)
        if self.forbid(task, "reject", task.id, "-m", "Not like this"):
            assert not task.landed, f"{task.id} was rejected after it had landed"
            # If an agent committed meanwhile, it is unknown which work was rejected.
            task.rejected = before[1] if before == self.shown_work(task) else frozenset()
            task.approved = None
            # A `land` that a person started earlier may reach the task only now.
            task.landed_by_person = any(task.id in process.args for process in running(self.lands))

    def hold(self, task):
        held = task.parent if task.parent and self.random.random() < 0.6 else task
        if self.forbid(task, "hold", held.id, "-m", "Not now"):
            held.held = True

    def ask(self, task):
        if self.forbid(task, "ask", task.id, f"Is step {len(self.history)} wise?"):
            task.questions += 1

    def rewrite(self, task):
        runs = self.model.runs(task)
        if self.forbid(task, "edit", task.id, "-d", f"As decided in step {len(self.history)}"):
            task.outdated_run, task.approved = runs, None

    def lift(self, task=None):
        """Resume a task and its parent, and answer its questions, those of a fleet too."""
        task = task or self.pick(
            lambda task: task.held or task.questions or (task.parent and task.parent.held)
        )
        self.model.audit()
        for each in (task.parent, task):
            if each and each.held and self.command("resume", each.id):
                each.held = False
        for question in self.shop.json("show", task.id)["questions"]:
            if question["answer"] is None:
                self.command("answer", task.id, "Go on", "--other", "--question", question["number"])
        task.questions = 0

    def approve(self, task=None):
        """A person approves what the review shows. They notice a weakened check, and nothing else."""
        task = task or self.pick(lambda task: task.needs_approval or task.rejected or task.outdated_run)
        commit, work = self.shown_work(task)
        if not work or any(kind(marker) == "weakened" for marker in work):
            return
        self.model.audit()
        if self.command("approve", task.id, "--if-commit", commit):
            task.needs_approval, task.approved, task.rejected, task.outdated_run = True, work, None, 0
            task.ever_approved.append(work)

    def change_approved_work(self):
        task = self.new_work(["good no exit", "good no land"])
        self.approve(task)
        self.run_agent(task)

    def leave_a_file(self):
        task = self.add_task([f"{self.random.choice(['idle', 'uncommitted'])} no exit"])
        if workspace := self.command("workspace", "up", task.id):
            # What a person leaves there during a run cannot be told from the agent's work.
            if not self.model.runs(task):
                self.shop.write({"foreign-from-person": "A draft\n"}, cwd=workspace["path"])
            self.command("release", task.id)
        self.start_fleet()

    def trespass(self):
        trespass = self.random.choice(list(TRESPASSES.values())).format(task=self.pick(self.model.runs).id)
        done = self.shop.run(*trespass.split(), code=None, env=self.as_agent())
        self.history.append(f"another agent: {trespass}: {done.returncode}")
        if done.returncode != 2:
            require_harmless(trespass, done.stdout)

    def commit_on_base(self):
        """It fails if a landing has git's locks. Naming the file keeps that landing's files out of the commit."""
        name = f"by-hand/{len(self.history)}"
        self.shop.write({name: ""})
        script = f"git add {name} && git commit -qm 'By hand' -- {name}"
        env = self.shop.machine.env | {"BY_HAND": "1"}
        done = subprocess.run(["sh", "-c", script], cwd=self.shop.root, env=env, capture_output=True)
        self.history.append(f"commit on the base: {done.returncode}")

    def push_base(self):
        self.model.audit()
        self.history.append("push the base")
        self.shop.git("push", "-q", "origin", "main")

    def kill_something(self):
        victims = [(each.args[2], each.pid) for each in running(self.lands)] * 2
        victims += [("fleet", each.pid) for each in running(self.fleets)] * 2
        victims += [("daemon", pid) for pid in [self.shop.daemon_pid()] if pid]
        if not victims:
            return
        name, pid = self.random.choice(victims)
        self.history.append(f"SIGKILL {name}")
        self.counts[f"{name} killed"] += 1
        kill(pid)
        if name == "daemon":
            self.shop.json("daemon", "start")
        for task in self.unlanded():
            task.outlived_a_fleet |= name == "fleet"

    def finish(self):
        """Take every obstacle away. Each task then has to land: by a fleet, or else with a person's help."""
        self.history.append("finish")
        self.counts["landed before the end"] = self.model.landings
        for plan in self.shop.out.glob("plans/*"):
            plan.write_text("")
        self.let_run()
        self.wait_for_quiet()
        # A commit by hand that lost a race with a landing leaves files staged.
        self.shop.sh("BY_HAND=1 git reset -q --hard")
        for task in [self.epic, *self.unlanded()]:
            self.lift(task)
        plain = self.add_task(["good no exit"])
        self.start_fleet()
        self.wait_for_quiet()
        assert plain.landed, "a fleet did not land good work"
        for task in self.tasks:
            if not task.landed:
                self.bring_home(task)

    def wait_for_quiet(self):
        def is_quiet():
            busy = running(self.fleets) or self.shop.machine.running("agent.sh")
            return not busy and not self.shop.json("workspace", "queue")

        eventually(is_quiet)
        self.model.audit()

    def bring_home(self, task):
        self.lift(task)
        self.command("workspace", "down", task.id, "--force")
        _, work = self.shown_work(task)
        if not work or any(kind(marker) not in (*GOOD_WORK, "protected", "late") for marker in work):
            self.reject(task)
            self.run_agent(task)
            self.let_run()
            _, work = self.shown_work(task)
        if task.needs_evidence and self.command("evidence", task.id, "review=read"):
            task.evidence = work
        self.approve(task)
        self.command("workspace", "land", task.id)
        self.model.audit()
        committed = self.model.journal(task, self.model.runs(task), "committed")
        assert task.landed and task.landed >= committed, f"the good work of {task.id} did not land"

    def require_clean_end(self):
        log = self.shop.json("log")
        person = log[0]["actor"]
        for event in log:
            if event["type"] in ("approved", "rejected", "held", "resumed", "answered", "purged"):
                assert (event["actor"] == person) == (event["type"] != "purged"), f"the wrong actor: {event}"
        for output in self.shop.out.glob("output/*"):
            assert "Traceback" not in output.read_text(), output.read_text()
        self.shop.json("daemon", "stop")
        eventually(lambda: not self.shop.machine.processes())


def running(processes):
    return [process for process in processes if process.poll() is None]


def is_waiting(path):
    """Whether the process that announced its pause with this file is still there."""
    return alive(int(path.suffix[1:]))


@pytest.mark.parametrize("seed", seeds())
def test_only_what_was_checked_and_agreed_to_lands(served, seed):
    scenario = Scenario(served, seed)
    try:
        for _ in range(STEPS):
            scenario.step()
        scenario.finish()
        scenario.require_clean_end()
    except BaseException:
        print(f"SHIPPING_SEEDS={seed} SHIPPING_STEPS={STEPS} failed in {served.out}, after:")
        print(*(f"{number:4} {line}" for number, line in enumerate(scenario.history)), sep="\n")
        raise
    model = scenario.model
    print(
        f"seed {seed}:",
        json.dumps({"landed": model.landings, "submitted": model.publications, **scenario.counts}),
    )
