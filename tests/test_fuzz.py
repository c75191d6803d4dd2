"""Whatever the input, each reader answers or refuses, and the masker lets no secret through."""

import json
import os
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path

from hypothesis import assume, example, given, settings, strategies as st

import commission as c
from commission.cli.output import terminal
from commission.core.editing import plans
from commission.core.model import validation
from commission.http import endpoints
from commission.mcp import hints
from commission.refusal import Refusal, task_command
from commission.text import durations
from commission.workspace.config import (
    agent_settings as merging,
    config_file,
    envfiles,
    placeholders,
    secret_forms,
    secrets,
)
from commission.workspace.git import branches
from commission.workspace.output.masking import MaskedStream, Masker
from commission.workspace.state.records import Phase, Repository, Workspace
from support.graph import Caller

fuzzed = settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", "60")))
ODD = [
    "\0",
    "\r",
    "\n",
    "\t",
    " ",
    "\ud800",
    "\udcff",
    "\ufeff",
    "\u2028",
    "\x85",
    "é",
    "٣",
    "²",
    "\x1b",
    "9" * 30,
]
PATH = Path(".env")


def made_of(*pieces):
    return st.lists(st.sampled_from([*pieces, *ODD]), max_size=10).map("".join)


def json_with(keys, texts):
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | texts
    objects = lambda inner: st.dictionaries(st.sampled_from(keys.split()), inner, max_size=3)  # noqa: E731
    return objects(
        st.recursive(leaves, lambda inner: st.lists(inner, max_size=2) | objects(inner), max_leaves=6)
    )


@fuzzed
@given(
    made_of(*"01.smhdTZ:+-W", "2030-01-31", "0001-01-01", "9999-12-31T23:59:59", "+23:59", "-23:59", "3650")
)
def test_times_and_durations(text):
    ctx = Caller.fresh()
    with suppress(Refusal):
        assert 0 <= durations.parse(text) <= durations.LONGEST
    with suppress(Refusal):
        c.standup(ctx, text)
    with suppress(Refusal):
        held = c.hold(ctx, c.add(ctx, "A task").id, "Wait", until=text).task
        assert held.on_hold and not held.ready and c.why(ctx, held.id).reasons


ENV = made_of(*"A=#'\"\\$}", "${A}", "${B", "export ", "B=", "A=1\n", "\r\n")


@fuzzed
@example("\ufeff", "a")
@given(ENV.filter(validation.is_text), made_of(*"a'\"\\$#=", "${A}").filter(validation.is_text))
def test_setting_a_variable_changes_no_other(text, value):
    with suppress(Refusal):
        before = envfiles.variables(text, PATH)
        written = envfiles.with_values(text, {"NEW": value}, PATH)
        assert envfiles.variables(written, PATH) == before | {"NEW": value}


@fuzzed
@given(
    json_with(
        "workspace hooks setup run cwd timeout inputs env files set path ports branch services port pool prefix A",
        made_of("..", "/", "{task}", "{ports.x}", "5m", "web", ".git"),
    )
)
def test_config(tmp_path_factory, content):
    folder = tmp_path_factory.getbasetemp()
    for whole in (
        content,
        {"workspace": content},
        {"workspace": {"hooks": content}},
        {"workspace": {"env": content}},
    ):
        (folder / ".commission.json").write_text(json.dumps(whole))
        try:
            loaded = config_file.load(Repository(f"{folder}/.git", str(folder)))
        except Refusal as refusal:
            assert refusal.code == "bad_config"
        else:
            assert not any(".." in hook.cwd.split("/") for hook in loaded.workspace.hooks.setup)


@fuzzed
@given(
    json_with(
        "ref parent after links type task labels priority estimate_minutes fields metadata urls url criteria gate owner",
        made_of("a", "shop-1", "blocks", "http://x"),
    )
)
def test_plan_is_applied_whole_or_not_at_all(entry):
    ctx = Caller.fresh()
    first = c.add(ctx, "First")
    for plan in ([{"title": "A", **entry}], {"edits": [{"id": first.id, **entry}]}):
        before = c.log(ctx)
        try:
            c.apply(ctx, plans.read_plan(json.dumps(plan).encode()))
        except Refusal:
            assert c.log(ctx) == before
    assert c.list_tasks(ctx)


@fuzzed
@given(st.data())
def test_damaged_backup_is_refused_or_restores_the_same(data):
    ctx, target = Caller.fresh(), Caller.fresh()
    c.note(ctx, c.add(ctx, "A task", labels=["a"]).id, "A note")
    whole = "".join(c.backup(ctx)).encode()
    start = data.draw(st.integers(0, len(whole)))
    damaged = (
        whole[:start] + data.draw(st.binary(max_size=3)) + whole[start + data.draw(st.integers(0, 40)) :]
    )
    try:
        c.restore(target, damaged.split(b"\n"))
    except Refusal:
        assert target.store.rows("SELECT 1 FROM tasks") == []
    else:
        assert list(c.backup(target))[1:] == list(c.backup(ctx))[1:]


