"""How an operation is declared, for all the surfaces at once. `operations` has the declarations themselves."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from commission.core.history import idempotency
from commission.core.history.idempotency import Retry
from commission.core.model.git_facts import GitOperation
from commission.orchestrator.context.session import Session

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Effect(Enum):
    """What kind of work an operation does. It decides the token scope needed, and where a server runs the work."""

    # A bounded read, which takes less time than handing it to a thread would.
    QUICK_READ = auto()
    READ = auto()
    WRITE = auto()
    # It runs hooks, so it is only for a caller on this machine. It is safe to repeat, so it takes no receipt.
    RUNS_HOOKS = auto()

    @property
    def only_reads(self) -> bool:
        return self in (Effect.QUICK_READ, Effect.READ)


@dataclass(frozen=True)
class Route:
    """How an operation appears in the HTTP API."""

    # The method, and the path below /v1.
    request: str
    omit: Collection[str] = ()
    status: int = 200
    # Whether the route concerns the whole store, and so needs the scope `admin`.
    admin: bool = False
    # Whether a write takes an `Idempotency-Key`.
    keyed: bool = True


@dataclass(frozen=True)
class Tool:
    """How an operation appears as an MCP tool. Keep it short: every word takes room in each agent's context."""

    name: str
    description: str
    only: Collection[str] | None = None
    omit: Collection[str] = ()
    render: Callable[[Any], object] = lambda result: result
    # Whether the schema lists the idempotency key, which every write accepts. It is listed where an agent may
    # well mean to make the same call twice.
    shows_key: bool = False
    on_stdio: bool = True
    # An argument without which the tool only reads.
    writes_only_with: str | None = None


@dataclass(frozen=True)
class Form:
    """How an operation appears in the web view: as a form that is posted to /NAME."""

    name: str
    only: Collection[str] | None = None


class Operation:
    def __init__(self, call: Callable[..., Any], effect: Effect) -> None:
        """`call` takes core's context first, or a whole `Session` if it needs workspaces."""
        self.call, self.effect = call, effect
        self.function = call.run if isinstance(call, GitOperation) else call
        first, *rest = inspect.signature(self.function).parameters.values()
        self._takes_session = first.annotation is Session
        # The parameters that the caller supplies: all but the context and the facts about git.
        self.parameters = {each.name: each for each in (rest[1:] if isinstance(call, GitOperation) else rest)}

    def perform(self, session: Session, /, *args: Any, **kwargs: Any) -> Any:
        self._require_no_secret(session, args, kwargs)
        return self.call(session if self._takes_session else session.context, *args, **kwargs)

    def once(self, session: Session, retry: Retry, /, *args: Any, **kwargs: Any) -> Any:
        """Perform the operation, unless it has been performed under the same idempotency key."""
        self._require_no_secret(session, args, {**kwargs, "": retry.key})
        write = with_session(self.call, session) if self._takes_session else self.call
        return idempotency.once(session.context, retry, write, *args, **kwargs)

    def _require_no_secret(self, session: Session, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if self.effect is Effect.WRITE:
            first = args[0] if args else kwargs.get(next(iter(self.parameters), ""))
            session.context.require_no_secret([args, list(kwargs.values())], first)


def with_session(write: Callable[..., _Result], session: Session) -> Callable[..., _Result]:
    """Turn a function that takes a session into one that takes core's context. It keeps its name for receipts."""
    return update_wrapper(lambda _ctx, /, *args, **kwargs: write(session, *args, **kwargs), write)


class Table:
    def __init__(self) -> None:
        self.routes: list[tuple[Route, Operation]] = []
        self.tools: list[tuple[Tool, Operation]] = []
        self.forms: list[tuple[Form, Operation]] = []
        # Each operation, keyed by the library function that `declare` returned for it.
        self.operations: dict[Callable[..., Any], Operation] = {}

    def declare(
        self,
        call: Callable[Concatenate[Any, _Arguments], _Result],
        effect: Effect,
        *places: Route | Tool | Form,
    ) -> Callable[Concatenate[Session, _Arguments], _Result]:
        """Put an operation on these surfaces, and return it as a function of the library."""
        operation = Operation(call, effect)
        self.routes += [(place, operation) for place in places if isinstance(place, Route)]
        self.tools += [(place, operation) for place in places if isinstance(place, Tool)]
        self.forms += [(place, operation) for place in places if isinstance(place, Form)]

        def function(session: Session, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            result: _Result = operation.perform(session, *args, **kwargs)
            return result

        update_wrapper(function, operation.function)
        # That is where pickle finds it by its name.
        function.__module__ = "commission"
        given = {name: each.annotation for name, each in operation.parameters.items()}
        function.__annotations__ = {"session": Session, **given, "return": function.__annotations__["return"]}
        # Replace the signature, so that `help` shows the session first and leaves out the facts about git.
        session = inspect.Parameter("session", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=Session)
        signature = inspect.signature(operation.function).replace(
            parameters=[session, *operation.parameters.values()]
        )
        vars(function)["__signature__"] = signature
        self.operations[function] = operation
        return cast("Callable[Concatenate[Session, _Arguments], _Result]", function)
