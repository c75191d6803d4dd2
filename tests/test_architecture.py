"""The rules of docs/architecture.md that import-linter cannot see."""

import ast
import inspect
import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Unpack, get_args, get_origin, get_type_hints

import pytest
from pydantic import TypeAdapter

import commission
from commission.core.interface import Tasks
from commission.core.model.git_facts import GitOperation
from commission.workspace import processes

SOURCE = Path(commission.__file__).parent
OPERATIONS = {name: each.__wrapped__ for name, each in vars(Tasks).items() if hasattr(each, "__wrapped__")}


def modules(*packages):
    return {
        path: ast.parse(path.read_text()) for package in packages for path in (SOURCE / package).rglob("*.py")
    }


def attributes(tree):
    return {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def imported(tree):
    """The modules that a file imports itself, inside functions too."""
    found = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found |= {f"{node.module}.{alias.name}" for alias in node.names}
    return found


def test_orchestrator_never_reaches_past_the_task_interface():
    # These three are the local store's side of the interface.
    others = [
        path for path in modules("orchestrator", "daemon") if path.stem not in ("local", "storage", "session")
    ]
    reaching = re.compile(
        r"\.context(?!\.storage(,|\.git_dirs)|\.registered\(\)|\.[a-z_]+ import| import)\b|\.store\b|\._call\("
    )
    assert [path.name for path in others if reaching.search(path.read_text())] == []


@pytest.mark.parametrize(
    "name",
    ["machine", "outcomes", "messages", "progress", "circuit_breaker", "side_jobs", "fleet_state", "options"],
)
def test_fleet_decides_without_io_or_a_clock(name):
    allowed = re.compile(
        r"re$|(collections|dataclasses|enum|typing)\.|commission\.(core\.model|refusal|text|workspace\.state\.exits)\."
        r"|commission\.orchestrator\.fleet\.(messages|progress|circuit_breaker|side_jobs|fleet_state|options)\."
    )
    tree = ast.parse((SOURCE / "orchestrator" / "fleet" / f"{name}.py").read_text())
    assert [module for module in imported(tree) if not allowed.match(module)] == []


def test_core_runs_no_other_program():
    starts_programs = re.compile(
        r"\b(subprocess|pygit2|psutil|commission\.host|os\.(system|popen|exec|spawn|posix_spawn))"
    )
    assert [path.name for path in modules("core", "db") if starts_programs.search(path.read_text())] == []


def test_task_rows_change_only_through_versions_or_an_import():
    changing = {path.name for path in modules("") if "UPDATE tasks" in path.read_text()}
    assert changing == {"versions.py", "loading.py"}


def test_core_opens_writes_only_through_its_context():
    assert [path.name for path in modules("core") if "ctx.store.write()" in path.read_text()] == []


@pytest.mark.parametrize("name", OPERATIONS)
def test_operation_of_the_task_interface_takes_and_returns_plain_data(name):
    operation = OPERATIONS[name]
    hints = get_type_hints(operation.run if isinstance(operation, GitOperation) else operation)
    del hints["ctx"]
    for hint in hints.values():
        # A `**where` is declared as `Unpack[Where]`.
        shape = get_args(hint)[0] if get_origin(hint) is Unpack else hint
        shape = list[str] if shape == Collection[str] else shape
        assert TypeAdapter(shape).json_schema()


def test_every_operation_of_the_task_interface_is_used():
    used = set().union(*map(attributes, modules("orchestrator").values()))
    assert OPERATIONS.keys() - used == set()


def test_no_two_classes_have_one_name():
    places = defaultdict(list)
    for path, tree in modules("").items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                places[node.name].append(path.name)
    assert {name: found for name, found in places.items() if len(found) > 1} == {}


def test_keeper_that_started_before_an_upgrade_finds_what_it_loads_late():
    assert processes.KEEPER_MODULE == "commission.workspace.keeper"
    signatures = [
        list(inspect.signature(getattr(processes, name)).parameters)
        for name in ("below", "workspace_in", "stop")
    ]
    assert signatures == [["pid", "workspace_id"], ["environ"], ["find", "grace"]]
    assert processes.GRACE > 0


def test_architecture_page_names_every_package():
    named = set(
        re.findall(r"`([\w/]+?)/?`", (Path(__file__).parent.parent / "docs/architecture.md").read_text())
    )
    packages = {str(path.parent.relative_to(SOURCE)) for path in SOURCE.glob("*/**/__init__.py")}
    assert packages - named == set()
