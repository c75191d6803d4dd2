"""The store against a plain model of it, over seeded sequences of writes."""

from copy import deepcopy
from dataclasses import dataclass, field

from hypothesis import settings, strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

import commission as c
from support.graph import Caller, contents, ids

PICK = st.integers(0, 59)


class No(Exception):
    pass


@dataclass
class Item:
    priority: int
    parent: str | None
    after: set
    title: str = "A task"
    status: str = "open"
    version: int = 1
    claim_until: float = 0
    claimed: bool = False
    hold: tuple | None = None
    asked: bool = False


@dataclass
class Model:
    tasks: dict = field(default_factory=dict)
    now: int = 0

    def unfinished(self, task):
        return self.tasks[task].status not in ("done", "cancelled")

    def line(self, task):
        while task and self.unfinished(task):
            yield task
            task = self.tasks[task].parent

    def blocked(self, task):
        return any(self.unfinished(other) for each in self.line(task) for other in self.tasks[each].after)

    def on_hold(self, task):
        holds = ((each, self.tasks[each].hold) for each in self.line(task))
        return any(hold and hold[0] > self.now and (each == task or not hold[1]) for each, hold in holds)

    def has_open_child(self, task):
        return any(item.parent == task and self.unfinished(child) for child, item in self.tasks.items())

    def live(self, task):
        return self.tasks[task].claimed and self.tasks[task].claim_until > self.now

    def ready(self, task):
        item = self.tasks[task]
        stopped = self.live(task) or self.blocked(task) or self.on_hold(task) or self.has_open_child(task)
        return item.status in ("open", "in_progress") and not stopped and not item.asked

    def require_workable(self):
        """Work the graph off from scratch, as agents would. A loop shows as tasks that are left over."""
        done = set()
        while len(done) < len(self.tasks):
            free = {task for task in self.tasks.keys() - done if self._needs(task) <= done}
            if not free:
                raise No("cycle")
            done |= free

    def _needs(self, task):
        needs, seen = {child for child, item in self.tasks.items() if item.parent == task}, set()
        while task and task not in seen:
            seen.add(task)
            needs |= self.tasks[task].after
            task = self.tasks[task].parent
        return needs

    def require_unfinished(self, task):
        if task and not self.unfinished(task):
            raise No("wrong_status")

    def change(self, task, **values):
        item = self.tasks[task]
        if any(getattr(item, name) != value for name, value in values.items()):
            vars(item).update(values, version=item.version + 1)


