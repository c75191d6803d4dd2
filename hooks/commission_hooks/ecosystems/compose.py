"""The databases and caches that a Docker Compose file describes."""

import re
import textwrap
from dataclasses import dataclass

from commission_hooks.ecosystems.checkout import Checkout, Folder

_FILES = ("compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml")
_IMAGES = {
    "PostgreSQL": "postgres(ql)?|postgis|pgvector|timescaledb.*",
    "MySQL": "mysql(-server)?|mariadb",
    "MongoDB": "mongo(db.*)?",
    "Redis": "redis(-stack.*)?|valkey",
}


@dataclass(frozen=True)
class Container:
    name: str
    folder: Folder
    file: Folder
    # A key of `_IMAGES`.
    kind: str
    # The variable that chooses its port on the host, if one does.
    port_variable: str | None
    # Whether it has a port on the host or a name that a second copy of it would ask for too.
    exclusive: bool


def containers(checkout: Checkout) -> list[Container]:
    found = []
    for folder in checkout.candidates(*_FILES):
        file = next(name for name in _FILES if checkout.has(folder, name))
        overrides = _services(checkout.text(folder, file.replace(".y", ".override.y")))
        for name, settings in _services(checkout.text(folder, file)).items():
            settings += overrides.get(name, "")
            kind = _kind(settings)
            if kind is None:
                continue
            ports = _block(settings, "ports")
            variable = re.search(r"\$\{?(\w+)[^\s}]*\}?:\d", ports)
            fixed = re.search(r"\d:\d+(?![.\d])|published:", re.sub(r"\$\{.*?\}", "X", ports))
            exclusive = bool(fixed) or "container_name:" in settings
            found.append(
                Container(name, folder, folder / file, kind, variable[1] if variable else None, exclusive)
            )
    return found


def _kind(settings: str) -> str | None:
    image = re.search(r"""^image:\s*["']?(?:[\w.:-]+/)*([\w.-]+)""", settings, re.M)
    return next((kind for kind, names in _IMAGES.items() if image and re.fullmatch(names, image[1])), None)


def _services(text: str) -> dict[str, str]:
    """Return the settings of each service, as text. This reads YAML's block style, in which such files are written."""
    lines = (re.sub(r"(^|\s)#.*", "", line).rstrip() for line in text.splitlines())
    services = _block("".join(f"{line}\n" for line in lines if line), "services")
    names = re.findall(r"""^["']?([\w.-]+)["']?:""", services, re.M)
    return {name: _block(services, name) for name in names}


def _block(text: str, key: str) -> str:
    """Return the value of a key that starts a line, without its indentation."""
    found = re.search(rf"""^["']?{re.escape(key)}["']?:(?: +&\S+)?(.*\n(?:[ -].*\n)*)""", text, re.M)
    return textwrap.dedent(found[1].lstrip("\n")) if found else ""
