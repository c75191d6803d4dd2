"""How an operation is declared, for all the surfaces at once. `operations` has the declarations themselves."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from enum import Enum, auto
from functools import update_wrapper
from typing import Any, Concatenate, ParamSpec, TypeVar

from commission.core.history import idempotency
from commission.core.history.idempotency import Retry
from commission.core.model.git_facts import GitOperation
from commission.orchestrator.context.session import Session

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class Effect(Enum):
    """What an operation does. That decides the token's scope that it needs, and where a server runs it."""

    # A bounded read, which takes less time than handing it to a thread would.
    QUICK_READ = auto()
    READ = auto()
    WRITE = auto()
    # It runs hooks, so it is only for a caller on this machine. To repeat it is safe by its nature.
    RUNS_HOOKS = auto()

    @property
    def only_reads(self) -> bool:
        return self in (Effect.QUICK_READ, Effect.READ)


@dataclass(frozen=True)
class Route:
    """An operation's place in the HTTP API."""

    # The method, and the path below /v1.
    request: str
    omit: Collection[str] = ()
    status: int = 200
    # It concerns the whole store, and needs the scope `admin`.
    admin: bool = False
    # Whether a write takes an `Idempotency-Key`.
    keyed: bool = True


@dataclass(frozen=True)
class Tool:
    """An operation's place among the MCP tools. Every word of it costs each agent context."""

    name: str
    description: str
    only: Collection[str] | None = None
    omit: Collection[str] = ()
    render: Callable[[Any], object] = lambda result: result
    # Every write takes an idempotency key. It is shown where an agent may well mean to repeat a call.
    shows_key: bool = False
    on_stdio: bool = True


@dataclass(frozen=True)
class Form:
    """An operation's place in the web view: the form that is posted to /NAME."""

    name: str
    only: Collection[str] | None = None


class Operation:
    def __init__(self, call: Callable[..., Any], effect: Effect) -> None:
        """`call` takes core's context first, or a whole `Session` if it needs workspaces."""
        self.call, self.effect = call, effect
        self.function = call.run if isinstance(call, GitOperation) else call
        first, *rest = inspect.signature(self.function).parameters.values()
        self._takes_session = first.annotation is Session
        # Those that the caller gives: not the context, nor the facts about git.
        self.parameters = {each.name: each for each in (rest[1:] if isinstance(call, GitOperation) else rest)}

    def perform(self, session: Session, /, *args: Any, **kwargs: Any) -> Any:
        return self.call(session if self._takes_session else session.context, *args, **kwargs)

    def once(self, session: Session, retry: Retry, /, *args: Any, **kwargs: Any) -> Any:
        """The same, under a receipt. Only core's writes take one."""
        return idempotency.once(session.context, retry, self.call, *args, **kwargs)


class Table:
    def __init__(self) -> None:
        self.routes: list[tuple[Route, Operation]] = []
        self.tools: list[tuple[Tool, Operation]] = []
        self.forms: list[tuple[Form, Operation]] = []
        # By the function that `declare` returned.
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

        def function(session: Session, /, *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            result: _Result = operation.perform(session, *args, **kwargs)
            return result

        update_wrapper(function, operation.function)
        # So that `help` shows the session first, and no facts about git.
        session = inspect.Parameter("session", inspect.Parameter.POSITIONAL_ONLY, annotation=Session)
        signature = inspect.signature(operation.function).replace(
            parameters=[session, *operation.parameters.values()]
        )
        vars(function)["__signature__"] = signature
        self.operations[function] = operation
        return function
