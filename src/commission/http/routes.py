"""The routes under /v1, from the table of operations."""

from commission.api.declarations import Effect, Operation, Route
from commission.api.operations import TABLE
from commission.api.signatures import UntypedCall
from commission.api.tokens import Scope


class ServedRoute:
    def __init__(self, route: Route, operation: Operation) -> None:
        self.method, path = route.request.split()
        self.path, self.status = f"/v1{path}", route.status
        self.operation, self.call = operation, UntypedCall(operation, omit=route.omit)
        writes = operation.effect is Effect.WRITE
        self.scope = Scope.ADMIN if route.admin else Scope.WRITE if writes else Scope.READ
        self.has_body = self.method not in ("GET", "DELETE")
        self.takes_key = writes and route.keyed


# Routes are matched in this order. Quick reads come first, since the time spent matching would show in them.
ROUTES = sorted(
    (ServedRoute(route, operation) for route, operation in TABLE.routes),
    key=lambda served: served.operation.effect is not Effect.QUICK_READ,
)
