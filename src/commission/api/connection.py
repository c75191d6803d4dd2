"""The two library functions that are not declared as operations: `connect` and `once`."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Concatenate, ParamSpec, TypeVar

from commission.api.declarations import with_session
from commission.api.operations import TABLE
from commission.core.history import idempotency
from commission.core.history.idempotency import Retry
from commission.home import Home
from commission.orchestrator.context import relocation
from commission.orchestrator.context.session import Session, open_session

_Arguments = ParamSpec("_Arguments")
_Answer = TypeVar("_Answer")


@contextmanager
def connect(
    folder: str | os.PathLike[str] | None = None,
    *,
    db: str | os.PathLike[str] | None = None,
    actor: str | None = None,
) -> Iterator[Session]:
    """Open a session on the store, for use by one thread. It acts as a command run in `folder` would.

    `db` and `actor` override `COMMISSION_DB` and `COMMISSION_ACTOR`.
    """
    home = None if db is None else Home(os.fspath(db))
    with closing(open_session(home, folder=None if folder is None else os.path.realpath(folder))) as session:
        relocation.follow(session)
        if actor is not None:
            session.act_as(session.context.identify(actor))
        yield session


def once(
    session: Session,
    retry: Retry,
    write: Callable[Concatenate[Session, _Arguments], _Answer],
    /,
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> _Answer:
    """Make a write, unless it has already been made under this idempotency key.

    The receipt that records the key is stored in the same transaction as the write.
    """
    if operation := TABLE.operations.get(write):
        answer: _Answer = operation.once(session, retry, *args, **kwargs)
        return answer
    # Otherwise `write` is the caller's own function, whose writes all go into one transaction.
    return idempotency.once(session.context, retry, with_session(write, session), *args, **kwargs)
