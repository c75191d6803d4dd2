"""Each repository's `.commission.json`, read once. The code that reads one is loaded only when it is needed."""

import os
from typing import TYPE_CHECKING

from commission.home import Home
from commission.workspace.state.records import CONFIG_FILE, Repository

if TYPE_CHECKING:
    from commission.workspace.config.schema import Config


class Configs:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._by_git_dir: dict[str, Config] = {}

    def of(self, repository: Repository) -> "Config":
        """The repository's config, or the defaults if it has none."""
        from commission.workspace.config import config_file

        if repository.git_dir not in self._by_git_dir:
            self._by_git_dir[repository.git_dir] = config_file.load(repository)
        return self._by_git_dir[repository.git_dir]

    def if_present(self, repository: Repository) -> "Config | None":
        """Return the repository's config, or None if it surely has none. That case does not load pydantic."""
        if repository.bare or os.access(f"{repository.root}/{CONFIG_FILE}", os.F_OK):
            return self.of(repository)
        return None

    def trusted(self, repository: Repository) -> "Config":
        """Return the repository's config, or refuse if it has commands that no person has trusted."""
        from commission.workspace.config import trust

        config = self.of(repository)
        trust.require(self._home, repository, trust.commands(config))
        return config

    def forget(self) -> None:
        """Clear the cache, so that each config is read again."""
        self._by_git_dir.clear()
