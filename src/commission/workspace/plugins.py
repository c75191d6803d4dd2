"""The installed plugins. Each is loaded by itself, so that a broken one is named and hides no other."""

from collections import ChainMap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import pluggy

from commission.refusal import Code, Refusal, command
from commission.workspace.contract import GROUP, Hookspecs, Multiplexer, Provider, Runtime

_OWN_STEPS = f"{GROUP}.steps"


@dataclass(frozen=True)
class Registry:
    providers: list[Provider] = field(default_factory=list)
    runtimes: list[Runtime] = field(default_factory=list)
    multiplexers: list[Multiplexer] = field(default_factory=list)
    disposables: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    modules: list[str] = field(default_factory=list)
    # Plugin name, and what is wrong with it.
    broken: dict[str, str] = field(default_factory=dict)

    def runtime_in(self, environ: Mapping[str, str]) -> Runtime | None:
        return next((each for each in self.runtimes if any(map(environ.get, each.markers))), None)

    def runtime(self, name: str) -> Runtime:
        for each in self.runtimes:
            if each.name == name:
                return each
        known = ", ".join(each.name for each in self.runtimes)
        message = f"there is no agent {name!r}; there are {known}. Any other command can be given after --"
        raise Refusal(Code.NOT_FOUND, message, hint=command("workspace run", "--help"))


@cache
def installed() -> Registry:
    found = entry_points()
    return _load([*found.select(group=GROUP), *found.select(group=_OWN_STEPS)])


def calling_runtime(environ: Mapping[str, str]) -> Runtime | None:
    """The coding agent that has set this environment. Our own steps take long to load, and are not needed for that."""
    is_loaded = installed.cache_info().currsize > 0
    return (installed() if is_loaded else _without_own_steps()).runtime_in(environ)


@cache
def _without_own_steps() -> Registry:
    return _load(entry_points(group=GROUP))


def _load(entries: Iterable[EntryPoint]) -> Registry:
    registry = Registry()
    for entry in sorted(entries, key=lambda entry: entry.name):
        registry.modules.append(entry.module)
        try:
            manager = pluggy.PluginManager(GROUP)
            manager.add_hookspecs(Hookspecs)
            manager.register(entry.load(), entry.name)
            manager.check_pending()
            providers = _answers(manager.hook.commission_providers, Provider)
            runtimes = _answers(manager.hook.commission_runtimes, Runtime)
            multiplexers = _answers(manager.hook.commission_multiplexers, Multiplexer)
            disposables = _answers(manager.hook.commission_disposables, str)
            variables = dict(ChainMap(*manager.hook.commission_variables()))
        except Exception as error:  # noqa: BLE001 (someone else's code can raise anything)
            registry.broken[entry.name] = f"{entry.value}: {type(error).__name__}: {error}"
        else:
            registry.providers.extend(providers)
            registry.variables.update(variables)
            registry.runtimes.extend(runtimes)
            registry.multiplexers.extend(multiplexers)
            registry.disposables.extend(disposables)
    return registry


def _answers(hook: pluggy.HookCaller, kind: type) -> list[Any]:
    items = [item for answer in hook() for item in answer]
    if not all(isinstance(item, kind) for item in items):
        raise TypeError(f"{hook.name} must return a list of {kind.__name__}")
    return items
