from pathlib import Path

import pytest

from commission.refusal import Refusal
from commission.workspace.contract import Provider
from commission.workspace.provision.chain import negotiate
from support.plugins import PLUGIN, install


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
