"""The checks that every request passes first: its Host and Origin, its token, and the size of its body."""

from collections.abc import Callable, Collection
from urllib.parse import parse_qs

from starlette.requests import cookie_parser
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from commission.api.tenancy import Credentials
from commission.api.tokens import Keyring
from commission.core.model import validation
from commission.http import replies
from commission.refusal import Code, Refusal, command

LARGEST_BODY = 16 << 20
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
FOR_PROGRAMS = ("/v1/", "/mcp", "/openapi.json")

_CALLER_HEADERS = (b"commission-session", b"commission-claim", b"commission-model")


class Guard:
    """Middleware that checks a request, then puts its `credentials` and whole `body` into the ASGI scope."""

    def __init__(
        self,
        app: ASGIApp,
        keyring: Keyring,
        hosts: Collection[str],
        port: int,
        as_page: Callable[[Refusal], Response],
    ) -> None:
        self._app, self._keyring, self._as_page = app, keyring, as_page
        self._hosts = {name.lower().encode() for name in (*LOOPBACK, *hosts)}
        # The name includes the port, because browsers share cookies among the ports of a host.
        self._cookie = f"commission_{port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers, for_programs = dict(scope["headers"]), scope["path"].startswith(FOR_PROGRAMS)
        try:
            self._check_names(headers)
            if scope["path"] == "/sign-in":
                return await self._sign_in(scope)(scope, receive, send)
            secret = (
                _bearer(headers) if for_programs else _bearer(headers) or self._from_cookie(scope, headers)
            )
            if scope["path"].startswith("/v1/"):
                # An imported id may contain a slash, so routes match the raw path and decode its parts
                # afterwards.
                scope["path"] = scope["raw_path"].decode("latin-1")
            scope["credentials"] = credentials = self._credentials(secret, scope, headers)
            scope["still_valid"] = lambda: self._keyring.find(secret) == credentials.token
            scope["body"] = b"" if scope["method"] == "GET" else await _read(receive, headers)
        except Refusal as refusal:
            reply = replies.refused(refusal) if for_programs else self._as_page(refusal)
            return await reply(scope, receive, send)
        return await self._app(
            scope, receive if scope["method"] == "GET" else _replaying(scope["body"], receive), send
        )

    def _check_names(self, headers: dict[bytes, bytes]) -> None:
        host, origin = headers.get(b"host", b"").lower(), headers.get(b"origin")
        if host not in self._hosts and host.rpartition(b":")[0] not in self._hosts:
            raise _forbidden("this server does not go by that Host. `serve --allow-host` adds a name")
        if origin is not None and origin.lower().partition(b"://")[2] != host:
            raise _forbidden("pages of another origin may not call this server")

    def _sign_in(self, scope: Scope) -> Response:
        """Move the token from the sign-in link into a cookie, and redirect so that it leaves the address bar."""
        secret = _parameter(scope, "token") or ""
        if not self._keyring.find(secret):
            raise _unauthorized()
        response = RedirectResponse("/", 303)
        response.set_cookie(
            self._cookie, secret, httponly=True, samesite="lax", secure=scope["scheme"] == "https"
        )
        return response

    def _from_cookie(self, scope: Scope, headers: dict[bytes, bytes]) -> str:
        secret = cookie_parser(headers.get(b"cookie", b"").decode("latin-1")).get(self._cookie, "")
        if secret and scope["method"] not in ("GET", "HEAD") and b"origin" not in headers:
            raise _forbidden("a form has to say which page sent it")
        return secret

    def _credentials(self, secret: str, scope: Scope, headers: dict[bytes, bytes]) -> Credentials:
        token = self._keyring.find(secret)
        if token is None:
            raise _unauthorized()
        caller_headers = (
            validation.optional(name.decode(), headers[name].decode("latin-1"), validation.NAME)
            if name in headers
            else None
            for name in _CALLER_HEADERS
        )
        return Credentials(token, _parameter(scope, "project"), *caller_headers)


def _bearer(headers: dict[bytes, bytes]) -> str:
    scheme, _, secret = headers.get(b"authorization", b"").decode("latin-1").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def _parameter(scope: Scope, name: str) -> str | None:
    query = scope["query_string"].decode("latin-1")
    return parse_qs(query).get(name, [None])[-1] if name in query else None


async def _read(receive: Receive, headers: dict[bytes, bytes]) -> bytes:
    body, size = bytearray(), int(headers.get(b"content-length", 0))
    while max(size, len(body)) <= LARGEST_BODY:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise validation.invalid("the request was cut off")
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= LARGEST_BODY:
            return bytes(body)
    raise Refusal(
        Code.TOO_LARGE, f"a body takes up to {LARGEST_BODY >> 20} MiB", hint=command("apply", "--help")
    )


def _replaying(body: bytes, receive: Receive) -> Receive:
    """Return a `receive` that first gives the app the body that the guard has already read."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


def _forbidden(message: str) -> Refusal:
    return Refusal(Code.FORBIDDEN, message, hint=command("serve", "--help"))


def _unauthorized() -> Refusal:
    message = (
        "this needs a token that is in force: `Authorization: Bearer TOKEN`, or the link that `serve` printed"
    )
    return Refusal(Code.UNAUTHORIZED, message, hint=command("token create", "--help"))
