"""A rebase that is made without a checkout gives the commits that git gives."""

import pytest

from support.shipping import land, main, work

FIXED = {"GIT_COMMITTER_DATE": "2030-01-01T00:00:00+0100"}
LINES = "".join(f"{number}\n" for number in range(30))
# The commits of a branch, and whether it takes a checkout to rebase them.
BRANCHES = {
    "one commit": ("sed -i 1d list; git commit -qam One", False),
    "several, with odd messages and authors": (
        r"""sed -i 1d list; printf 'One\n\n# no comment  \n\n\nend' | git commit -qa --cleanup=verbatim -F -
        git mv list moved; git commit -qm Två --author 'Åsa Ö <a@example.invalid>' --date '2001-02-03 04:05 -0730'
        sed -i 1d moved; chmod +x moved; git commit -qam Three""",
        False,
    ),
    "one that is empty": ("git commit -q --allow-empty -m Empty; sed -i 1d list; git commit -qam One", True),
    "one that the base has": (
        "sed -i 25d list; git commit -qam Same; sed -i 1d list; git commit -qam One",
        True,
    ),
    "another encoding": (
        r"""sed -i 1d list; printf 'Tv\345' | git -c i18n.commitEncoding=latin1 commit -qa -F -""",
        True,
    ),
}


@pytest.mark.parametrize("branch", BRANCHES)
def test_landing_makes_the_very_commits_that_git_rebase_makes(shop, branch):
    script, needs_a_checkout = BRANCHES[branch]
    shop.machine.env |= FIXED
    shop.configure()
    shop.commit({"list": LINES})
    path = shop.up()["path"]
    shop.sh(script, cwd=path)
    shop.sh("sed -i 25d list; git commit -qam Theirs")
    expected = shop.sh(
        "git switch -qd; git rebase -q main; git rev-parse HEAD; git switch -q task/shop-1", path
    )
    land(shop)
    assert (main(shop), bool(shop.verifiers())) == (expected, needs_a_checkout)


@pytest.mark.parametrize("folder", ["$OUT/hooks", "hooks"])
def test_hook_in_a_configured_folder_still_refuses_a_rebase(served, folder):
    served.configure()
    served.sh(f"""mkdir "{folder}"; printf '#!/bin/sh\\nexit 1' > "{folder}/pre-rebase"; chmod +x "{folder}"/*
        git config core.hooksPath "{folder}"; git add .; git commit -qm Hooks""")
    work(served, {"one": ""})
    served.commit({"theirs": ""})
    served.refused("git_failed", "workspace", "land", "shop-1")


def test_notes_follow_a_rebased_commit_if_git_is_set_to_copy_them(served):
    served.configure()
    path = work(served, {"one": ""})
    served.sh("git config notes.rewriteRef refs/notes/commits; git notes add -m Reviewed", cwd=path)
    served.commit({"theirs": ""})
    land(served)
    assert served.git("notes", "show", "main") == "Reviewed"
