"""Terminals in a real browser."""

import random

import pytest
from playwright.sync_api import expect

from sessions.host.keeper.screen import Screen
from tests.support.browser import expect_terminal, terminal_text
from tests.support.model import Pause, run, say
from tests.support.tiles import count_terminal_output, hide_tab, output_received
from tests.support.waiting import until

# Feeds bytes to the bundled xterm.js, and describes all that a person could see.
DESCRIBE = """async ([pieces, cols, rows]) => {
  const { View } = await import("/static/js/terminal/view.js");
  const view = new View(document.body.appendChild(document.createElement("div")));
  const { terminal } = view;
  terminal.resize(cols, rows);
  for (const piece of pieces) await new Promise(done => view.write(Uint8Array.from(piece), done));
  const ink = (c) => c.getChars().trim() ? [c.getFgColor(), !!c.isBold()] : [];
  const cell = (c) => [c.getChars() || " ", c.getBgColor(), ...ink(c)].join();
  const cells = (line) => Array.from({ length: cols }, (_, x) => cell(line.getCell(x))).join("|");
  const lines = (buffer) => Array.from({ length: buffer.length }, (_, y) => buffer.getLine(y));
  const { active, normal } = terminal.buffer;
  const description = {
    type: active.type,
    cursor: [active.cursorX, active.cursorY],
    modes: terminal.modes,
    scrollback: lines(normal).map(line => line.translateToString(true).trimEnd()),
    screen: lines(active).slice(-rows).map(cells),
  };
  terminal.dispose();
  return description;
}"""
PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
LINES = "".join(f"line \x1b[3{n % 7 + 1}m{n}\x1b[0m\r\n" for n in range(200))
STREAMS = {
    "scrollback": (LINES + "$ ", "ls"),
    "blank lines at the end": (LINES + "\r\n" * 12, "x"),
    "wrapped lines": ("x" * 130 + "\r\n" + "한글€" * 20, "y"),
    "cursor waiting to wrap": ("x" * 40, "y"),
    "full screen over a shell": (
        LINES + "$ vi\r\n\x1b[?1049h\x1b[?1000;1006;2004;1h\x1b[5;5H\x1b[1;44mtext",
        "more",
    ),
    "leaving the full screen": (LINES + "$ vi\r\n\x1b[?1049h\x1b[3;3Htext", "\x1b[?1049lback"),
    "backgrounds and gaps": ("\x1b[48;2;40;40;40m\x1b[2K\r\n\x1b[2K\x1b[41ma\x1b[9Cb\x1b[0m", "c"),
    "scrolling region": (LINES + "\x1b[3;6r\x1b[?6h\x1b[2;2Hin", "\n" * 6 + "side"),
    "insert mode and no wrap": ("abc\r\x1b[4h\x1b[?7l", "x" * 50),
    "inside an escape sequence": ("plain\x1b[3", "1mred"),
}


@pytest.fixture
def describe(page, server):
    page.goto(f"{server.url}/login")
    return lambda *pieces: page.evaluate(DESCRIBE, [[list(piece) for piece in pieces], 40, 10])


def snapshot_of(stream):
    screen = Screen(answer=lambda reply: None)
    screen.resize(40, 10)
    screen.feed(stream)
    return screen.snapshot()


@pytest.mark.slow
@pytest.mark.parametrize("name", STREAMS)
def test_a_snapshot_leaves_xterm_js_as_the_whole_stream_would(describe, name):
    before, after = (text.encode() for text in STREAMS[name])

    assert describe(snapshot_of(before)) == describe(before)
    assert describe(snapshot_of(before), after) == describe(before, after)


@pytest.mark.slow
def test_a_snapshot_can_be_taken_between_any_two_bytes(describe):
    chance = random.Random(7)
    pieces = [
        "word ",
        "…",
        "한",
        "\r\n",
        "\r\n",
        "\x1b[1;32m",
        "\x1b[0m",
        "\x1b]0;title\x07",
        "\r\x1b[K",
    ]
    stream = "".join(chance.choices(pieces, k=150)).encode()
    whole = describe(stream)

    for cut in chance.sample(range(len(stream)), 25):
        assert describe(snapshot_of(stream[:cut]), stream[cut:]) == whole, cut


@pytest.mark.slow
def test_a_character_split_after_an_80_byte_is_drawn(describe):
    assert describe(b"\xe2\x80", b"\xa6")["scrollback"][0] == "…"


def open_shell(page, server, repo):
    page.goto(server.link)
    page.wait_for_url("**/app")
    page.goto(f"{server.url}/app/sessions/{server.open_session(repo, command='bash')}")
    expect_terminal(page, "/workspace $")


@pytest.mark.slow
def test_composed_korean_arrives_once(page, server, repo):
    open_shell(page, server, repo)
    page.keyboard.type("echo re''ady; head -1 | od -An -tx1\n")
    expect_terminal(page, "ready")

    keyboard = page.context.new_cdp_session(page)
    for steps in (["ㅎ", "하", "한"], ["ㄱ", "그", "글"]):
        for text in steps:
            keyboard.send(
                "Input.imeSetComposition", {"text": text, "selectionStart": 1, "selectionEnd": 1}
            )
        keyboard.send("Input.insertText", {"text": steps[-1]})
    expect_terminal(page, "한글")
    page.keyboard.press("Enter")

    expect_terminal(page, "\n ed 95 9c ea b8 80 0a\n")


