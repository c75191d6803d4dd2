"""The web view, in Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import PATIENCE

AGENT = {"env": {"COMMISSION_ACTOR": "agent"}}
PAGES = ("/", "/inbox", "/tasks", "/graph", "/workspaces")
CHROMIUM = shutil.which("chromium")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture
def page(server):
    """Signed in. The test fails on a script's error, a dialog, or a request to anywhere else."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        opened, wrong = browser.new_page(base_url=server.url), []
        opened.set_default_timeout(PATIENCE * 1000)
        opened.on("pageerror", lambda error: wrong.append(error))
        opened.on("dialog", lambda dialog: (wrong.append(dialog), dialog.stop_agent()))
        opened.on("request", lambda request: request.url.startswith(server.url) or wrong.append(request.url))
        opened.goto(server.link)
        yield opened
        browser.close()
    assert wrong == []


def in_review(served):
    made = served.up(served.add("Risky", "--needs-approval"), **AGENT)
    served.commit({"app.py": "first\n"}, cwd=made["path"])
    served.run("evidence", "shop-1", "test=41 passed", **AGENT)
    served.run("review", "shop-1", **AGENT)
    return made["path"]


def test_board_updates_by_itself_and_keeps_focus_and_typing(served, page):
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    page.keyboard.press("/")
    page.keyboard.type("car")
    served.add("Cart")
    expect(page.locator("#ready .card")).to_contain_text("Cart")
    served.run("claim", "shop-1", **AGENT)
    expect(page.locator("#in_progress .card")).to_contain_text("agent")
    page.keyboard.type("t\n")
    expect(page.locator(".row")).to_contain_text("Cart")
    page.wait_for_load_state()
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".history")).to_contain_text("agent claimed it")


def test_approval_applies_only_to_what_was_on_the_screen(served, page):
    path = in_review(served)
    for change in (
        lambda: served.commit({"app.py": "second\n"}, cwd=path),
        lambda: served.run("edit", "shop-1", "-d", "More", **AGENT),
    ):
        page.goto("/inbox")
        shown = page.locator(".diff").inner_text()
        change()
        expect(page.get_by_text("This has changed since it was shown")).to_be_visible()
        assert page.locator(".diff").inner_text() == shown
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_text("has changed since you")).to_be_visible()
        assert served.json("show", "shop-1")["verdict"] is None
    page.goto("/inbox")
    expect(page.locator(".diff .plus")).to_have_text("+second")
    expect(page.get_by_text("41 passed")).to_be_visible()
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_text("approved it, and it has not landed")).to_be_visible()
    served.run("workspace", "land", "shop-1", **AGENT)
    expect(page.get_by_text("0 waiting for a person")).to_be_visible()


def test_review_sets_uncommitted_work_apart(served, page):
    served.write({"app.py": "harmless\n"}, cwd=in_review(served))
    page.goto("/inbox")
    committed, uncommitted = page.locator(".diff").all()
    assert "harmless" not in committed.inner_text()
    expect(uncommitted).to_contain_text("+harmless")
    expect(page.get_by_text("Not committed, so neither approved nor landed")).to_be_visible()


def test_answering_and_rejecting(served, page):
    in_review(served)
    served.run("ask", served.add(), "Which?", "--choice", "Redis", "--choice", "Postgres", **AGENT)
    page.goto("/inbox")
    page.get_by_role("button", name="Postgres").click()
    page.get_by_label("Why it is rejected").fill("Größer & <better>")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    assert served.json("show", "shop-2")["questions"][0]["answer"] == "Postgres"
    assert served.json("show", "shop-1")["verdict"]["reason"] == "Größer & <better>"


def test_text_stays_text_and_every_page_fits_a_phone_in_both_themes(served, page):
    odd = "\"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}" + "w" * 100
    text = f"**Bold** {odd} [link](javascript:alert(1)) ![image](http://127.0.0.1:9/x.png)"
    first = served.add(
        odd, "-d", text, "--label", odd[:60].replace(" ", "/"), "--criterion", odd, "--needs-approval"
    )
    served.add(odd, "--after", first)
    served.commit({"<b>.txt": odd}, cwd=served.up(first)["path"])
    served.run("note", first, text)
    served.run("ask", first, text, "--choice", odd, "--choice", "No")
    page.set_viewport_size({"width": 375, "height": 700})
    for path in (*PAGES, "/tasks/shop-1"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(odd)
        assert page.locator("main :is(img, script, a[href^='javascript' i])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path
    expect(page.locator(".prose strong").first).to_have_text("Bold")
    colour = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(colour)
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(colour) != light


def test_graph_puts_blockers_first_and_parents_last(served, page):
    served.add("Whole")
    served.add("Second", "--parent", "shop-1", "--after", served.add("First", "--parent", "shop-1"))
    page.goto("/graph")
    places = [page.get_by_title(title).bounding_box()["x"] for title in ("First", "Second", "Whole")]
    assert places == sorted(set(places)) and page.locator(".arrow").count() == 2


def test_workspaces_show_ports_conflicts_and_a_live_masked_log(served, page):
    served.write({".env": "API_KEY=hunter2-0123456789\n"})
    served.write({"app.py": "theirs"}, cwd=served.up()["path"])
    made = served.detach(
        'echo mine > app.py; until [ -e "$OUT/go" ]; do sleep 0.1; done; cat .env; sleep 600'
    )
    page.goto("/workspaces?task=shop-2")
    row = page.locator("#workspace-shop-2")
    expect(row).to_contain_text("Will conflict with shop-1 in app.py")
    expect(row).to_contain_text(f"agent {made['agent']['pid']}")
    expect(row.locator("a.chip")).to_have_attribute("href", f"http://localhost:{made['ports']['web']}/")
    (served.out / "go").touch()
    expect(page.locator(".log")).to_contain_text("API_KEY=***")
    assert "hunter2" not in page.content()
