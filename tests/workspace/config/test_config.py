import json

import pytest

from commission.refusal import Code, Refusal
from commission.workspace.config import config_file
from commission.workspace.state.records import Repository

CLEAN = json.dumps(
    {"project": "café", "workspace": {"hooks": {"setup": ["make"]}}}, indent=2, ensure_ascii=False
)


@pytest.fixture
def load(tmp_path):
    def read(content):
        (tmp_path / ".commission.json").write_bytes(
            content if isinstance(content, bytes) else json.dumps(content).encode()
        )
        return config_file.load(Repository(str(tmp_path / ".git"), str(tmp_path)))

    return read


@pytest.mark.parametrize("text", ["\ufeff" + CLEAN, CLEAN.replace("\n", "\r\n"), f"\n\n{CLEAN}\n\n"])
def test_config_reads_the_same_however_it_was_saved(load, text):
    assert load(text.encode()) == load(CLEAN.encode())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"workspace": {"hooks": {"postup": []}}}, "workspace.hooks: unknown key 'postup'.*'post_up'"),
        ({"Workspace": {}}, "nearest valid one is 'workspace'"),
        ({"workspace": {"pool": -1}}, "workspace.pool"),
        ({"workspace": {"ports": ["my-db", "MY_DB"]}}, "same name"),
        ({"workspace": {"branch": "{title}"}}, "branch uses {title}"),
        ({"workspace": {"env": {"set": {"URL": "hunter2:{ports.db}"}}}}, "URL uses {ports.db}"),
        ({"workspace": {"env": {"set": {"KEY": ["hunter2"]}}}}, "workspace.env.set.KEY"),
        ({"workspace": {"env": {"files": ["../.env"]}}}, "inside the working tree"),
        ({"workspace": {"hooks": {"setup": [{"timeout": 5}]}}}, "'run' or 'recipe'"),
        ({"workspace": {"hooks": {"setup": [{"run": "x", "timeout": "soon"}]}}}, "not a duration"),
        (b'{\n"project": "hunter2",\n}', "line [23]"),
        (b'{"project": "a", "project": "b"}', "twice"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * 2_000_000, "larger than"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_config_is_refused_with_its_cause_and_no_value(load, content, cause):
    with pytest.raises(Refusal, match=cause) as refusal:
        load(content)
    assert refusal.value.code is Code.BAD_CONFIG
    assert "hunter2" not in str(refusal.value.as_json())
