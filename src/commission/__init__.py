"""One lease for a coding agent's task, worktree, ports and processes. As a library, start with `connect`."""

# The launcher loads this file on every call, so it imports nothing until one of the library's names is used.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from commission.library import *
else:

    def __getattr__(name):
        import os

        # `from commission import home` calls this before it looks for a submodule, and must not load the
        # library.
        place = f"{__path__[0]}/{name}"
        if name == "__all__" or not (name[0] == "_" or os.path.exists(f"{place}.py") or os.path.isdir(place)):
            library = __import__("commission.library").library
            if name == "__all__" or name in library.__all__:
                return globals().setdefault(name, getattr(library, name))
        raise AttributeError(f"module 'commission' has no attribute {name!r}")

    def __dir__():
        return __getattr__("__all__")
