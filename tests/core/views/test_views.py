"""What is derived on each read."""

import fnmatch
import itertools

import pytest
from hypothesis import given, strategies as st

import commission as c
from commission import Code, Status
from commission.core.model import globs as overlaps
from commission.core.views import agent_context
from support.graph import Caller, contents, ids, refused


@pytest.fixture
def busy(ctx):
    """A task in each column."""
    for title in ("Ready", "Claimed", "Reviewed", "Held", "Finished"):
        c.add(ctx, title)
    c.add(ctx, "Blocked", after=["shop-1"])
    c.claim(ctx, "shop-2")
    c.transition(ctx, "shop-3", Status.REVIEW)
    c.hold(ctx, "shop-4", "Later")
    c.transition(ctx, "shop-5", Status.DONE)
    c.add(ctx.elsewhere, "Another project's")
    return ctx


def test_board_has_each_task_in_one_column_and_reading_writes_nothing(busy):
    before = contents(busy.store)
    board = vars(c.board(busy))
    assert board.pop("counts") == dict.fromkeys(("ready", "in_progress", "review", "blocked", "waiting"), 1)
    assert [[task.title for task in tasks] for tasks in board.values()] == [
        [title] for title in ("Ready", "Claimed", "Reviewed", "Blocked", "Held", "Finished")
    ]
    for view in (
        c.standup,
        c.batches,
        c.inbox,
        c.divergences,
        c.export,
        c.epics,
        c.lint,
        c.stats,
        c.prime,
        c.log,
        c.changes,
    ):
        assert "blog-1" not in str(view(busy))
    assert contents(busy.store) == before


def test_standup_covers_the_time_asked_for(busy):
    told = c.standup(busy)
    assert [ids(tasks) for tasks in (told.finished, told.in_progress, told.review, told.up_next)] == [
        ["shop-5"], ["shop-2"], ["shop-3"], ["shop-1"]
    ]  # fmt: skip
    busy.wait(25 * 3600)
    assert (c.standup(busy).finished, ids(c.standup(busy, "2d").finished)) == ([], ["shop-5"])


def test_export_says_not_to_edit_it_and_keeps_text_as_text(busy):
    c.add(busy, "<script>x</script> [a](b)\n# Heading")
    page = c.export(busy)
    assert page.startswith("DO NOT EDIT")
    assert all(f"shop-{number}**" in page for number in range(1, 8))
    assert r"\<script\>x\</script\> \[a\](b) \# Heading" in page


def test_why_names_every_obstacle(ctx):
    c.add(ctx, "Blocker")
    c.add(ctx, "Epic", after=["shop-1"])
    c.add(ctx, "Part", parent="shop-2", criteria=["It works"])
    c.add(ctx, "Detail", parent="shop-3")
    c.hold(ctx, "shop-2", "Budget")
    c.ask(ctx, "shop-3", "Really?")
    why = c.why(ctx, "shop-3")
    assert [each.code for each in why.reasons] == ["blocked", "open_children", "on_hold", "unanswered"]
    assert why.reasons[0].message == "it waits on shop-1 (as a part of shop-2)"
    assert ([each.code for each in why.to_finish], why.position) == (
        ["open_children", "unchecked_criteria"],
        None,
    )