class Graph(RuleBasedStateMachine):
    @initialize()
    def start(self):
        self.ctx, self.model = Caller.fresh().person, Model()
        for _ in range(3):
            self.add(2, None, [])

    def pick(self, number):
        return None if number is None else list(self.model.tasks)[number % len(self.model.tasks)]

    def both(self, expect, call, *args, **options):
        """The store and the model accept the write, or refuse it with the same code and stay as they were."""
        model, before = deepcopy(self.model), contents(self.ctx.store)
        expected = got = None
        try:
            expect(model)
            self.model = model
        except No as no:
            expected = str(no)
        try:
            call(self.ctx, *args, **options)
        except c.Refusal as refusal:
            got = refusal.code
            assert contents(self.ctx.store) == before
        assert got == expected

    @rule(priority=st.integers(0, 2), parent=st.none() | PICK, after=st.lists(PICK, max_size=2))
    def add(self, priority, parent, after):
        parent, after = self.pick(parent), list(map(self.pick, after))

        def expect(model):
            model.require_unfinished(parent)
            model.tasks[f"shop-{len(model.tasks) + 1}"] = Item(priority, parent, set(after))
            model.require_workable()

        self.both(expect, c.add, "A task", priority=priority, parent=parent, after=after)

    @rule(task=PICK, other=PICK, remove=st.booleans())
    def link(self, task, other, remove):
        task, other = self.pick(task), self.pick(other)

        def expect(model):
            after = model.tasks[task].after
            model.change(task, after=after - {other} if remove else after | {other})
            model.require_workable()

        self.both(expect, c.remove_link if remove else c.add_link, task, other)

    @rule(task=PICK, parent=st.none() | PICK)
    def adopt(self, task, parent):
        task, parent = self.pick(task), self.pick(parent)

        def expect(model):
            if parent not in (task, model.tasks[task].parent) and model.unfinished(task):
                model.require_unfinished(parent)
            model.change(task, parent=parent)
            model.require_workable()

        self.both(expect, c.edit, task, parent=parent)

    @rule(
        task=PICK,
        title=st.sampled_from(["A task", "Another"]),
        priority=st.integers(0, 2),
        behind=st.booleans(),
    )
    def edit(self, task, title, priority, behind):
        task = self.pick(task)

        def expect(model):
            if behind:
                raise No("version_conflict")
            model.change(task, title=title, priority=priority)

        version = self.model.tasks[task].version - behind
        self.both(expect, c.edit, task, title=title, priority=priority, if_version=version, comment="Why")

    @rule(task=PICK, to=st.sampled_from(["open", "review", "done", "cancelled"]))
    def move(self, task, to):
        task = self.pick(task)

        def expect(model):
            item = model.tasks[task]
            if item.status == to:
                return
            if to != "open" or not model.unfinished(task):
                model.require_unfinished(item.parent if to == "open" else task)
            if to == "done" and model.has_open_child(task):
                raise No("open_children")
            model.change(task, status=to)
            item.claimed = item.claimed and to == "review"
            item.hold = item.hold if model.unfinished(task) else None

        self.both(expect, c.transition, task, to, reason="Because")

    @rule(task=PICK, replacement=PICK)
    def replace(self, task, replacement):
        task, replacement = self.pick(task), self.pick(replacement)

        def expect(model):
            if model.tasks[task].status == "cancelled":
                return
            model.require_unfinished(task)
            if replacement == task or model.tasks[replacement].status == "cancelled":
                raise No("invalid")
            model.change(task, status="cancelled", claimed=False, hold=None)
            for each, item in model.tasks.items():
                if task in item.after and model.unfinished(each):
                    model.change(each, after=(item.after | {replacement}) - {task, each})
            model.require_workable()

        self.both(expect, c.transition, task, "cancelled", replaced_by=replacement)

    @rule(task=PICK, lease=st.sampled_from([1, 3]))
    def claim(self, task, lease):
        task = self.pick(task)

        def expect(model):
            item = model.tasks[task]
            model.require_unfinished(task)
            checks = {"held": model.live, "blocked": model.blocked, "open_children": model.has_open_child}
            for code, applies in (
                checks | {"on_hold": model.on_hold, "unanswered": lambda _: item.asked}
            ).items():
                if applies(task):
                    raise No(code)
            item.claimed, item.claim_until = True, model.now + lease
            model.change(task, status="review" if item.status == "review" else "in_progress")

        self.both(expect, c.claim, task, lease)

    @rule(task=PICK)
    def release(self, task):
        task = self.pick(task)

        def expect(model):
            item = model.tasks[task]
            if item.claimed and item.status == "in_progress":
                model.change(task, status="open")
            item.claimed = False

        self.both(expect, c.release, task)

    @rule(task=PICK, seconds=st.sampled_from([1, 4]), only=st.booleans())
    def hold(self, task, seconds, only):
        task = self.pick(task)

        def expect(model):
            model.require_unfinished(task)
            model.change(task, hold=(model.now + seconds, only))

        self.both(expect, c.hold, task, "Later", until=f"{seconds}s", only=only)

    @rule(task=PICK)
    def ask_or_answer(self, task):
        task = self.pick(task)
        asked = self.model.tasks[task].asked

        def expect(model):
            model.require_unfinished(None if asked else task)
            model.change(task, asked=not asked)

        self.both(expect, c.answer if asked else c.ask, task, "Words")

    @rule()
    def wait(self):
        self.ctx.wait(1)
        self.model.now += 1

    @invariant()
    def every_view_agrees_with_the_model(self):
        ctx, model = self.ctx, self.model
        by_priority = sorted(model.tasks, key=lambda task: model.tasks[task].priority)
        frontier = [task for task in by_priority if model.ready(task)]
        board = c.board(ctx)
        assert ids(c.ready(ctx)) == ids(board.ready) == frontier
        assert ids(c.list_tasks(ctx, blocked=True)) == [task for task in by_priority if model.blocked(task)]
        assert all(task.blocked for task in board.blocked) and not any(task.blocked for task in board.waiting)
        assert sum(board.counts.values()) == sum(map(model.unfinished, model.tasks))
        listed = {task.id: task for task in c.list_tasks(ctx, finished=True)}
        assert listed.keys() == model.tasks.keys()
        for name, item in model.tasks.items():
            task, why = c.show(ctx, name), c.why(ctx, name)
            assert task == listed[name]
            assert (task.status, task.version, task.title) == (item.status, item.version, item.title)
            assert (task.parent, set(task.after), bool(task.claim)) == (
                item.parent,
                item.after,
                model.live(name),
            )
            assert (task.blocked, task.on_hold) == (model.blocked(name), model.on_hold(name))
            assert task.ready == (not why.reasons) == model.ready(name)
            assert why.position == (frontier.index(name) + 1 if task.ready else None)


Graph.TestCase.settings = settings(max_examples=60, stateful_step_count=40)
TestGraph = Graph.TestCase
