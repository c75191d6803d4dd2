"""The chain: providers in an order that meets their needs, run one by one, and undone in reverse."""

import os
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from commission.refusal import Code, Refusal, command, disk_full, is_disk_full
from commission.workspace import plugins, processes
from commission.workspace.config.environment import Visibility
from commission.workspace.contract import Provider, Result, Stale
from commission.workspace.job import Job
from commission.workspace.provision import hook_output, hooks, restore, services, setup_cache, shared_hooks

# Without these there is no workspace.
_ESSENTIAL = ("worktree", "branch")


def _pre_up(job: Job) -> None:
    hooks.run_all(job, "pre_up")
    job.update(pending_hooks=("post_down",))


def _post_up(job: Job) -> None:
    job.update(pending_hooks=("pre_down", "post_down"))
    hooks.run_all(job, "post_up")
    hook_output.note_post_up(job)


def _hook_step(name: str, prepare: Callable[[Job], Result | None], order: int, *requires: str) -> Provider:
    return Provider(
        name=name,
        prepare=prepare,
        provides=[name],
        requires=requires,
        wanted=lambda job: bool(job.config.hooks.named(name)),
        check=lambda job: hooks.require_recipes(job, name),
        ahead=name == "setup",
        order=order,
    )


_PRE_UP = _hook_step("pre_up", _pre_up, 0)
_OWN_STEPS = (
    # An agent may install hooks too, so they are put back when the workspace goes.
    Provider(
        name="git-hooks",
        prepare=shared_hooks.prepare,
        undo=shared_hooks.undo,
        requires=["worktree"],
        ahead=True,
    ),
    _hook_step("setup", setup_cache.prepare, 90, "worktree"),
    _hook_step("post_up", _post_up, 90, "branch"),
    Provider(
        name="services",
        prepare=services.autostart,
        provides=["services"],
        requires=["post_up"],
        wanted=lambda job: any(service.autostart for service in job.config.services.values()),
        order=95,
    ),
)


def plan(job: Job) -> list[Provider]:
    """The steps that this workspace needs. Refuses if they cannot work, before anything has changed."""
    installed = plugins.installed()
    switched_off = {name for name, options in job.config.providers.items() if options is False}
    for name, problem in installed.broken.items():
        if name not in switched_off:
            raise _bad(f"the plugin {name} does not load: {problem}. Repair or uninstall it")
    known = {provider.name for provider in installed.providers} | installed.broken.keys()
    if unknown := job.config.providers.keys() - known:
        raise _bad(f"the config names the provider {min(unknown)}, which is not installed")
    chosen = [provider for provider in installed.providers if provider.name not in switched_off]
    steps = []
    for provider in [_PRE_UP, *negotiate([*chosen, *_OWN_STEPS])]:
        with _errors_as_refusals(job, provider):
            if provider.wanted(job):
                steps.append(provider)
                if provider.check:
                    provider.check(job)
    return steps


def negotiate(providers: Sequence[Provider]) -> list[Provider]:
    """Put providers in order. Each capability must come from exactly one of them."""
    source: dict[str, Provider] = {}
    for provider in providers:
        if sum(other.name == provider.name for other in providers) > 1:
            raise _bad(f"two providers are named {provider.name}. Uninstall one")
        for capability in provider.provides:
            if (rival := source.setdefault(capability, provider)) is not provider:
                raise _bad(
                    f"{rival.name} and {provider.name} both provide {capability}. "
                    "Set one to false under workspace.providers in the config"
                )
    needs = [
        ("commission", False, _ESSENTIAL),
        *((each.name, each.ahead, each.requires) for each in providers),
    ]
    for name, ahead, capabilities in needs:
        for capability in capabilities:
            if capability not in source:
                raise _bad(f"{name} requires {capability}, which no provider gives", capability)
            if ahead and not source[capability].ahead:
                raise _bad(f"{name} runs ahead of time, but requires {capability}, which cannot", capability)

    waiting = sorted(providers, key=lambda each: (not each.ahead, each.order, each.name))
    ordered: list[Provider] = []
    while waiting:
        able = [each for each in waiting if all(source[need] in ordered for need in each.requires)]
        if not able:
            raise _bad(f"these providers wait on each other: {', '.join(each.name for each in waiting)}")
        waiting.remove(able[0])
        ordered.append(able[0])
    return ordered