def test_divergences_come_and_go_with_what_causes_them(ctx):
    def found():
        return {(each.kind, each.task) for each in c.divergences(ctx)}

    c.apply(ctx, {"tasks": [{"title": "A task"}] * 7})
    ctx.guidance["AGENTS.md"] = "1"
    c.claim(ctx, "shop-1", 10)
    c.claim_next(ctx)
    c.edit(ctx, "shop-4", after=["shop-3"], parent="shop-5")
    assert found() == set()
    ctx.wait(11)
    ctx.guidance["CLAUDE.md"] = "new"
    c.add_link(ctx, "shop-2", "shop-6")
    for task in ("shop-3", "shop-5"):
        c.transition(ctx, task, Status.CANCELLED, reason="Dropped")
    c.edit(ctx, "shop-7", after=["shop-6"], move={"to": "done"})
    assert found() == {
        *(("lapsed_claim", "shop-1"), ("changed_guidance", "shop-2"), ("blocked_in_progress", "shop-2")),
        *(("cancelled_blocker", "shop-4"), ("finished_parent", "shop-4"), ("done_while_blocked", "shop-7")),
    }
    assert c.divergences(ctx)[0].message == "CLAUDE.md changed after it was claimed"
    for task in ("shop-6", "shop-1", "shop-2", "shop-4"):
        c.transition(ctx, task, Status.DONE)
    assert found() == set()


@pytest.mark.parametrize(
    ("one", "other", "overlap"),
    [
        ("src/api/**", "src/api/users.py", True),
        ("src/api", "./src/api/*.py", True),
        ("src/api", "src/api2/a.py", False),
        ("src/*.py", "src/*.md", False),
        ("**/*.md", "src/a.py", False),
        ("**/*.md", "docs", True),
        ("**/*.md", "conf.d", True),
        ("**/*.md", "lib.js/", True),
        ("lib.js", "lib.js/**/*.md", True),
        ("src/a*.py", "src/b*.py", False),
        ("src/a*", "src/api/x.py", True),
        (".", "anything", True),
        ("{src,lib}/a.py", "lib/a.py", True),
    ],
)
def test_which_globs_overlap(one, other, overlap):
    assert overlaps.assign([[one], [other]]) == overlaps.assign([[other], [one]]) == [0, overlap]


FILES = [
    "/".join(parts)
    for depth in (0, 1, 2)
    for parts in itertools.product(*[("a", "ab")] * depth, ("a.py", "b.md", "b"))
]
PARTS = st.sampled_from(["a", "ab", "*", "**", "a*", "?", "[ab]"])
GLOBS = st.builds(
    lambda folders, name: "/".join([*folders, name]),
    st.lists(PARTS, max_size=2),
    PARTS | st.sampled_from(["*.py", "a.py", "*.md"]),
)


@given(st.lists(st.lists(GLOBS, max_size=2), max_size=8))
def test_no_file_is_touched_by_two_tasks_of_one_batch(touches):
    batches = overlaps.assign(touches)
    for file in FILES:
        touching = [
            batch
            for batch, globs in zip(batches, touches, strict=True)
            if any(fnmatch.fnmatch(file, glob) or file.startswith(f"{glob}/") for glob in globs)
        ]
        assert len(touching) == len(set(touching))


def test_batches_fill_the_earliest_that_fits_and_avoid_work_under_way(ctx):
    for touches in (["z"], ["x"], ["x", "y"], ["y"], [], ["z/inner"]):
        c.add(ctx, "A task", touches=touches)
    c.claim(ctx, "shop-1")
    assert [ids(batch) for batch in c.batches(ctx)] == [["shop-2", "shop-4", "shop-5"], ["shop-3", "shop-6"]]


def test_search_follows_every_write_and_puts_titles_first(ctx):
    c.add(ctx, "Fix the login timeout")
    c.add(ctx, "Café menu", description="Users' logins fail", labels=["front-end"], criteria=["No flicker"])
    c.add(ctx, "修复登录问题")
    c.add(ctx.elsewhere, "Login, elsewhere")
    c.note(ctx, "shop-2", "A timeout in the proxy")
    c.answer(ctx.person, c.ask(ctx, "shop-3", "Which browser?").task.id, "Firefox")
    for text, numbers in {
        "login": [1, 2],
        "LOGIN proxy": [2],
        '"login timeout"': [1],
        "time*": [1, 2],
        "cafe": [2],
        "front-end": [2],
        "flicker": [2],
        "登录": [3],
        "firefox": [3],
        "shop-2": [2],
        "nothing": [],
    }.items():
        assert ids(c.search(ctx, text)) == [f"shop-{number}" for number in numbers], text
    assert ids(c.search(ctx, "login", limit=1)) == ["shop-1"]
    c.edit(ctx, "shop-1", title="Renamed")
    assert (ids(c.search(ctx, "login")), ids(c.search(ctx, "renamed"))) == (["shop-2"], ["shop-1"])


