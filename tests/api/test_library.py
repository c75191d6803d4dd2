import inspect
import pickle
import subprocess
import sys

import pytest

import commission


def test_library_and_command_share_one_store_and_one_set_of_rules(new_machine):
    shop = new_machine(daemon=False).repository()
    with commission.connect(shop.root, db=shop.machine.env["COMMISSION_DB"], actor="script") as session:
        task = commission.add(session, "From Python", criteria=["It works"])
        assert commission.claim_next(session).claim.actor == "script"
        with pytest.raises(commission.Refusal) as refusal:
            commission.transition(session, task.id, commission.Status.DONE)
        assert list(refusal.value.missing) == shop.refused(refusal.value.code, "done", task.id)["missing"]
        shop.json("check", task.id, 0)
        assert commission.transition(session, task.id, commission.Status.DONE).changed
        assert "From Python" in commission.bundle(session, task.id).text


def test_every_function_has_a_docstring_and_the_package_is_typed(tmp_path):
    functions = [each for name in dir(commission) if inspect.isfunction(each := getattr(commission, name))]
    assert len(functions) > 40
    assert [
        each.__name__ for each in functions if not each.__doc__ or "return" not in each.__annotations__
    ] == []
    with pytest.raises(AttributeError):
        commission.nothing  # noqa: B018


def test_launcher_loads_none_of_the_library():
    program = "import sys, commission.launcher; print(*sorted(m for m in sys.modules if 'commission' in m))"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert set(loaded.split()) <= {
        "commission",
        *(f"commission.{name}" for name in ("home", "launcher", "daemon_socket")),
    }


def test_once_takes_a_function_of_the_callers_own(ctx):
    def file_pair(session: commission.Session, title: str) -> list[commission.Task]:
        return [commission.add(session, f"{title} {part}") for part in "ab"]

    first = commission.once(ctx, commission.Retry("pair"), file_pair, "Half")
    assert (
        commission.once(ctx, commission.Retry("pair"), file_pair, "Half")
        == first
        == commission.list_tasks(ctx)
    )


def test_library_follows_a_repository_that_has_moved(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.add()
    moved = shop.root.rename(shop.out / "elsewhere")
    with commission.connect(moved, db=shop.machine.env["COMMISSION_DB"], actor="script") as session:
        assert [task.id for task in commission.ready(session)] == ["shop-1"]


def test_functions_can_be_sent_to_another_process():
    functions = [each for name in dir(commission) if inspect.isfunction(each := getattr(commission, name))]
    assert pickle.loads(pickle.dumps(functions)) == functions


def test_session_may_be_given_by_name(ctx):
    assert commission.add(session=ctx, title="A task").id == "shop-1"
