import inspect
import re
import runpy
from pathlib import Path

import pytest

import commission
from commission.cli import app
from commission.workspace.config import recipes
from commission.workspace.config.schema import Config
from support import require

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def commands(group, prefix=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ") if name != "ws" else ()
        elif not command.hidden:
            yield prefix + name, command


def test_every_command_takes_json():
    for name, command in commands(app.whole()):
        assert any("--json" in parameter.opts for parameter in command.params), name


def test_generated_reference_is_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text() == text, "run: python docs/generate.py"


def test_every_recipe_is_documented():
    text = (ROOT / "docs/recipes.md").read_text()
    assert [recipe.name for recipe in recipes.every() if f"`{recipe.name}`" not in text] == []


def test_configs_in_the_docs_are_valid_and_links_lead_somewhere():
    for page in PAGES:
        for config in re.findall(r"```json\n(.*?)```", page.read_text(), re.S):
            Config.model_validate_json(config)
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)


def script_of(page):
    """The page's examples in order, as one script that stops at the first unexpected exit code."""
    lines = []
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.S):
        if language == "python":
            lines.append(f"python - <<'END'\n{block}END")
        # The rest installs commission, or runs its tests or benchmarks.
        elif ".venv" not in block:
            lines.append(
                re.sub(r"^(.*?) +# refused.*$", r"{ \1; } && exit 1 || test $? = 2", block, flags=re.M)
            )
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if script_of(page)], ids=lambda page: page.name)
def test_every_command_in_the_docs_runs_and_exits_as_it_says(served, page):
    if "curl " in script_of(page):
        require("curl")
    served.write({"bin/my-agent": "#!/bin/sh\n", "bin/my-tests": "#!/bin/sh\n"}, cwd=served.out)
    served.sh('chmod +x "$OUT"/bin/*')
    served.sh(f'PATH="$OUT/bin:$PATH"; set -x\n{script_of(page)}')


def test_commands_that_prime_and_the_docs_name_exist_with_their_options(served):
    known = dict(commands(app.whole()))
    text = served.run("prime").stdout + "".join(page.read_text() for page in PAGES)
    for mention in re.findall(r"`commission ([a-z][^`]*)`", text):
        words = re.sub(r"^ws ", "workspace ", mention).split(" -- ")[0].split()
        command = known.get(words[0]) or known[" ".join(words[:2])]
        options = {name for parameter in command.params for name in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(words))) <= options, mention


def test_library_page_names_every_function():
    text = (ROOT / "docs/library.md").read_text()
    functions = [name for name in dir(commission) if inspect.isfunction(getattr(commission, name))]
    assert [name for name in functions if f"`{name}" not in text] == []


def test_programs_in_the_docs_pass_strict_type_checks(tmp_path):
    mypy = pytest.importorskip("mypy.api")
    program = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/library.md").read_text(), re.S))
    wrong = "with commission.connect() as other:\n    commission.add(other, 'A task', priority='high')\n"
    report, _, _ = mypy.run(["--config-file=", "--strict", f"--cache-dir={tmp_path}", "-c", program + wrong])
    assert report.count("error:") == 1 and '"priority"' in report, report
