"""Tokens for `serve`. Only the digests of their secrets are stored, in a file outside every store."""

import hashlib
import json
import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from pathlib import Path

from pydantic import TypeAdapter

from commission.core.model import refusals, validation
from commission.core.model.records import moment
from commission.core.settings.registration import require_prefix
from commission.home import Home
from commission.host.locks import Lock
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.text import json_output
from commission.workspace.state import files

# The name of the store that commands on this machine use.
MAIN = "main"

_VERSION = 1


class Scope(StrEnum):
    READ = "read"
    WRITE = "write"
    # Backups, loads and new projects, which concern the whole store.
    ADMIN = "admin"


class Kind(StrEnum):
    AGENT = "agent"
    HUMAN = "human"


@dataclass(frozen=True)
class Token:
    id: str
    actor: str
    kind: Kind
    store: str
    # The prefixes of the projects that the token may use. If empty, it may use every project of its store.
    projects: list[str]
    scopes: list[Scope]
    created_at: datetime
    # In the main store, the keys of those projects. A prefix is not enough: a project can give it up, and
    # another can take it.
    keys: list[int]

    def require(self, scope: Scope) -> None:
        if scope not in self.scopes:
            hint = command("token create", "--help")
            raise Refusal(Code.FORBIDDEN, f"this token lacks the scope {scope}", missing=[scope], hint=hint)


@dataclass(frozen=True)
class Issued(Token):
    # The secret. It is shown only when the token is made.
    token: str


def create(
    session: Session,
    actor: str,
    *,
    kind: Kind = Kind.AGENT,
    store: str = MAIN,
    projects: Sequence[str] = (),
    scopes: Sequence[Scope] = (),
) -> Issued:
    """Make a token, and return it with its secret. With no scopes given, it may read and write."""
    if kind is Kind.HUMAN:
        refusals.require_human(session.actor, "make a person's token", command("token list"))
    # The store's name becomes a folder's name, and some file systems ignore case.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", store):
        raise _invalid(f"{store[:80]!r} is no name for a store: use up to 64 of a-z, 0-9, - and _")
    if projects and Scope.ADMIN in scopes:
        raise _invalid("the scope admin concerns a whole store, so it cannot go with --project")
    known = (
        {project.prefix: project.key for project in session.tasks.all_projects()}
        if projects and store == MAIN
        else None
    )
    for prefix in projects:
        require_prefix(prefix)
        if known is not None and prefix not in known:
            raise _invalid(
                f"no project has the prefix {prefix}. There are: {', '.join(sorted(known)) or 'none'}"
            )
    name = validation.filled("the actor", actor, validation.NAME)
    keys = [known[prefix] for prefix in projects] if known else []
    granted = [each for each in Scope if each in (scopes or (Scope.READ, Scope.WRITE))]
    token = Token(
        secrets.token_hex(4), name, kind, store, list(projects), granted, moment(session.context.now()), keys
    )
    secret = _new_secret()
    with _lock(session.home):
        _save(session.home, _load(session.home) | {_digest(secret): token})
    return Issued(**vars(token), token=secret)


def listing(session: Session) -> list[Token]:
    return list(_load(session.home).values())


def revoke(session: Session, token_id: str) -> Token:
    with _lock(session.home):
        tokens = _load(session.home)
        digest = next((digest for digest, token in tokens.items() if token.id == token_id), None)
        if digest is None:
            # What was given may be a secret, so it is not repeated.
            raise Refusal(Code.NOT_FOUND, "no token has that id", hint=command("token list"))
        revoked = tokens.pop(digest)
        if revoked.kind is Kind.HUMAN:
            refusals.require_human(session.actor, "revoke a person's token", command("token list"))
        _save(session.home, tokens)
    return revoked


class Keyring:
    """The tokens that a server accepts. A change to the token file takes effect at the next request."""

    def __init__(self, home: Home) -> None:
        self._home, self._path = home, _path(home)
        self._file_state: object = None
        self._stored: dict[str, Token] = {}
        self._lent: dict[str, Token] = {}

    def lend(self, session: Session) -> str:
        """Return a new secret that signs in as the session's actor. It is valid until the server stops."""
        actor, secret = session.actor, _new_secret()
        token = Token(
            "link",
            actor.name,
            Kind.AGENT,
            MAIN,
            [],
            [Scope.READ, Scope.WRITE],
            moment(session.context.now()),
            [],
        )
        self._lent[_digest(secret)] = replace(token, kind=Kind.HUMAN) if actor.human else token
        return secret

    def find(self, secret: str) -> Token | None:
        try:
            found = os.stat(self._path)
            state: object = found.st_ino, found.st_mtime_ns, found.st_size
        except FileNotFoundError:
            state = ()
        if state != self._file_state:
            self._stored, self._file_state = _load(self._home), state
        digest = _digest(secret)
        return self._stored.get(digest) or self._lent.get(digest)


def _new_secret() -> str:
    return f"cmsn_{secrets.token_urlsafe(32)}"


def _digest(secret: str) -> str:
    # A secret is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def _path(home: Home) -> str:
    return home.path("tokens.json")


def _lock(home: Home) -> Lock:
    return Lock(f"{home.private('run')}/tokens.lock")


def _load(home: Home) -> dict[str, Token]:
    try:
        content = json.loads(Path(_path(home)).read_bytes())
        if content["version"] > _VERSION:
            raise Refusal(
                Code.STORE_TOO_NEW, f"{_path(home)} is from a newer commission", hint=command("--version")
            )
        return TypeAdapter(dict[str, Token]).validate_python(content["tokens"])
    except FileNotFoundError:
        return {}
    except (ValueError, KeyError, TypeError):
        message = "tokens.json is damaged. Remove it from the data folder, and make new tokens"
        raise Refusal(Code.STORE_UNUSABLE, message, hint=command("doctor")) from None


def _save(home: Home, tokens: dict[str, Token]) -> None:
    files.publish(Path(_path(home)), json_output.spaced({"version": _VERSION, "tokens": tokens}).encode())


def _invalid(message: str) -> Refusal:
    return validation.invalid(message, hint=command("token create", "--help"))
