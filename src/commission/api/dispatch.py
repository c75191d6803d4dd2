"""Where a request's work runs: on the event loop, in a thread, or in its store's queue of writes."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from commission.api.declarations import Effect
from commission.api.tenancy import Credentials, RequestSession, Tenants
from commission.core.model.git_facts import NO_FACTS, NO_QUESTIONS, GitFacts, GitQuestions

_Result = TypeVar("_Result")


class Dispatcher:
    def __init__(self, tenants: Tenants) -> None:
        self._tenants = tenants
        # A store's writers queue here. Waiting in SQLite instead, each would poll and tie up a thread.
        self._write_queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # Writes have their own threads, since reads that wait for git can fill the default pool.
        self._writers = ThreadPoolExecutor()

    async def run(
        self, credentials: Credentials, effect: Effect, work: Callable[[RequestSession], _Result]
    ) -> _Result:
        """Run a request's work in the place that suits its effect, and return the result.

        Work on the event loop or in the write queue must not wait for git, since other requests would wait
        too. If such work has a question for git, it is interrupted before it has written anything. The
        question is answered in a thread, and the work starts again.
        """
        serve = self._tenants.serve
        if effect is Effect.READ:
            return await asyncio.to_thread(serve, credentials, work)
        git = _GitAnswers()
        while True:
            try:
                if effect is Effect.QUICK_READ:
                    return serve(credentials, work, git.recall)
                async with self._write_queues[credentials.token.store]:
                    loop = asyncio.get_running_loop()
                    return await loop.run_in_executor(self._writers, serve, credentials, work, git.recall)
            except _Unanswered:
                await asyncio.to_thread(serve, credentials, git.find_out)


class _Unanswered(Exception):
    """Interrupts work that has a question which git has not been asked yet."""


class _GitAnswers:
    """Git's answers to the latest questions of one request."""

    def __init__(self) -> None:
        self._questions, self._facts = NO_QUESTIONS, NO_FACTS

    def recall(self, questions: GitQuestions) -> GitFacts:
        if questions != self._questions:
            self._questions = questions
            raise _Unanswered
        return self._facts

    def find_out(self, session: RequestSession) -> None:
        self._facts = session.context.read_git(self._questions)
