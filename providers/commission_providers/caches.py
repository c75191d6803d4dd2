"""Well-known caches. Where git ignores them, a verifier keeps them, and `down` does not unless they may hold work."""

from commission.workspace.contract import hookimpl

_PYTHON = "__pycache__ *.py[co] *.egg-info .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .hypothesis"
_NODE = "node_modules .next .nuxt .svelte-kit .turbo .parcel-cache .vite .angular .eslintcache *.tsbuildinfo"
_BUILDS = ".gradle .dart_tool .zig-cache *.o *.class htmlcov .coverage"
_OTHERS = ".cache .DS_Store */pyvenv.cfg */CACHEDIR.TAG"


@hookimpl
def commission_disposables() -> list[str]:
    return " ".join([_PYTHON, _NODE, _BUILDS, _OTHERS]).split()
