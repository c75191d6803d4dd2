import re
import socket
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from commission.workspace.output import logfile
from support import DAEMON, alive, eventually, kill, pid_in

SERVER = f'{sys.executable} -m http.server --bind 127.0.0.1 "$PORT"'


def with_service(shop, run, **traits):
    # A port of its own, since other tests run meanwhile with the same project and task.
    port = f"p{abs(hash(str(shop.out)))}"
    shop.configure(ports=[port], services={"web": {"run": run, "port": port, **traits}})


def service(shop):
    return shop.json("workspace", "list")[0]["services"][0]


def fetch(url):
    return build_opener(ProxyHandler({})).open(url.replace("localhost", "127.0.0.1")).read()


def assert_port_binds(workspace):
    socket.create_server(("127.0.0.1", *workspace["ports"].values())).close()


def test_autostarted_service_answers_when_up_returns_and_shows_in_list(shop):
    shop.commit({"site/index.html": "Hello"})
    shop.write({".env": "PORT=3000\nAPI_KEY=one-two-three\n"})
    with_service(shop, f'echo "key $API_KEY"; sleep 0.3; exec {SERVER}', cwd="site", autostart=True)
    workspace = shop.up()
    assert fetch(workspace["services"][0]["url"]) == b"Hello"
    listed = service(shop)
    assert listed["memory"] > 1_000_000
    assert listed["cpu"] > 0
    assert re.search(rf"web +running +\d+% +\d+ MB +{listed['url']}", shop.run("workspace", "list").stdout)
    assert shop.run("workspace", "logs", "shop-1", "--service", "web").stdout.startswith("key ***\n")
    assert "key ***" in shop.run("workspace", "logs", "shop-1").stdout
    shop.json("workspace", "down", "shop-1")
    assert_port_binds(workspace)
    shop.assert_nothing_left()


def test_service_is_started_stopped_and_restarted_by_name(shop):
    with_service(shop, f"exec {SERVER}")
    workspace = shop.up()
    assert workspace["services"] == []
    inside = {"cwd": workspace["path"]}
    shop.refused("not_found", "workspace", "service", "start", "api", **inside)
    first = shop.json("workspace", "service", "start", "web", **inside)["services"][0]["pid"]
    assert "already" in shop.run("workspace", "service", "start", "web", "shop-1").stdout
    if shop.machine.daemon:
        shop.refused("agent_running", "daemon", "stop")
    shop.json("workspace", "service", "restart", "web", **inside)
    assert not alive(first)
    assert shop.json("workspace", "service", "stop", "web", **inside)["services"] == []
    with socket.create_server(("127.0.0.1", *workspace["ports"].values())):
        shop.refused("port_taken", "workspace", "service", "start", "web", **inside)


def test_service_that_dies_is_started_again_with_back_off(shop):
    with_service(shop, f"exec {SERVER}", autostart=True)
    pid = shop.up()["services"][0]["pid"]
    for _ in range(2):
        kill(pid)
        pid = eventually(lambda: service(shop)["pid"])
    assert re.findall(r"again after (\S+)", shop.run("workspace", "logs", "shop-1").stdout) == [
        "0.25s",
        "0.5s",
    ]


@pytest.mark.parametrize(
    ("run", "how"), [("echo broken; exit 3", "exited with 3"), ("echo broken; sleep 600", "kept running")]
)
def test_service_whose_port_never_answers_undoes_up(shop, run, how):
    with_service(shop, run, autostart=True, timeout=2)
    refusal = shop.refused("service_failed", "workspace", "up", shop.add())
    assert f"the service web {how}" in refusal["message"]
    assert "| broken" in refusal["message"]
    shop.assert_nothing_left()
    assert "broken" in shop.follow(refusal).stdout


@pytest.mark.parametrize("keeper", ["lives", "is killed"])
def test_server_that_hides_is_gone_after_down_and_its_port_binds(shop, keeper):
    with_service(shop, f'cd /; setsid env -i {SERVER} & echo $! > "$OUT/pid"', autostart=True)
    workspace = shop.up()
    pid = pid_in(shop.out / "pid")
    try:
        assert fetch(workspace["services"][0]["url"])
        if keeper == "is killed":
            kill(shop.records()[0]["services"]["web"]["keeper"]["pid"])
        shop.json("workspace", "down", "shop-1")
        assert not alive(pid)
        assert_port_binds(workspace)
    finally:
        if alive(pid):
            kill(pid)


def test_server_started_by_hand_on_the_workspaces_port_is_stopped(shop):
    with_service(shop, "true")
    workspace = shop.up()
    (port,) = workspace["ports"].values()
    env = shop.machine.env | {"PORT": str(port), "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        f"exec {SERVER}", shell=True, cwd=workspace["path"], env=env, stdout=subprocess.PIPE
    ) as server:
        server.stdout.readline()
        shop.json("workspace", "down", "shop-1")
        assert server.wait() == -15


def test_log_of_a_chatty_service_is_turned_over(served):
    served.configure(
        services={"chatty": {"run": "yes | head -c 40000000; echo end; sleep 600", "autostart": True}}
    )
    served.up()
    log = served.machine.data / "logs/workspaces/shop-1+chatty.log"
    eventually(lambda: b"".join(logfile.read(str(log))).endswith(b"end\n"))
    assert sum(each.stat().st_size for each in log.parent.iterdir()) < 2.1 * logfile.LIMIT


def test_keeper_that_started_the_daemon_is_stopped_like_any_other_and_takes_nothing_along(new_machine):
    shop = new_machine(daemon=True).repository()
    hooks = {"post_up": ['sleep 600 & echo $! > "$OUT/$COMMISSION_TASK"']}
    shop.configure(hooks=hooks, services={"worker": {"run": "sleep 600", "autostart": True}})
    keeper = psutil.Process(shop.up()["services"][0]["pid"]).ppid()
    kill(shop.daemon_pid())
    eventually(lambda: keeper in shop.machine.running(DAEMON).values())
    shop.up()
    shop.json("workspace", "service", "stop", "worker", "shop-1")
    assert not alive(keeper)
    assert alive(pid_in(shop.out / "shop-2"))


def test_service_that_ignores_its_port_is_told_so(served):
    with_service(served, SERVER.replace('"$PORT"', "0"))
    served.up()
    with served.start("workspace", "service", "start", "web", "shop-1") as starting:
        told = next(line for line in starting.stderr if line.startswith("!"))
        starting.terminate()
    assert re.search(r"web listens on port \d+. .*--port \$PORT", told)
