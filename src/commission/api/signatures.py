"""Calling an operation with untyped input, such as JSON, which is checked against its function's signature."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Annotated, Any, NotRequired, Required, cast, get_args, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from commission.api.declarations import Operation
from commission.core.history.idempotency import Retry
from commission.core.model.records import Change, Task
from commission.orchestrator.context.session import Session
from commission.refusal import Code, Refusal, command
from commission.text import json_input

LARGEST_PAGE = 1000

_TASK_NAMES = ("task", "task_id")
_PageSize = Annotated[int, Field(ge=1, le=LARGEST_PAGE)]


class Changed(Task):
    """How a `Change` is sent."""

    changed: bool


class UntypedCall:
    """Calls an operation with a mapping of named arguments, after validating them.

    The argument that names the task is always called `id`, and `limit` has an upper bound.
    """

    def __init__(
        self,
        operation: Operation,
        *,
        only: Collection[str] | None = None,
        omit: Collection[str] = (),
        page: int = 50,
    ) -> None:
        self._operation, self._page = operation, page
        hints = get_type_hints(operation.function)
        self.result = Changed if hints["return"] is Change else hints["return"]
        self._task = next((name for name in _TASK_NAMES if name in hints), "id")
        found: dict[str, tuple[Any, bool]] = {}
        for name, parameter in operation.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                (shape,) = get_args(hints[name])
                found |= {
                    key: (kind, key in shape.__required_keys__) for key, kind in get_type_hints(shape).items()
                }
            elif name == "limit":
                found[name] = _PageSize, False
            else:
                found["id" if name == self._task else name] = (
                    hints[name],
                    parameter.default is parameter.empty,
                )
        assert found.keys() >= {*omit, *(only or ())}, operation.function
        # For each argument's name, its type and whether it is required.
        self.arguments = {
            name: each for name, each in found.items() if name in (only or found) and name not in omit
        }

    def shape(self, name: str, without: Collection[str] = ()) -> Any:
        """Build a TypedDict of the arguments, from which pydantic makes validators and JSON schemas."""
        fields = {
            key: cast(Any, Required if required else NotRequired)[kind]
            for key, (kind, required) in self.arguments.items()
            if key not in without
        }
        shape = cast(Any, TypedDict)(name, fields)
        shape.__pydantic_config__ = {"extra": "forbid", "allow_inf_nan": False}
        return shape

    def run(self, session: Session, given: Mapping[str, Any], retry: Retry | None = None) -> Any:
        try:
            arguments = self._reader.validate_python(given)
        except ValidationError as error:
            first, *more = json_input.problems(error)
            unknown_key = error.errors()[0]["type"] == "extra_forbidden"
            known = [f"the arguments are: {', '.join(self.arguments) or 'none'}"] if unknown_key else []
            raise Refusal(Code.INVALID, first, missing=more + known, hint=command("--help")) from None
        if "id" in arguments:
            arguments[self._task] = arguments.pop("id")
        if "limit" in self.arguments:
            arguments.setdefault("limit", self._page)
        operation = self._operation
        result = (
            operation.once(session, retry, **arguments) if retry else operation.perform(session, **arguments)
        )
        return {**vars(result.task), "changed": result.changed} if isinstance(result, Change) else result

    @cached_property
    def _reader(self) -> TypeAdapter[dict[str, Any]]:
        return TypeAdapter(self.shape("Arguments"))
