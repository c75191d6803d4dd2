"""Whether a base passes its `verify` hooks by itself. That is found out once for each of its commits."""

import hashlib
import json
import time
from collections.abc import Callable
from dataclasses import dataclass

from commission.core.model.fleets import RedBase
from commission.refusal import Refusal
from commission.workspace.config.schema import WorkspaceConfig
from commission.workspace.git import bases
from commission.workspace.job import Job
from commission.workspace.state import files
from commission.workspace.state.records import Repository

# The seconds for which a verdict is trusted. A base can start or stop failing without a commit, as when a server
# that its tests need goes down.
_PASS_LASTS, _FAILURE_LASTS = 10 * 60.0, 30 * 60.0
_MOST_REMEMBERED = 20
_LONGEST_EVIDENCE = 500


class BaseIsRed(Refusal):
    """A task has failed its checks on a base that fails them by itself, so the task is not blamed."""

    def __init__(self, task: str, failure: Refusal, red: RedBase) -> None:
        name = bases.short(red.base)
        super().__init__(
            failure.code,
            f"{name} fails its checks by itself, at {red.commit[:10]}, and {task} does not repair that. With {task},"
            f" {failure.message}",
            missing=failure.missing,
            hint=failure.hint,
        )
        self.red = red


@dataclass(frozen=True)
class BaseChecks:
    repository: Repository
    config: WorkspaceConfig

    def failure(self, commit: str, verify: Callable[[], Refusal | None]) -> str | None:
        """Why a commit of the base fails, or None if it passes. `verify` is called unless that is known."""
        if self._key(commit) not in self._verdicts():
            failed = self.repeat(verify, verify())
            self._remember(commit, failed.message if failed else None)
        return self.known_failure(commit)

    def known_failure(self, commit: str) -> str | None:
        verdicts = self._verdicts()
        if not verdicts:
            return None
        failure, _ = verdicts.get(self._key(commit), (None, 0.0))
        return failure

    def repeat(self, verify: Callable[[], Refusal | None], failed: Refusal | None) -> Refusal | None:
        """Repeat a check that has failed as often as the config says, and return its last result."""
        for _ in range(self.config.queue.retries):
            failed = failed and verify()
        return failed

    def _key(self, commit: str) -> str:
        hooks = self.config.hooks.model_dump_json(exclude={"submit"})
        return hashlib.sha256(f"{commit} {hooks}".encode()).hexdigest()[:32]

    def _verdicts(self) -> dict[str, tuple[str | None, float]]:
        """Each remembered commit's failure or None, with the time at which that was found."""
        try:
            stored = json.loads(self.repository.own("base-checks.json").read_bytes())
        except (FileNotFoundError, ValueError):
            return {}
        now = time.time()
        return {
            key: (failure, at)
            for key, (failure, at) in stored.items()
            if now - at < (_FAILURE_LASTS if failure else _PASS_LASTS)
        }

    def _remember(self, commit: str, failure: str | None) -> None:
        others = [each for each in self._verdicts().items() if each[0] != self._key(commit)]
        verdicts = dict([*others[-_MOST_REMEMBERED:], (self._key(commit), (failure, time.time()))])
        files.publish(self.repository.own("base-checks.json"), json.dumps(verdicts).encode())


def in_words(job: Job) -> str:
    """The labels of the `verify` hooks, masked and cut so that they can be stored. Empty if there are none."""
    labels = "; ".join(hook.label for hook in job.config.hooks.verify)
    return labels and job.mask(labels)[:_LONGEST_EVIDENCE]
