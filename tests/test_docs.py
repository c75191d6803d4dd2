import re
from pathlib import Path

from commission.cli import app
from commission.refusal import Code
from commission.workspace import recipes
from commission.workspace.config import Config, WorkspaceConfig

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


def test_every_command_code_key_and_recipe_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    names = [name for name, _ in commands(app.whole())] + [code.value for code in Code]
    names += [name for name in Config.model_fields if name != "workspace"]
    names += [f"workspace.{name}" for name in WorkspaceConfig.model_fields]
    names += [recipe.name for recipe in recipes.every()]
    assert [name for name in names if f"`{name}`" not in text] == []


def test_configs_in_the_docs_are_valid_and_links_lead_somewhere():
    for page in PAGES:
        for config in re.findall(r"```json\n(.*?)```", page.read_text(), re.S):
            Config.model_validate_json(config)
        for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / link).exists(), (page.name, link)
