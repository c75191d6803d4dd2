"""What `init` must not pass over in silence, and what it must not propose."""

import json

import pytest


def package(scripts, **more):
    return json.dumps({"scripts": scripts, **more})


def gaps(shop):
    return " ".join(gap["message"] for gap in shop.json("init")["not_found"])


def test_check_that_only_lints_does_not_stand_in_for_the_tests(served):
    served.commit({"package.json": package({"lint": "eslint", "test": "vitest"})})
    served.configure(hooks={"verify": ["npm run lint"]})
    assert served.json("init")["proposed"]["hooks"]["verify"] == [{"run": "npm test"}]


def test_build_that_the_tests_have_come_to_need_is_inserted_before_them(served):
    served.commit(
        {
            "package.json": package({"test": "vitest", "build": "tsc -b"}, workspaces=["packages/*"]),
            "packages/a/package.json": package({}, name="a", main="dist/a.js"),
            "packages/b/package.json": package({}, name="b", dependencies={"a": "*"}),
        }
    )
    served.configure(hooks={"verify": ["npm run lint", "npm test"]})
    assert "verify: npm run build, before npm test" in served.run("init").stdout
    served.json("init", "--add")
    hooks = json.loads((served.root / ".commission.json").read_text())["workspace"]["hooks"]
    assert hooks["verify"] == ["npm run lint", {"run": "npm run build"}, "npm test"]
    assert served.json("init")["proposed"] == {}


@pytest.mark.parametrize(
    ("script", "version", "expected"),
    [
        ("vitest", "3.0.7", "CI=true npm test"),
        ("vitest", "^4", "npm test"),
        ("vitest run", "^1.6", "npm test"),
    ],
)
def test_vitest_that_would_keep_watching_is_told_not_to(served, script, version, expected):
    served.commit({"package.json": package({"test": script}, devDependencies={"vitest": version})})
    assert served.json("init")["proposed"]["hooks"]["verify"] == [{"run": expected}]


def test_script_that_watches_behind_another_or_fixes_its_port_is_not_proposed(served):
    scripts = {"test": "npm run unit", "unit": "jest --watch", "dev": "PORT=4000 node server.js"}
    served.commit({"package.json": package(scripts), "server.js": "listen(process.env.PORT)"})
    proposed = served.json("init")["proposed"]
    assert "verify" not in proposed["hooks"]
    assert "services" not in proposed


def test_project_that_lies_too_deep_is_named_unless_a_monorepo_may_have_it(served):
    served.commit(
        {"package.json": "{}", "packages/ui/icons/package.json": "{}", "services/backend/api/go.mod": ""}
    )
    assert "in services/backend/api lie too deep" in gaps(served)
