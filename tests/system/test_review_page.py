"""Reading a change, commenting on it, and being told that it waits."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.model import run, user_messages

pytestmark = pytest.mark.slow

CHANGE = """sed -i s/helo/hello/ greet.py; mkdir docs; git mv README.md docs/README.md
printf '\\0\\1' > logo.bin; echo '<script>document.title="hacked"</script>' > page.html"""
HUGE = """mkdir many; for n in $(seq 3000); do echo $n > many/$n.txt; done
yes 'dependency==1.0.0 sha256:0123456789abcdef0123456' | head -n 430000 > big.lock"""


@pytest.fixture
def review(page, server, repo, model):
    def review(command):
        key = server.start_card(repo, model.script(run(command)))
        server.settled(key)
        page.goto(server.link)
        page.wait_for_url("**/app")
        page.goto(f"{server.url}/app/cards/{key}/review")
        return key

    return review


def file(page, path):
    return page.locator(f'.file[data-path="{path}"]')


def comment(page, path, cell, text):
    file(page, path).locator(cell).click()
    page.get_by_role("textbox", name="Comment").fill(text)
    page.get_by_role("button", name="Add comment").click()
    expect(file(page, path).locator(".remark.draft").filter(has_text=text)).to_be_visible()
    expect(page.get_by_role("textbox", name="Comment")).to_have_count(0)


def test_comments_go_as_one_follow_up_and_the_next_look_shows_only_what_is_new(
    page, server, review, model
):
    key = review(CHANGE)
    expect(page.get_by_role("navigation", name="Files").locator("summary")).to_have_text("docs")
    expect(file(page, "docs/README.md")).to_contain_text("README.md → docs/README.md")
    expect(file(page, "logo.bin")).to_contain_text("Binary file.")
    expect(file(page, "page.html")).to_contain_text("<script>")
    expect(file(page, "greet.py").locator(".code span").first).to_have_text("def")

    for _ in range(4):  # From nowhere, through greet.py's three lines, into the next file.
        page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    file(page, "page.html").get_by_role("button", name="Cancel").click()

    wish = model.script(run("echo '# Polite.' >> greet.py"))
    comment(page, "page.html", '[data-new="1"]', "Why a script?")
    page.get_by_role("link", name="Split").click()
    expect(file(page, "greet.py").locator("tr").last).to_contain_text(re.compile("helo.*hello"))
    comment(page, "greet.py", '[data-old="2"]', wish)
    page.get_by_role("button", name="Send 2 comments to the agent").click()

    page.get_by_role("link", name="Since my last review").click()
    expect(page.locator(".file")).to_have_count(1)
    expect(file(page, "greet.py").locator(".code.added")).to_have_text("# Polite.")
    message = user_messages(model.requests_about(wish)[0])[-1]
    for words in ("page.html:1", "Why a script?", "greet.py:2 (a line that you removed)", "helo"):
        assert words in message
    assert server.card(key)["run"]["attempt"] == 2


def test_a_huge_change_has_correct_totals_and_loads_on_demand(page, review):
    review(HUGE)

    expect(page.locator("#review-head")).to_contain_text(re.compile(r"3,?001 files \+433,?000"))
    file(page, "big.lock").get_by_role("button", name="Load this diff").click()
    file(page, "big.lock").get_by_role("button", name="Show its next lines").click()
    expect(file(page, "big.lock").locator('[data-new="5000"]')).to_be_attached()
    assert page.locator(".file").count() <= 200
    page.get_by_role("link", name="A 999.txt").click()
    expect(file(page, "many/999.txt").locator(".code.added")).to_have_text("999")


def test_the_title_counts_what_waits_and_a_key_goes_there(page, server, repo, model):
    ada = server.as_person("inbox-reader")
    page.add_init_script(
        """window.told = [];
        window.Notification = class extends EventTarget {
          static permission = "granted";
          constructor(title) { super(); told.push(title); }
          close() { told.push("closed"); }
        }"""
    )
    name, _, value = ada.api.headers["Cookie"].partition("=")
    page.context.add_cookies([{"name": name, "value": value, "url": server.url}])
    page.goto(f"{server.url}/app/inbox")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    first = ada.start_card(repo, model.script(run("touch a")), title="First")
    expect(page).to_have_title(re.compile(r"^\(1\) Inbox"))
    second = ada.start_card(repo, model.script(run("touch b")), title="Second")
    expect(page.locator(".need .row-title")).to_have_text(["First", "Second"])
    expect(page).to_have_title(re.compile(r"^\(2\) Inbox"))
    ada.act(first, "approve")
    expect(page).to_have_title(re.compile(r"^\(1\) Inbox"))

    assert page.evaluate("told") == ["Review: First", "Review: Second", "closed"]
    page.keyboard.press("j")
    page.wait_for_url(f"**/{second}")