def prepare(
    job: Job,
    steps: Sequence[Provider],
    *,
    afresh: bool = False,
    after_ahead: Callable[[], object] = lambda: None,
) -> None:
    """Run the steps. If this raises, the caller must call `unwind`.

    With `afresh`, nothing that was made ahead of time is reused. `after_ahead` is called between the steps that
    can run ahead of time and the others.
    """
    ahead = [step for step in steps if step.ahead]
    if _PRE_UP in steps:
        _run(job, [_PRE_UP], Visibility.BEFORE)
    try:
        if afresh or set(job.workspace.steps) - {step.name for step in steps}:
            raise Stale
        _run(job, ahead, Visibility.AHEAD)
    except Stale:
        processes.stop(lambda: processes.of_workspace(job.workspace))
        _undo(job, [name for name in job.workspace.steps if name != _PRE_UP.name])
        job.update(warm=False, secret_files=())
        _run(job, ahead, Visibility.AHEAD)
    after_ahead()
    _run(job, [step for step in steps if not step.ahead and step is not _PRE_UP], Visibility.WHOLE)


def unwind(
    job: Job, *, run_hooks: bool = True, processes_stopped: bool = False, keep: Collection[str] = ()
) -> None:
    """Undo every step that was started, however far it got, except those named in `keep`.

    This can be interrupted and called again.
    """
    job.visibility = Visibility.WHOLE
    if "pre_down" in job.workspace.pending_hooks:
        _run_pending(job, "pre_down", run_hooks and os.path.isdir(job.workspace.path))
    if not processes_stopped:
        processes.stop(lambda: processes.of_workspace(job.workspace))
    _undo(job, [name for name in job.workspace.steps if name not in keep])
    if "post_down" in job.workspace.pending_hooks:
        _run_pending(job, "post_down", run_hooks)


def _run(job: Job, steps: Sequence[Provider], visibility: Visibility) -> None:
    job.visibility = visibility
    job.fingerprints.clear()
    for provider in steps:
        if provider.name not in job.workspace.steps:
            job.update(steps=(*job.workspace.steps, provider.name))
        with job.reporter.step(provider.name) as step, _errors_as_refusals(job, provider):
            result = provider.prepare(job) or Result()
            step.detail, step.quiet = result.detail, result.quiet
            job.update(secret_files=tuple(dict.fromkeys([*job.workspace.secret_files, *result.secret_files])))
        job.fingerprints[provider.name] = result.fingerprint


def _undo(job: Job, names: Sequence[str]) -> None:
    providers = {each.name: each for each in [*plugins.installed().providers, _PRE_UP, *_OWN_STEPS]}
    left = list(job.workspace.steps)
    for name in reversed(names):
        left.remove(name)
        provider = providers.get(name)
        if provider is None and name != restore.STEP:
            job.reporter.note(f"the provider {name} is no longer installed, so its step was not undone")
        elif provider and provider.undo:
            try:
                with _errors_as_refusals(job, provider):
                    provider.undo(job)
            except Refusal as refusal:
                # If the worktree could not be removed, its record must stay, or nothing would clean it up.
                if "worktree" in provider.provides:
                    raise
                job.reporter.note(refusal.message)
            job.update(steps=tuple(left))
    job.update(steps=tuple(left))


def _run_pending(job: Job, name: str, possible: bool) -> None:
    if not hooks.listed(job.config.hooks, name):
        return
    try:
        if possible:
            hooks.run_all(job, name)
        else:
            job.reporter.note(f"the {name} hooks were not run")
    except Refusal as refusal:
        job.reporter.note(refusal.message)
    job.update(pending_hooks=tuple(each for each in job.workspace.pending_hooks if each != name))


@contextmanager
def _errors_as_refusals(job: Job, provider: Provider) -> Iterator[None]:
    """Turn whatever a provider raises into a refusal that names it and holds no secret."""
    try:
        yield
    except Refusal as refusal:
        # The workspace is about to be removed, so the hint must not point into it.
        if refusal.code is Code.GIT_FAILED:
            refusal.hint = shlex.join(["git", "-C", job.workspace.repository.root, "worktree", "list"])
        raise
    except Stale:
        raise
    except Exception as error:  # noqa: BLE001 (someone else's code can raise anything)
        if is_disk_full(error):
            raise disk_full(f"in the step {provider.name}") from None
        message = job.mask(f"the step {provider.name} failed: {type(error).__name__}: {error}")
        raise Refusal(Code.STEP_FAILED, message, hint=command("doctor")) from None


def _bad(message: str, *missing: str) -> Refusal:
    return Refusal(Code.BAD_PROVIDER, message, missing=missing, hint=command("doctor"))
