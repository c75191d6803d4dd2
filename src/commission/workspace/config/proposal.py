"""What `init` would add to a config, and what it looked for in vain."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

from commission.workspace.config.config_edits import Inserted
from commission.workspace.config.schema import MOST_PORTS, Hooks, WorkspaceConfig, port_variable

Topic = Literal["setup", "verify", "submit", "services", "database", "env", "program"]


@dataclass(frozen=True)
class Gap:
    """Something that `init` did not find, or found and cannot set up."""

    topic: Topic
    message: str


@dataclass
class Proposal:
    """Additions to a config. It takes nothing that the config has already, in this form or in the user's own."""

    config: WorkspaceConfig
    hooks: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    services: dict[str, dict[str, str]] = field(default_factory=dict)
    ports: list[str] = field(default_factory=list)
    env_files: list[str] = field(default_factory=list)
    gaps: list[Gap] = field(default_factory=list)

    def add_hook(self, name: str, folder: str, **command: str) -> None:
        self.hooks.setdefault(name, []).append(command | _cwd(folder))

    def insert_hook(self, name: str, place: int, folder: str, **command: str) -> None:
        """Add a hook that has to run before the one that the config has at this place."""
        self.hooks.setdefault(name, []).append(Inserted(command | _cwd(folder), place))

    def has_hook(self, name: str) -> bool:
        return bool(self.hooks.get(name) or self.config.hooks.named(name))

    def add_service(self, names: list[str], run: str, folder: str) -> None:
        """Add a service, with a port of the same name. It gets the first of `names` that is free, or a number."""
        names = [re.sub(r"^[^a-z]+|[^a-z0-9_-]", "", name.lower())[:50] or "app" for name in names]
        taken = {*self.config.services, *self.services}
        taken |= {service.port for service in self.config.services.values() if service.port}
        numbered = (f"{names[-1]}{number}" for number in range(2, len(taken) + 3))
        busy = set(map(port_variable, taken))
        name = next(each for each in (*names, *numbered) if port_variable(each) not in busy)
        ports = {port_variable(each): each for each in (*self.config.ports, *self.ports)}
        if port_variable(name) not in ports:
            if len(ports) >= MOST_PORTS:
                return
            self.ports.append(name)
        self.services[name] = {"run": run, "port": ports.get(port_variable(name), name), **_cwd(folder)}

    def report(self, topic: Topic, message: str) -> None:
        if Gap(topic, message) not in self.gaps:
            self.gaps.append(Gap(topic, message))

    def section(self) -> dict[str, Any]:
        """Return the additions in the shape of the config's `workspace` section."""
        ports = self.ports
        # A list of ports replaces the default one.
        if ports and "ports" not in self.config.model_fields_set:
            ports = [*self.config.ports, *ports]
        section = {
            "ports": ports,
            "env": {"files": self.env_files} if self.env_files else None,
            "hooks": {name: self.hooks[name] for name in Hooks.model_fields if name in self.hooks},
            "services": self.services,
        }
        return {key: value for key, value in section.items() if value}

    def lines(self) -> list[str]:
        """Return a line for each addition, worded as `trust` words it."""
        lines = [f"env file: {path}" for path in self.env_files]
        for name, hooks in self.section().get("hooks", {}).items():
            for hook in hooks:
                later = self.config.hooks.named(name)[hook.place] if isinstance(hook, Inserted) else None
                lines.append(f"{name}: {_label(hook)}" + (f", before {later.label}" if later else ""))
        return lines + [f"service {name}: {_label(service)}" for name, service in self.services.items()]


def _cwd(folder: str) -> dict[str, str]:
    return {} if folder == "." else {"cwd": folder}


def _label(command: dict[str, str]) -> str:
    where = f" (in {command['cwd']})" if "cwd" in command else ""
    return (command.get("run") or f"recipe {command['recipe']}") + where