@pytest.mark.slow
def test_the_browser_answers_no_query_and_follows_the_window_size(page, server, repo):
    open_shell(page, server, repo)
    page.keyboard.type(
        r"stty raw -echo min 0 time 9; printf '\e[?6n\e[c'; n=$(tr -dc cR); stty sane; echo got-$n-"
        + "\n"
    )
    expect_terminal(page, "got-c-")

    def size():
        return page.locator("crab-terminal").evaluate(
            "({terminal}) => `${terminal.rows} ${terminal.cols}`"
        )

    wide = size()
    page.set_viewport_size({"width": 800, "height": 600})
    until(lambda: size() != wide, "the terminal to shrink")
    page.keyboard.type("stty size\n")
    expect_terminal(page, f"\n{size()}\n")


@pytest.mark.slow
def test_ctrl_c_ends_a_flood(page, server, repo):
    open_shell(page, server, repo)
    page.keyboard.type("yes\n")
    page.wait_for_timeout(2000)

    page.keyboard.press("Control+c")
    page.keyboard.type("echo af''ter\n")

    expect_terminal(page, "after")


@pytest.mark.slow
def test_shortcuts_leave_a_focused_terminal_alone(page, server, repo):
    open_shell(page, server, repo)
    page.keyboard.type("echo re''ady; head -1 | od -An -tx1\n")
    expect_terminal(page, "ready")

    for key in ("Control+k", "?", "c", "j", "Enter"):
        page.keyboard.press(key)

    expect_terminal(page, " 0b 3f 63 6a 0a\n")
    assert page.locator("dialog[open]").count() == 0
    expect(page.get_by_role("button", name="Esc")).to_be_hidden()
    page.keyboard.press("Control+.")
    page.keyboard.press("Control+k")
    expect(page.locator("#palette")).to_be_visible()


@pytest.mark.slow
def test_a_touch_screen_has_a_row_of_keys(browser, server, repo):
    with browser.new_page(**PHONE) as page:
        open_shell(page, server, repo)
        page.keyboard.type(r"stty raw; printf '\e[?1h'; echo re''ady; od -N18 -w18 -An -tx1" "\n")
        expect_terminal(page, "ready")

        for name in ("Esc", "Tab", "Shift Tab", "^C, interrupt", "Up", "Ctrl", "Left", "Ctrl"):
            page.get_by_role("button", name=name, exact=True).tap()
        page.keyboard.type("dde")

        sent = b"\x1b\t\x1b[Z\x03\x1bOA\x1b[1;5D\x04de".hex()
        until(lambda: sent in "".join(terminal_text(page).split()), lambda: terminal_text(page))


@pytest.mark.slow
def test_a_tile_out_of_sight_is_sent_nothing_and_catches_up(page, server, repo):
    with server.shell(repo) as top, server.shell(repo) as bottom:
        upper, lower = (f"#terminal-{each.session}" for each in (top, bottom))
        count_terminal_output(page)
        page.set_viewport_size({"width": 500, "height": 400})
        page.goto(server.link)
        page.get_by_role("link", name="Terminals").click()
        expect_terminal(page, "/workspace", upper)
        assert list(output_received(page)) == [top.session]

        page.locator(lower).scroll_into_view_if_needed()
        expect_terminal(page, "/workspace", lower)
        hide_tab(page)
        expect(page.locator("crab-terminal[resting]")).to_have_count(2)
        bottom.run("seq 20000; echo while-$((1 + 1))-hidden")
        assert output_received(page)[bottom.session] < 20_000  # Its prompts, and none of that.
        assert "while-2-hidden" not in terminal_text(page, lower)

        hide_tab(page, False)
        expect_terminal(page, "while-2-hidden", lower)
        page.locator(lower).click()
        page.keyboard.type("echo typed-$((2 + 1))\n")
        expect_terminal(page, "typed-3", lower)


def test_take_over_and_hand_back_from_the_card(page, server, repo, model):
    stuck = Pause(say("Never said."))
    key = server.start_card(repo, model.script(run("echo first-step"), stuck))
    model.on("handed the work back", run("touch finished"), say("Back at it."))
    page.goto(server.link)
    page.get_by_role("link", name=server.card(key)["title"]).click()
    stuck.wait()

    page.get_by_role("button", name="Take over").click()
    expect_terminal(page, "Conversation interrupted")
    page.keyboard.type("typed by a person")
    expect_terminal(page, "typed by a person")
    page.get_by_role("button", name="Hand back", exact=True).click()

    expect(page.locator("#summary")).to_contain_text("Back at it.")
    page.get_by_text("Terminal of this attempt").click()
    expect_terminal(page, "Handed back.")
    assert "\n$ touch finished\n" in terminal_text(page)


@pytest.mark.slow
def test_a_grid_of_twenty_draws_every_tile_each_time_it_opens(page, server, repo):
    sessions = [
        server.open_session(repo, command="echo tile-$CRABFLEET_SESSION_ID; cat") for _ in range(20)
    ]
    page.goto(server.link)
    page.wait_for_url("**/app")

    for _ in range(3):
        page.goto(f"{server.url}/app/terminals")
        for session in sessions:
            page.locator(f"#terminal-{session}").scroll_into_view_if_needed()
            expect_terminal(page, f"tile-{session}", f"#terminal-{session}")

    last = sessions[-1]
    page.locator(f"#terminal-{last}").click()
    page.keyboard.type("half-")
    server.act_on_session(sessions[0], "stop")
    expect(page.locator(".pane")).to_have_count(19)
    page.keyboard.type("typed")
    expect_terminal(page, "half-typed", f"#terminal-{last}")
    page.get_by_label(f"Maximise or restore {last}").click()
    expect(page.locator(".pane:visible")).to_have_count(1)
