"""The database that a project's env files or its framework's files name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from commission_hooks.ecosystems.checkout import TOP, Checkout, Folder, is_sample

_KINDS = {
    "PostgreSQL": "postgres|postgis|pgsql",
    "MySQL": "mysql|mariadb|trilogy",
    "MongoDB": "mongo",
    "SQLite": "sqlite|file$",
}
# The `postgres` recipe reads these, in this order.
_NAMES = ("DB_DATABASE", "POSTGRES_DB", "DB_NAME", "PGDATABASE")
_HOSTS = ("DB_HOST", "POSTGRES_HOST", "POSTGRES_SERVER", "PGHOST")
# Files of Rails, Prisma, Django and Drizzle, each with where it names its database's driver.
_FRAMEWORKS = {
    r"config/database\.yml": r"^\s*adapter:\s*(\w+)",
    r"schema\.prisma": r'datasource[^}]*provider\s*=\s*"(\w+)"',
    r"settings(/\w+)?\.py": r"^[^#\n]*\.db\.backends\.(\w+)",
    r"drizzle\.config\.[jt]s": r"""dialect:\s*["'](\w+)""",
}


@dataclass(frozen=True)
class Database:
    # A key of `_KINDS`.
    kind: str
    # The file that shows it.
    file: str
    host: str = ""
    # Whether the `postgres` recipe would find it, and could point a workspace at a copy.
    can_be_copied: bool = False

    @property
    def is_local(self) -> bool:
        return "." not in self.host or bool(re.match(r"127\.|0\.0\.0\.0$|/|.*\.localhost$", self.host))


def in_variables(file: str, variables: Mapping[str, str], shown_elsewhere: str | None) -> Database | None:
    """Return the database of an env file. A bare name is taken for one of the kind that other files show."""
    urls = (name for name in variables if re.search("(DATABASE|DB|POSTGRES|MYSQL|MONGO)_UR[LI]$", name))
    for name in sorted(urls, key=lambda name: name != "DATABASE_URL"):
        scheme, _, rest = variables[name].partition(":")
        if kind := _kind(scheme):
            authority = rest.removeprefix("//").partition("?")[0].rpartition("@")[2]
            host = re.split("[:/]", authority)[0]
            return Database(kind, file, host, kind == "PostgreSQL" and name == "DATABASE_URL")
    named = [name for name in _NAMES if variables.get(name)]
    kind = _kind(variables.get("DB_CONNECTION") or variables.get("DB_ENGINE") or "")
    if not kind and named:
        by_port = {"5432": "PostgreSQL", "3306": "MySQL"}.get(variables.get("DB_PORT", ""))
        kind = by_port or shown_elsewhere if named[0].startswith("DB_") else "PostgreSQL"
    if not kind:
        return None
    host = next((variables[name] for name in _HOSTS if variables.get(name)), "")
    return Database(
        kind, file, host, kind == "PostgreSQL" and bool(named) and "DATABASE_URL" not in variables
    )


def in_frameworks(checkout: Checkout) -> list[Database]:
    found = []
    for file, driver in _FRAMEWORKS.items():
        for path in checkout.below(TOP, rf"([^/]+/){{0,3}}{file}"):
            named = re.search(driver, checkout.text(TOP, path), re.M)
            if named and not is_sample(Folder(path).parent) and (kind := _kind(named[1])):
                found.append(Database(kind, path))
    return found


def _kind(driver: str) -> str | None:
    return next((kind for kind, names in _KINDS.items() if re.search(names, driver.lower())), None)
