"""The board, the fleet and the card, in a real browser."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.model import Pause, run, say
from tests.support.repos import PNG

pytestmark = pytest.mark.slow

PASTE = """(field, bytes) => {
  const clipboardData = new DataTransfer();
  clipboardData.items.add(new File([new Uint8Array(bytes)], "image.png", { type: "image/png" }));
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
}"""
MARKUP = "<img src=x onerror=\"document.title='hacked'\">"


@pytest.fixture
def board(page, server):
    page.goto(server.link)
    page.wait_for_url("**/app")
    return page


def write_card(server, repo, prompt):
    return server.call("POST", "/api/cards", repo=repo, prompt=prompt)["card"]["id"]


def tile(page, key, lane):
    return page.get_by_role("region", name=lane).locator(f"#tile-{key}")


def test_the_token_leaves_the_address_bar_and_the_history(page, server):
    page.goto(server.link)
    page.wait_for_url(f"{server.url}/app")

    history = page.context.new_cdp_session(page).send("Page.getNavigationHistory")["entries"]
    assert not [entry for entry in history if server.token in entry["url"]]


def test_dragging_to_running_starts_a_card_and_its_tile_follows(board, server, repo, model):
    pause = Pause(run("echo 1 > one.txt; echo 2 >> README.md"))
    key = write_card(server, repo, model.script(run("echo halfway-there"), pause))

    tile(board, key, "Todo").drag_to(board.get_by_role("region", name="Running"))

    expect(tile(board, key, "Running")).to_contain_text("halfway-there")
    pause.release()
    expect(tile(board, key, "Human Review")).to_contain_text("2 files +2 \N{MINUS SIGN}0")
    expect(tile(board, key, "Human Review").locator(".tile-files li")).to_have_text(
        ["MREADME.md", "Aone.txt"]
    )


def test_keys_move_a_card_and_focus_goes_with_it(board, server, repo):
    key = write_card(server, repo, "Move me by key")
    server.act(key, "move", lane="Done")
    board.goto(f"{server.url}/app?q={repo}")

    board.keyboard.press("ArrowDown")
    board.keyboard.press("Shift+ArrowLeft")
    expect(tile(board, key, "Human Review").get_by_role("link")).to_be_focused()
    board.keyboard.press("Shift+ArrowRight")
    expect(tile(board, key, "Done").get_by_role("link")).to_be_focused()
    board.keyboard.press("Enter")
    board.wait_for_url(f"**/{key}")


def test_search_and_filters_narrow_the_board_and_survive_updates(board, server, repo, model):
    idle = write_card(server, repo, "Polish the lighthouse")
    live = server.start_card(repo, model.script(Pause(say("Never said."))))
    keys = board.locator(".tile .key")

    board.keyboard.press("/")
    for words, expected in [("LIGHTHOUSE", [idle]), (live.lower(), [live]), (repo, [idle, live])]:
        board.get_by_label("Search cards").fill(words)
        expect(keys).to_have_text(expected)
    later = write_card(server, repo, "Written elsewhere")
    expect(keys).to_have_text([later, idle, live])
    expect(board.get_by_label("Search cards")).to_be_focused()
    board.get_by_label("Live", exact=True).check()
    expect(keys).to_have_text([live])
    board.reload()
    expect(keys).to_have_text([live])


def test_a_refused_form_says_why_and_keeps_the_text(board, server, repo):
    board.keyboard.press("c")
    board.get_by_label("What should the agent do?").fill("A long-considered prompt")
    board.keyboard.press("Escape")
    board.get_by_role("link", name="New card").click()
    board.get_by_text("More options").click()
    board.get_by_label("Start from branch").fill("not a branch")
    board.keyboard.press("Control+Enter")

    expect(board.get_by_role("alert")).to_contain_text("“not a branch” is not a valid branch name")
    expect(board.get_by_label("What should the agent do?")).to_have_value(
        "A long-considered prompt"
    )
    board.get_by_label("Start from branch").fill("")
    board.get_by_role("button", name="Add to Todo").click()
    expect(board.get_by_role("region", name="Todo")).to_contain_text("A long-considered prompt")
    expect(board.locator("#dialog")).to_be_hidden()


def test_a_tall_dialog_keeps_its_buttons_on_the_screen(board):
    board.get_by_role("link", name="New card").click()
    board.get_by_text("More options").click()

    expect(board.get_by_role("button", name="Start now")).to_be_in_viewport(ratio=0.99)


def test_a_live_update_keeps_typing_focus_and_scroll(board, server, repo, model):
    key = server.settled(server.start_card(repo, model.script(run("seq 300 > long.txt"))))["id"]
    board.goto(f"{server.url}/app/cards/{key}")
    expect(board.locator("tr.added")).to_have_count(300)
    board.keyboard.press("r")
    board.keyboard.type("half a thou")
    board.evaluate("scrollTo(0, 1500)")

    server.call("PATCH", f"/api/cards/{key}", title="Renamed meanwhile")

    expect(board.locator("h1")).to_contain_text("Renamed meanwhile")
    assert board.evaluate("scrollY") == 1500
    board.keyboard.type("ght")
    expect(board.get_by_label("Message to the agent")).to_have_value("half a thought")


def test_a_failed_approval_is_explained_and_the_card_stays(board, server, source, repo, model):
    key = server.settled(server.start_card(repo, model.script(run("touch one"))))["id"]
    board.goto(f"{server.url}/app/cards/{key}")
    source.rename(source.with_name("moved"))

    board.get_by_role("button", name="Approve and push").click()

    expect(board.locator(".toast")).to_contain_text("Could not push")
    expect(board.locator(".events")).to_contain_text("No such file or directory")
    expect(board.get_by_label("Lane")).to_have_value("Human Review")


def test_the_fleet_shows_each_session_live_under_its_owner(board, server, repo):
    board.get_by_role("link", name="Fleet", exact=True).click()
    with server.shell(repo) as shell:
        shell.type("echo the-$((1 + 1))nd-line\r")
        row = board.locator("section", has_text="bootstrap").locator(f"#row-{shell.session}")

        for text in (repo, "the-2nd-line", "Idle"):
            expect(row).to_contain_text(text)
        shell.type("exit\r")
        expect(board.locator(f"#ended #row-{shell.session}")).to_contain_text("Ended")


def test_markup_stays_text_and_every_page_fits_a_phone(board, server, repo, model):
    name = "<img src=x onerror=alert(1)>" + "w" * 150
    words = model.script(
        run(f"echo '<img src=x>{'w' * 300}' > '{name}'"),
        say(f"{MARKUP} ![x](/x.png) [y](javascript:alert(1))"),
    )
    card = server.settled(server.start_card(repo, f"{MARKUP} {'w' * 200} {words}"))
    shell = server.open_session(repo, command="bash", purpose=MARKUP)
    board.set_viewport_size({"width": 375, "height": 700})

    for path in (
        "",
        "/fleet",
        "/terminals",
        f"/cards/{card['id']}",
        f"/sessions/{card['run']['sessionId']}",
        f"/sessions/{shell}",
    ):
        board.goto(f"{server.url}/app{path}")
        expect(board.get_by_text("Loading the diff")).to_have_count(0)
        expect(board.locator("main")).to_contain_text("<img src=x")
        assert board.locator("main img, main a[href^=javascript]").count() == 0, path
        assert board.evaluate("document.documentElement.scrollWidth") <= 375, path


def test_a_pasted_image_goes_with_the_card_which_can_be_archived_and_deleted(board, server, repo):
    board.reload()
    board.keyboard.press("c")
    prompt = board.get_by_label("What should the agent do?")
    prompt.fill("Make it look like this")
    prompt.evaluate(PASTE, list(PNG))
    board.get_by_role("button", name="Add to Todo").click()
    board.get_by_role("link", name="Make it look like this").click()
    expect(board.get_by_role("img", name="Image 1")).to_have_js_property("naturalWidth", 1)
    key = board.url.rpartition("/")[2]

    board.get_by_role("link", name="Edit").click()
    board.get_by_role("button", name="Archive").click()
    expect(board.locator(".events")).to_contain_text("Archived")
    board.get_by_role("link", name="Edit").click()
    board.get_by_role("button", name="Delete").click()

    expect(board).to_have_url(f"{server.url}/app")
    assert server.api.get(f"/api/cards/{key}").status_code == 404


def test_the_palette_goes_to_pages_and_cards_and_runs_this_pages_actions(board, server, repo):
    key = write_card(server, repo, f"Found by the palette {MARKUP}")

    def command(words):
        board.wait_for_load_state()
        board.keyboard.press("Control+k")
        board.keyboard.type(f"{words}\n")

    command(key.lower())
    expect(board).to_have_url(f"{server.url}/app/cards/{key}")
    command("edit")
    expect(board.get_by_role("heading", name=f"Edit {key}")).to_be_visible()
    board.keyboard.press("Escape")
    command("no such thing")
    expect(board.locator("#palette")).to_contain_text("Nothing matches")
    board.keyboard.press("Escape")
    board.get_by_role("button", name="Command palette").click()
    board.keyboard.press("ArrowDown")
    expect(board.locator("#palette [aria-selected=true]")).to_contain_text("Board")
    board.keyboard.press("Enter")
    expect(board).to_have_url(f"{server.url}/app")


def test_the_list_of_shortcuts_has_every_key_that_a_control_takes():
    templates = Path(__file__).parents[2] / "templates"
    markup = "".join(each.read_text() for each in templates.rglob("*.html"))
    listed = re.findall("<kbd>(.+?)</kbd>", (templates / "parts/shortcuts.html").read_text())

    assert {"c", "?"} < set(re.findall('data-key="(.+?)"', markup)) <= set(listed)
