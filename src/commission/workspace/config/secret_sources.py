"""Where a workspace's secrets are, and reading them. A keeper loads this when an env file has changed."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from commission.refusal import Refusal
from commission.workspace.config import envfiles, secret_forms, secrets
from commission.workspace.git import lookups, tracked_values
from commission.workspace.output.secret_watch import Masks


@dataclass(frozen=True)
class SecretSources:
    """Plain data, which is handed to a keeper."""

    # The main checkout and the workspace, and the env files to look for in each.
    folders: list[str]
    names: list[str]
    public: list[str]
    harmless: list[str]
    # The variables whose values the config makes for each workspace. No tracked file is searched for those.
    generated: list[str]
    # A value counts as tracked if the base has it. The task's own branch could have it by mistake.
    git_dir: str
    base: str
    memory: str

    def masks(
        self,
        paths: Iterable[str],
        more: Iterable[tuple[str, str]] = (),
        inherited: Mapping[str, str] | None = None,
    ) -> Masks:
        """What to mask, given the paths of env files, further names and values, and an environment."""
        read = (envfiles.possible_secrets(Path(path)) for path in paths)
        values = [*(pair for pairs in read for pair in pairs), *more]
        found = secrets.among(values, inherited or {}, self.public, self.harmless)
        doubtful = (each for each in found if each.is_in_url or each.name not in self.generated)
        tracked = self._tracked({os.fsencode(each.value) for each in doubtful if not each.is_common})
        return secret_forms.to_mask(
            replace(each, is_common=True) if os.fsencode(each.value) in tracked else each for each in found
        )

    def _tracked(self, values: set[bytes]) -> set[bytes]:
        # If git cannot tell, every value stays masked.
        with suppress(Refusal):
            if values and (commit := lookups.resolve(self.git_dir, self.base)):
                return tracked_values.among(self.git_dir, commit, values, Path(self.memory))
        return set()