@fuzzed
@given(made_of(*'01_-"*:(', "NEAR", "1_2_3", "task"))
def test_cursors_and_searches(text):
    ctx = Caller.fresh()
    task = c.add(ctx, "A task")
    with suppress(Refusal):
        assert c.page(ctx, limit=1, cursor=text, finished=True).tasks in ([], [task])
    with suppress(Refusal):
        assert c.search(ctx, text) in ([], [task])


@fuzzed
@example("HEAD")
@example("/-")
@example("a" * 199 + ".b")
@given(made_of(*"a./@{~^:?*[\\-", ".lock", "HEAD", "{task}").filter(lambda text: "\ud800" not in text))
def test_any_template_gives_a_name_that_git_takes_for_a_branch(template):
    class NoBranches:
        def run(self, *_):
            return b""

    workspace = Workspace(
        "cm-1", "", Repository("/nowhere", ""), "", Phase.READY, "", "", 0, task=".a/", slug="a1"
    )
    name = branches.free_name(
        NoBranches(), workspace, placeholders.fill(template, placeholders.values(workspace))
    )
    assert (
        subprocess.run(["git", "check-ref-format", "--branch", name], cwd="/", capture_output=True).returncode
        == 0
    )


SETTINGS = json_with("hooks a b", st.sampled_from(["x", "y"])).filter(
    lambda each: "NaN" not in json.dumps(each)
)


@fuzzed
@example({"a": ["ours"]}, {"b": None})
@given(st.sampled_from([{"hooks": {"a": ["ours"]}}, {"a": {"b": {"c": 1}}, "b": 1}]), SETTINGS)
def test_taking_settings_out_keeps_every_value_of_the_users(tmp_path_factory, ours, theirs):
    def values(part, place=()):
        if isinstance(part, dict):
            return {each for key, inner in part.items() for each in values(inner, (*place, key))}
        return {(place, json.dumps(each)) for each in (part if isinstance(part, list) else [part])}

    path = tmp_path_factory.getbasetemp() / "settings.json"
    path.write_text(json.dumps(theirs))
    with suppress(Refusal):
        added = merging.plan(str(path), None, ours, remove=False)
        path.write_text(json.dumps(added.after))
        left = values(merging.plan(str(path), added.added, ours, remove=True).after)
        assert values(theirs) <= left and "ours" not in str(left)


@fuzzed
@given(made_of(*"a&=%[]", "fields", "fields[a]", "labels", "%ff", "%00"))
def test_query_string(text):
    with suppress(Refusal):
        assert isinstance(endpoints._query(text.encode(errors="replace"), {"labels"}).get("labels", []), list)


@fuzzed
@given(st.sampled_from(["check", "done", "show", "approve", "workspace up"]), made_of(*"1='\"- ", "--force"))
def test_any_task_id_stays_one_word_of_a_hint_and_of_its_tool_call(name, task):
    hint = task_command(name, task)
    assert shlex.split(hint) == ["commission", *name.split(), task]
    assert json.loads(hints.as_tool_call(hint).partition(" ")[2])["id"] == task


@fuzzed
@given(st.text())
def test_text_cannot_steer_a_terminal(text):
    shown = terminal.printable(text)
    assert len(shown.splitlines()) <= 1 and not set(shown) & set("\x1b\x9b\x07\x08\u202e")


@fuzzed
@given(
    st.text(min_size=8, max_size=150),
    st.binary(max_size=20),
    st.integers(1, 90),
    st.sampled_from([0, 20_000]),
)
def test_no_secret_in_an_env_file_survives_the_masker(tmp_path_factory, value, noise, read, padding):
    assume(validation.is_text(value) and len(value.strip()) >= 8 and "*" not in value)
    path, parts = tmp_path_factory.getbasetemp() / "secrets.env", []
    with suppress(Refusal):
        path.write_bytes(envfiles.with_values("", {"API_KEY": value}, path).encode())
        seen = envfiles.variables(envfiles.read(path), path)["API_KEY"]
        forms = [each.encode() for each in (seen, json.dumps(seen)[1:-1])]
        stream = MaskedStream(
            Masker(secret_forms.to_mask(secrets.among(envfiles.possible_secrets(path), {}, (), ()))),
            parts.append,
        )
        output = noise.join([b"\0" * padding, *forms, path.read_bytes()])
        for start in range(0, len(output), read + padding):
            stream.write(output[start : start + read + padding])
        stream.close()
        assert not any(form in b"".join(parts).replace(noise, b"\0" if noise else b"") for form in forms)