@given(st.text("ab \"*-:^(){}+,.'\\ANDORNE登\n", min_size=1, max_size=12).filter(str.strip))
def test_no_text_is_read_as_search_syntax(text):
    ctx = Caller.fresh()
    c.add(ctx, text)
    found = ids(c.search(ctx, text))
    assert found == (["shop-1"] if any(map(str.isalnum, text)) else [])


def test_log_is_read_forward_from_a_cursor(busy):
    events = c.log(busy)
    assert [event.cursor for event in events] == sorted({event.cursor for event in events})
    assert c.log(busy, after=events[3].cursor, limit=2) == events[4:6]
    assert c.log(busy, limit=2, latest=True) == events[-2:]
    assert [event.type for event in c.log(busy, "shop-2")] == ["created", "claimed", "transition"]
    busy.wait(-60)
    c.note(busy, "shop-1", "While the clock was behind")
    last = c.log(busy)[-1]
    assert last.occurred_at < last.ts == events[-1].ts


def test_change_feed_gives_each_changed_task_and_a_cursor_to_go_on_from(busy):
    seen, feed = [], c.changes(busy, limit=4)
    while seen.extend(ids(feed.tasks)) or feed.more:
        feed = c.changes(busy, after=feed.cursor, limit=4)
    assert set(seen) == {f"shop-{number}" for number in range(1, 7)}
    assert c.changes(busy, after=feed.cursor) == c.Changes([], feed.cursor, False)
    c.note(busy, "shop-4", "One")
    c.edit(busy, "shop-4", title="Two")
    assert [task.title for task in c.changes(busy, after=feed.cursor).tasks] == ["Two"]


def test_pages_skip_and_repeat_nothing_while_others_write(ctx):
    c.apply(ctx, {"tasks": [{"title": "A task", "priority": n % 3} for n in range(10)]})
    for task in ("shop-2", "shop-5", "shop-9"):
        c.transition(ctx, task, Status.DONE)
    whole, seen, cursor = ids(c.list_tasks(ctx, finished=True)), [], "0"
    while cursor:
        page = c.page(ctx, limit=2, cursor=cursor, finished=True)
        seen, cursor = seen + ids(page.tasks), page.next
        if len(seen) == 4:
            c.add(ctx, "Ahead of the cursor", priority=0)
            c.edit(ctx, seen[-1], title="Edited")
    assert [task for task in seen if task != "shop-11"] == whole
    refused(Code.INVALID, c.page, ctx, limit=2, cursor="0_1 OR 1")


def test_lists_can_be_filtered(busy):
    c.add(busy, "Part", parent="shop-1", labels=["a", "b"], owner="person", type="bug", priority=0)
    c.add(busy, "Detail", parent="shop-7", labels=["a"])
    for where, numbers in (
        ({"labels": ["a"]}, [7, 8]),
        ({"labels": ["a", "b"]}, [7]),
        ({"parent": "shop-1"}, [7]),
        ({"under": "shop-1"}, [7, 8]),
        ({"after": "shop-1"}, [6]),
        ({"owner": "person", "type": ["bug"], "priority": [0, 1]}, [7]),
        ({"holder": "first"}, [2]),
        ({"status": ["review", "done"]}, [3, 5]),
        ({"closed_since": "1h"}, [5]),
        ({"blocked": True}, [6]),
    ):
        assert ids(c.list_tasks(busy, **where)) == [f"shop-{number}" for number in numbers], where
    assert c.claim_next(busy, labels=["a"]).id == "shop-8"


