"""What a terminal showed, afterwards."""

import json

from playwright.sync_api import expect

from tests.support.browser import expect_terminal, terminal_text

SCRIPT = (
    'read -sp "Password $?:" secret; echo; echo before-$((1+1)) héllo; sleep 1; '
    "seq 3000000; sleep 1; clear; echo after-$((2+2)); sleep 1; clear; "
    "echo the-$((3+3))-end; exit\r"
)


def test_a_session_is_searched_replayed_and_downloaded(page, server, repo):
    with server.shell(repo) as shell:
        shell.type(SCRIPT)
        shell.expect("Password 0:")
        shell.type("hunter2\r")
        shell.expect("before-2")
    server.ended(shell.session)

    download = server.api.get(f"/app/sessions/{shell.session}/recording.cast")
    header, *events = map(json.loads, download.iter_lines())
    output = "".join(text for _, kind, text in events if kind == "o")
    assert header["version"] == 2
    assert [time for time, _, _ in events] == sorted(time for time, _, _ in events)
    assert "before-2 héllo" in output
    assert "hunter2" not in output
    assert len(output) < 2_000_000  # Of 26 MB.
    assert "2999999" in output

    page.goto(server.link)
    page.get_by_role("link", name="Fleet", exact=True).click()
    page.get_by_role("searchbox").fill("after-4")
    page.keyboard.press("Enter")
    page.locator(".row-title").first.click()
    expect_terminal(page, "after-4", "#replay")
    assert "the-6-end" not in terminal_text(page, "#replay")

    page.get_by_role("button", name="Play").click()
    expect_terminal(page, "the-6-end", "#replay")
    expect(page.get_by_role("button", name="Play")).to_be_visible()

    before = next(time for time, _, text in events if "before-2" in text)
    page.get_by_label("Position").evaluate(
        "(slider, time) => { slider.value = time; slider.oninput(); }", before + 0.5
    )
    expect_terminal(page, "before-2 héllo", "#replay")
    assert "after-4" not in terminal_text(page, "#replay")
