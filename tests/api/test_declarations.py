"""What a newly declared operation gets from the table, whatever it is made of."""

import asyncio
from contextlib import closing

import pytest

import commission as c
from commission.api.declarations import Effect, Route, Table, Tool
from commission.api.dispatch import Dispatcher
from commission.api.tenancy import Credentials, Tenants
from commission.api.tokens import Keyring
from commission.core.editing import edits
from commission.core.model.context import Context
from commission.core.model.records import Actor
from commission.home import Home
from commission.http.routes import ServedRoute
from commission.mcp import server
from commission.mcp.tools import ServedTool
from commission.orchestrator.context.session import open_session


@pytest.fixture
def session(new_machine):
    shop = new_machine(daemon=False).repository()
    shop.add()
    home = Home(shop.machine.env["COMMISSION_DB"])
    with closing(open_session(home, Actor("person", human=True), folder=str(shop.root))) as opened:
        yield opened


def served(session, work):
    keyring = Keyring(session.home)
    credentials = Credentials(keyring.find(keyring.lend(session)))
    return asyncio.run(
        asyncio.wait_for(Dispatcher(Tenants(session)).run(credentials, Effect.WRITE, work), 60)
    )


def flag(ctx: Context, task: str, *, claim: str | None = None) -> c.Change:
    """Mark a task."""
    return edits.note(ctx, task, f"Flagged: {claim}")


def test_one_declaration_gives_a_function_a_route_and_a_tool(session):
    table = Table()
    function = table.declare(flag, Effect.WRITE, Route("POST /tasks/{id}/flag"), Tool("flag", "Mark a task."))
    function(session, "shop-1", claim="library")
    ServedRoute(*table.routes[0]).call.run(session, {"id": "shop-1", "claim": "route"})
    server.run(session, ServedTool(*table.tools[0]), {"id": "shop-1", "claim": "tool"})
    comments = [each.text for each in c.detail(session, "shop-1").comments]
    assert comments == ["Flagged: library", "Flagged: route", "Flagged: tool"]


def test_tool_that_writes_does_so_whatever_its_arguments_are_called():
    table = Table()
    table.declare(flag, Effect.WRITE, Tool("flag", "Mark a task."))
    assert ServedTool(*table.tools[0]).effect_of({"id": "shop-1"}) is Effect.WRITE


def test_write_that_takes_a_session_is_made_once_as_a_tool(session):
    def remark(session: c.Session, task: str) -> c.Change:
        return c.note(session, task, "Seen")

    table = Table()
    table.declare(remark, Effect.WRITE, Tool("remark", "Remark on a task."))
    for _ in range(2):
        server.run(session, ServedTool(*table.tools[0]), {"id": "shop-1"})
    assert len(c.detail(session, "shop-1").comments) == 1


def test_request_that_needs_git_after_a_write_does_not_repeat_the_write(session):
    served(session, lambda request: (c.note(request, "shop-1", "Mine"), c.claim(request, "shop-1")))
    assert len(c.detail(session, "shop-1").comments) == 1


def test_request_that_needs_git_twice_is_served(session):
    def work(request):
        c.bundle(request, "shop-1")
        c.approve(request, "shop-1")
        return c.transition(request, "shop-1", c.Status.DONE)

    assert served(session, work).task.status is c.Status.DONE
