"""Results and refusals as responses."""

from starlette.responses import Response

from commission.refusal import Code, Refusal
from commission.text import json_output

# Any other refusal is a 422.
STATUSES = {
    Code.UNAUTHORIZED: 401,
    Code.FORBIDDEN: 403,
    Code.NOT_FOUND: 404,
    Code.VERSION_CONFLICT: 409,
    Code.HELD: 409,
    Code.SUPERSEDED: 409,
    Code.TOO_LARGE: 413,
    Code.DISK_FULL: 507,
}


def as_json(value: object, status: int = 200) -> Response:
    return Response(json_output.compact(value), status, media_type="application/json")


def status_of(refusal: Refusal) -> int:
    return STATUSES.get(refusal.code, 422)


def refused(refusal: Refusal, status: int | None = None) -> Response:
    response = as_json({"error": refusal.as_json()}, status or status_of(refusal))
    if refusal.code is Code.UNAUTHORIZED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response