def test_epic_can_close_once_its_children_have(ctx):
    c.add(ctx, "Empty", type="epic")
    c.add(ctx, "Checkout", type="epic")
    c.add(ctx, "Part", parent="shop-2")
    assert [(each.children, each.finished, each.closable) for each in c.epics(ctx)] == [
        (0, 0, False),
        (1, 0, False),
    ]
    c.transition(ctx, "shop-3", Status.DONE)
    assert c.epics(ctx)[1].closable
    c.transition(ctx, "shop-2", Status.DONE)
    assert (ids(c.epics(ctx)), ids(c.epics(ctx, finished=True))) == (["shop-1"], ["shop-1", "shop-2"])


def test_lint_asks_each_type_for_its_sections(ctx):
    c.add(ctx, "Bare", type="bug", description="No steps to reproduce it yet")
    c.add(ctx, "Whole", type="bug", description="## Steps to reproduce\r\n1. Click", criteria=["No crash"])
    c.add(ctx, "BackgroundJob", type="chore")
    c.add(ctx, "Epic", type="epic", acceptance="Sales go up")
    c.add(ctx, "Decision", type="decision", description="**Decision:** SQLite")
    assert [(each.id, each.missing) for each in c.lint(ctx)] == [
        ("shop-1", ["Steps to Reproduce", "Acceptance Criteria"]),
        ("shop-5", ["Rationale", "Alternatives Considered"]),
    ]


def test_stats_count_by_actor_and_model(ctx):
    c.apply(ctx, {"tasks": [{"title": "A task", "criteria": ["x"][:n]} for n in (0, 1, 0, 0)]})
    large = ctx.called("agent", model="large")
    for seconds in (60, 180):
        task = c.claim_next(large)
        ctx.wait(seconds)
        c.transition(large, task.id, Status.DONE, force=True, reason="Fine")
    c.claim_next(ctx.called("agent", model="small"))
    c.transition(ctx.person, "shop-4", Status.CANCELLED, reason="No")
    assert c.stats(ctx).actors == [
        c.Tally("agent", "large", 0, 2, 2, 1, 0, 120.0),
        c.Tally("agent", "small", 1, 1, 0, 0, 0, None),
        c.Tally("person", None, 0, 0, 0, 0, 1, None),
    ]
    ctx.wait(31 * 86400)
    assert c.stats(ctx).actors == []


def test_bundle_has_all_that_starting_takes(ctx):
    ctx.guidance["AGENTS.md"] = "1"
    c.set_gate(ctx, "shipped", ["test"])
    c.add(ctx, "Schema")
    c.transition(ctx, "shop-1", Status.DONE, reason="Tables are in db.sql", commit="abc1234")
    c.add(ctx, "Checkout", description="Buy in one click")
    c.add(
        ctx, "API", parent="shop-2", after=["shop-1"], design="REST", criteria=["Has tests"], gate="shipped"
    )
    c.answer(ctx.person, c.ask(ctx, "shop-3", "Versioned?").task.id, "Under /v1")
    c.note(ctx, "shop-3", "Half of it is on the branch")
    text = agent_context.bundle(ctx, "shop-3").text
    for told in (
        *("# shop-3: API", "Buy in one click", "Tables are in db.sql", "abc1234", "REST", "[ ] 0: Has tests"),
        *(
            "Under /v1",
            "Half of it",
            "AGENTS.md",
            "commission evidence shop-3 test=REF",
            "commission done shop-3",
        ),
    ):
        assert told in text


def test_prime_stays_short_however_much_is_held(ctx):
    for _ in range(30):
        c.claim(ctx, c.add(ctx, "登录 " * 100).id)
    # Tokenizers spend a token on about four characters of such text; test_mcp.py counts with a real one.
    assert "shop-1" in (text := c.prime(ctx)) and len(text) < 2000
