"""The commands `serve`, `mcp` and `token`. Each server's libraries are loaded only by its own command."""

from typing import Annotated

import typer

from commission.api import tokens
from commission.api.tokens import Issued, Kind, Scope, Token
from commission.cli.options.common import START, JsonFlag, option, session, show
from commission.cli.output import task_text, terminal
from commission.cli.output.terminal import OUT
from commission.host import client_process

_PANEL = "Browsers and programs"

app = typer.Typer()
token_app = typer.Typer(help="Tokens for the HTTP API, and for MCP over HTTP.", no_args_is_help=True)
app.add_typer(token_app, name="token", rich_help_panel=_PANEL)


@app.command(rich_help_panel=START)
def serve(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="N", help="Default: 7420, or a free one if that is taken."),
    ] = None,
    host: Annotated[str, option("--host", metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    allow_host: Annotated[
        list[str] | None, option(metavar="NAME", help="Another name that clients use for it. Repeatable.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve the web view, the HTTP API and MCP, and print a link that signs you in."""
    client_process.require_own_process()
    from commission import server

    def tell(served: server.Serving) -> None:
        terminal.line(OUT, served.link)
        terminal.say(f"That link signs you in. The API is at {served.url}/v1, and MCP at {served.url}/mcp.")

    server.serve(session(), host, port, allow_host or (), lambda served: show(served, as_json, tell))


@app.command(rich_help_panel=_PANEL)
def mcp(
    agent: Annotated[
        str | None, option(metavar="NAME", help="The agent that starts it, such as claude.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Serve MCP on stdin and stdout. `commission setup` registers this with an agent."""
    client_process.require_own_process()
    from commission.mcp import stdio

    stdio.serve(session(), agent)


@token_app.command()
def create(
    actor: Annotated[str, typer.Argument(metavar="ACTOR", help="The name that its writes are logged under.")],
    kind: Annotated[Kind, option(help="Only a person makes a person's token.")] = Kind.AGENT,
    store: Annotated[
        str, option("--store", metavar="NAME", help="Another name gives a separate store, made on first use.")
    ] = tokens.MAIN,
    project: Annotated[
        list[str] | None, option(metavar="PREFIX", help="Keep it to this project. Repeatable.")
    ] = None,
    scope: Annotated[list[Scope] | None, option(help="Repeatable. Default: read and write.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Make a token, and print it this once."""
    made = tokens.create(session(), actor, kind=kind, store=store, projects=project or (), scopes=scope or ())
    show(made, as_json, _issued)


@token_app.command("list")
def list_tokens(as_json: JsonFlag = False) -> None:
    """List the tokens, without their secrets."""
    show(tokens.listing(session()), as_json, _table)


@token_app.command()
def revoke(
    token: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    as_json: JsonFlag = False,
) -> None:
    """End a token. A running server refuses it from its next request."""
    show(tokens.revoke(session(), token), as_json, lambda gone: terminal.line(OUT, f"Revoked {gone.id}."))


def _issued(made: Issued) -> None:
    terminal.line(OUT, made.token)
    terminal.say(f"It is not shown again. Its id is {made.id}.")


def _table(listed: list[Token]) -> None:
    rows = [
        (
            t.id,
            t.actor,
            t.kind,
            t.store,
            ",".join(t.projects) or "all",
            ",".join(t.scopes),
            task_text.local(t.created_at),
        )
        for t in listed
    ]
    terminal.table(
        ("ID", "ACTOR", "KIND", "STORE", "PROJECTS", "SCOPES", "MADE"), rows, "There are no tokens."
    )
