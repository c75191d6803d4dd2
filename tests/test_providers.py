import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from commission.refusal import Refusal
from commission.workspace.chain import negotiate
from commission.workspace.contract import Provider

PLUGIN = """
from pathlib import Path

from commission.workspace import envwriter
from commission.workspace.contract import Provider, Result, hookimpl

def bucket(job):
    return Path(job.environ["OUT"], "bucket-" + job.workspace.slug)

def prepare(job):
    bucket(job).mkdir()
    envwriter.write(job, ".env", {"BUCKET_KEY": "made-by-the-plugin", "BUCKET_PORT": str(job.workspace.ports["web"])})
    if job.options("bucket").get("fail"):
        raise RuntimeError("cannot use made-by-the-plugin")
    return Result(detail="made a bucket")

@hookimpl
def commission_providers():
    undo = lambda job: bucket(job).rmdir()
    return [Provider(name="bucket", prepare=prepare, undo=undo, provides=["bucket"], requires=["ports", "env-files"])]
"""


def install(shop, source):
    """Build a wheel of the plugin, and install it where only this test's commands look."""
    wheel, site = shop.out / "bucket-1.0-py3-none-any.whl", shop.out / "site"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("bucket.py", source)
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: bucket\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": "[commission]\nbucket = bucket\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"bucket-1.0.dist-info/{name}", text)
    options = ["--quiet", "--offline", "--no-cache", "--python", sys.executable, "--target", site]
    subprocess.run(["uv", "pip", "install", *options, wheel], env=shop.machine.env, check=True)
    shop.machine.env["PYTHONPATH"] = str(site)


def test_third_party_provider_joins_the_chain_and_is_undone(shop):
    shop.configure(
        hooks={"post_up": ['test "$BUCKET_PORT" = "$COMMISSION_PORT_WEB" && echo "key $BUCKET_KEY"']}
    )
    daemon = shop.daemon_pid()
    install(shop, PLUGIN)
    progress = shop.run("workspace", "up", "--new", "A task").stderr
    assert "made a bucket" in progress
    assert "key ***" in progress
    assert shop.up("shop-1")["env_keys"] == ["BUCKET_KEY", "BUCKET_PORT"]
    assert daemon is None or shop.daemon_pid() not in (None, daemon)
    assert len(list(shop.out.glob("bucket-shop*"))) == 1
    shop.json("workspace", "down", "shop-1")

    shop.configure(providers={"bucket": {"fail": True}})
    refusal = shop.refused("step_failed", "workspace", "up", "shop-1")
    assert refusal["message"] == "the step bucket failed: RuntimeError: cannot use ***"
    assert list(shop.out.glob("bucket-shop*")) == []
    shop.assert_nothing_left()


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("import not_installed", "not_installed"),
        (PLUGIN.replace("commission_providers", "commission_provider"), "commission_provider"),
        (PLUGIN.replace('"env-files"', '"object-store"'), "bucket requires object-store"),
    ],
    ids=["cannot be imported", "misspelt hook", "unmet need"],
)
def test_faulty_plugin_is_named_and_can_be_switched_off(served, source, cause):
    install(served, source)
    task = served.add()
    assert cause in served.refused("bad_provider", "workspace", "up", task)["message"]
    assert served.ready_ids() == [task]
    served.configure(providers={"bucket": False})
    assert Path(served.up(task)["path"]).is_dir()


def provider(name, *requires, **traits):
    return Provider(name=name, prepare=print, requires=requires, **{"provides": [name], **traits})


ESSENTIALS = [provider("worktree", ahead=True), provider("branch", "worktree", order=10)]


def test_order_follows_needs_whatever_the_order_of_registration():
    providers = [provider("a", "b"), provider("b"), provider("late", order=95), provider("cache", ahead=True)]
    for given in (providers + ESSENTIALS, (providers + ESSENTIALS)[::-1]):
        assert [each.name for each in negotiate(given)] == ["cache", "worktree", "branch", "b", "a", "late"]


@pytest.mark.parametrize(
    ("providers", "cause"),
    [
        ([provider("a", "b"), provider("b", "a")], "wait on each other: a, b"),
        ([provider("rival", provides=["worktree"])], "worktree and rival both provide worktree"),
        ([provider("early", "branch", ahead=True)], "early runs ahead of time, but requires branch"),
    ],
)
def test_impossible_chain_is_refused_with_the_culprits(providers, cause):
    with pytest.raises(Refusal, match=cause):
        negotiate(ESSENTIALS + providers)
