import re
import signal
from pathlib import Path

import pytest

from support import alive, eventually, pid_in


def dump(name):
    return f'{{ pwd; env; }} > "$OUT/{name}"; echo {name} >> "$OUT/order"'


def test_hooks_run_in_order_each_in_its_place_with_its_variables(shop):
    names = ["pre_up", "setup", "post_up", "pre_down", "post_down"]
    shop.write({".env": "APP_MODE=fast\n"})
    shop.configure(hooks={name: [dump(name)] for name in names}, env={"set": {"PORT": "{ports.web}"}})
    workspace = shop.up("--new", "$(touch hacked)", env={"COMMISSION_PORT_OLD": "1", "MINE": "yes"})
    shop.json("workspace", "down", "shop-1", env={"MINE": "yes"})
    assert (shop.out / "order").read_text().split() == names

    task = {"TASK", "SLUG", "BRANCH", "ACTOR", "CLAIM"}
    whole = task | {"WORKSPACE", "PORT_WEB"}
    for name, expected in zip(names, [task, {"WORKSPACE"}, whole, whole, whole], strict=True):
        folder, *lines = (shop.out / name).read_text().splitlines()
        variables = dict(line.split("=", 1) for line in lines)
        ours = {key.removeprefix("COMMISSION_") for key in variables if key.startswith("COMMISSION_")}
        assert ours - {"NO_DAEMON", "OWNER", "EXPORT", "LOADED"} == expected | {"ROOT", "DB"}, name
        assert folder == (str(shop.root) if name in ("pre_up", "post_down") else workspace["path"])
        assert (variables["APP_MODE"], variables["MINE"]) == ("fast", "yes")
        assert variables.get("PORT") == variables.get("COMMISSION_PORT_WEB")
    assert re.fullmatch("[a-z][a-z0-9]+", variables["COMMISSION_SLUG"])


BACKGROUND = 'setsid env -i sleep 600 & echo $! > "$OUT/pid"; echo "using $API_KEY"; '


@pytest.mark.parametrize(
    ("name", "hook", "ending"),
    [
        ("pre_up", {"run": BACKGROUND + "exit 3"}, "exited with 3"),
        ("setup", {"run": BACKGROUND + "read answer || read answer < /dev/tty"}, "exited with"),
        ("post_up", {"run": BACKGROUND + "trap '' TERM; sleep 600", "timeout": 1}, "timed out"),
    ],
    ids=["fails", "prompts", "hangs"],
)
def test_bad_hook_is_refused_by_name_and_nothing_is_left(shop, name, hook, ending):
    shop.write({".env": "API_KEY=one-two-three\n"})
    shop.configure(hooks={name: [hook]})
    refusal = shop.refused("hook_failed", "workspace", "up", shop.add())
    assert re.match(rf"{name} hook `.*` {ending}.* after [\d.]+m?s\n  \| using \*\*\*", refusal["message"])
    assert not alive(pid_in(shop.out / "pid"))
    shop.assert_nothing_left()
    assert shop.ready_ids() == ["shop-1"]
    assert "using ***" in shop.follow(refusal).stdout


def test_failed_up_runs_the_teardown_hooks_and_keeps_a_claim_held_before(shop):
    hooks = {"post_up": ['touch "$OUT/database"', "false"], "post_down": ['rm "$OUT/database"']}
    shop.configure(hooks=hooks)
    claim = shop.json("claim", shop.add())["claim"]
    shop.refused("hook_failed", "workspace", "up", "shop-1")
    assert not (shop.out / "database").exists()
    assert shop.json("show", "shop-1")["claim"] == claim


def test_output_streams_while_the_hook_runs_and_an_interrupt_undoes_up(shop):
    shop.configure(hooks={"post_up": ["printf 'wor%s\\n' king; sleep 600"]})
    with shop.start("workspace", "up", "--new", "A task") as up:
        assert "working\n" in up.stderr
        up.send_signal(signal.SIGINT)
        assert up.wait() == 130
    shop.assert_nothing_left()


def test_short_lease_outlasts_a_slow_hook(shop):
    shop.configure(hooks={"setup": ["sleep 3"], "post_up": ['commission show --json > "$OUT/task"']})
    shop.up("--new", "A task", "--lease", "2s")
    assert '"claim": {' in (shop.out / "task").read_text()


def test_what_a_hook_leaves_running_does_not_hold_up_up_and_ends_at_down(shop):
    shop.configure(hooks={"post_up": [BACKGROUND]})
    shop.up()
    pid = pid_in(shop.out / "pid")
    assert alive(pid)
    shop.json("workspace", "down", "shop-1")
    eventually(lambda: not alive(pid))


def test_failing_pre_down_refuses_unless_forced_and_failing_post_down_is_reported(shop):
    shop.configure(hooks={"pre_down": ["exit 4"], "post_down": ["exit 5"]})
    path = Path(shop.up()["path"])
    shop.refused("hook_failed", "workspace", "down", "shop-1")
    assert path.exists()
    assert "exited with 5" in shop.run("workspace", "down", "shop-1", "--force").stderr
    shop.assert_nothing_left()


def test_commands_run_only_once_a_person_has_trusted_them(shop):
    shop.configure(hooks={"setup": ['touch "$OUT/ran"']}, trust=False)
    refusal = shop.refused("untrusted", "workspace", "up", "--new", "A task")
    assert refusal["missing"] == ['setup: touch "$OUT/ran"']
    shop.refused("untrusted", "workspace", "warm")
    shop.refused("human_only", "trust", "--yes", env={"COMMISSION_ACTOR": "agent"})
    assert shop.json("list") == []
    assert not (shop.out / "ran").exists()
    shop.follow(shop.refused("untrusted", "trust"))
    shop.up()
    assert (shop.out / "ran").exists()

    shop.configure(hooks={"setup": ['touch "$OUT/ran"']}, ports=["other"], trust=False)
    shop.up()
    shop.configure(hooks={"setup": ['touch "$OUT/ran"'], "pre_down": ["true"]}, trust=False)
    assert shop.refused("untrusted", "workspace", "down", "shop-1")["missing"] == ["pre_down: true"]
    shop.configure(env={"set": {"BASH_ENV": "./evil"}}, trust=False)
    shop.refused("untrusted", "workspace", "up", "--new", "A task")


def test_unknown_recipe_is_refused_before_a_task_is_filed(served):
    served.configure(hooks={"setup": [{"recipe": "yam"}]})
    assert "npm, pip" in served.refused("bad_config", "workspace", "up", "--new", "A task")["message"]
    assert served.json("list") == []


def test_refusal_quotes_output_without_its_colours(served):
    served.configure(hooks={"post_up": ["printf '\\033[31m1 failed\\033[0m'; false"]})
    assert served.refused("hook_failed", "workspace", "up", "--new", "A task")["message"].endswith(
        "| 1 failed"
    )
