import base64
import itertools
import random
import shutil
from urllib.parse import urlencode

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from relays.connect.door import CHECKS
from relays.connect.picture.quality import GOALS
from relays.connect.picture.video import Video
from relays.connect.screens.synthetic import card
from relays.rfb.gate import InputGate
from relays.rfb.protocol import Mode
from tests.desktop.support.bridge import gated_bridge
from tests.desktop.support.client import packed, psnr
from tests.desktop.support.page import site, type_line
from tests.desktop.support.pictures import photograph, text
from tests.desktop.support.shares import program
from tests.desktop.support.x11 import TYPE_INTO, Xvfb
from tests.support.browser import QUIET_FLAGS
from tests.support.waiting import until

pytestmark = pytest.mark.slow

PIXELS = """canvas => {
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let text = "";
  for (let at = 0; at < data.length; at += 8192) {
    text += String.fromCharCode(...data.subarray(at, at + 8192));
  }
  return [canvas.width, btoa(text)];
}"""
PATIENCE = 30_000


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright, site() as address:
        executable = shutil.which("chromium") or shutil.which("google-chrome")
        flags = [flag for flag in QUIET_FLAGS if flag != "--disable-quic"]
        browser = playwright.chromium.launch(executable_path=executable, args=flags)
        yield browser.new_context(base_url=address, viewport={"width": 900, "height": 500})
        browser.close()


@pytest.fixture
def page(browser):
    problems = []
    with browser.new_page() as page:
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: "Content Security" in line.text and problems.append(line))
        yield page
    assert problems == []


def visit(page, **attributes):
    page.goto("/?" + urlencode({name.replace("_", "-"): v for name, v in attributes.items()}))


def direct(share):
    address = f"https://127.0.0.1:{share.quic_port}/"
    return {"direct": address, "certificate_hash": share.certificate_hash}


def part(page, name):
    return page.locator(f'[data-part="{name}"]')


def shows(page, name, words):
    expect(part(page, name)).to_contain_text(words, timeout=PATIENCE)


def click(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def picture(page):
    width, data = page.locator(".desktop-screen canvas").evaluate(PIXELS)
    return packed(np.frombuffer(base64.b64decode(data), np.uint8).reshape(-1, width, 4))


def becomes(page, frame):
    until(lambda: np.array_equal(picture(page), frame), "the exact picture")


def play_until(host, condition):
    frames = itertools.cycle([photograph(moment, 321, 181) for moment in range(8)])

    def step():
        host.show(next(frames))
        return condition()

    until(step)
    return host.screen.grab()


def test_typing_into_an_xterm_by_webtransport(stack, page, xvfb, tmp_path):
    typed = tmp_path / "typed"
    xvfb.xterm(TYPE_INTO, typed)
    share = stack.enter_context(program(xvfb.environment))
    visit(page, **direct(share))
    page.get_by_label("password").fill("not this one")
    click(page, "Connect")
    shows(page, "refusal", "Wrong password.")
    page.get_by_label("password").fill(share.password)
    click(page, "Connect")
    shows(page, "transport", "WebTransport")

    page.reload()
    shows(page, "status", "Connected")
    assert page.evaluate("[localStorage.length, document.cookie, sessionStorage.length]") == [
        0,
        "",
        1,
    ]
    type_line(page, "Hello, crab!")
    until(lambda: typed.exists() and typed.read_text() == "Hello, crab!\n")

    share.switch("v", "View-only is on")
    shows(page, "status", "(view only)")
    type_line(page, "never")
    share.switch("v", "View-only is off")
    type_line(page, "again")
    until(lambda: typed.read_text() == "Hello, crab!\nagain\n", typed.read_text)
    until(lambda: np.array_equal(picture(page), xvfb.picture()))

    click(page, "Clipboard")
    field, xclip = page.get_by_label("clipboard"), ["xclip", "-selection", "clipboard"]
    xvfb.run(*xclip, input="한글 €\nfrom the host".encode())
    expect(field).to_have_value("한글 €\nfrom the host", timeout=PATIENCE)
    field.fill("한글 €\nfrom here")
    click(page, "Send to the desktop")
    until(
        lambda: xvfb.run(*xclip, "-o", capture_output=True).stdout == "한글 €\nfrom here".encode()
    )


def test_a_wrong_certificate_falls_back_to_the_relay_and_the_picture_is_exact(page, host):
    host.show(text())
    wrong = direct(host) | {"certificate_hash": "A" * 43}
    visit(page, relay=host.relay, password=host.password, **wrong)
    shows(page, "transport", "relayed")
    assert page.locator("crab-desktop").get_attribute("password") is None
    for frame in (text(), text(scrolled=39), (text() == 0xFFFFFF) * np.uint32(255), card(333, 201)):
        host.show(frame)
        becomes(page, frame)


def test_video_follows_the_quality_choice_and_ends_exact(page, host, monkeypatch):
    host.show(photograph(0, 321, 181))
    visit(page, relay=host.relay)
    click(page, "Diagnostics")
    becomes(page, play_until(host, lambda: part(page, "codec").inner_text() == "H.264 4:4:4"))
    shows(page, "latency", "ms")

    monkeypatch.setitem(GOALS, Mode.SMOOTH, GOALS[Mode.SMOOTH]._replace(refine_seconds=999))
    page.get_by_label("Smooth").check()
    last = play_until(host, lambda: part(page, "codec").inner_text() == "H.264 4:2:0")
    until(lambda: 30 < psnr(picture(page), last) < np.inf, "the video's own colours")
    play_until(host, lambda: int(part(page, "frameRate").inner_text()) > 0)


def test_video_that_does_not_decode_falls_back_to_tight(page, host, monkeypatch):
    encode = Video.encode

    def garbled(*arguments):
        data = encode(*arguments)
        return data[:20] + b"\xff" * (len(data) - 20)

    monkeypatch.setattr(Video, "encode", garbled)
    visit(page, relay=host.relay)
    becomes(page, play_until(host, lambda: "uses Tight" in part(page, "status").inner_text()))


def test_sound_plays_while_both_sides_want_it(page, host):
    page.add_init_script(
        """AudioBufferSourceNode.prototype.start = function () {
          window.loudest = Math.max(...this.buffer.getChannelData(0));
        }"""
    )
    visit(page, relay=host.relay)
    shows(page, "status", "Connected")
    click(page, "Sound")
    shows(page, "status", "not sharing its sound")
    host.call(host.share.set_audio, True)
    until(lambda: page.evaluate("Math.abs(window.loudest - 0.2) < 0.02"), "the tone")
    host.call(host.share.set_audio, False)
    shows(page, "status", "not sharing its sound")


def test_files_go_both_ways(page, host, folder, tmp_path):
    name, content = "<b>한 글.bin", random.randbytes(600_000)
    (tmp_path / name).write_bytes(content)
    visit(page, password=host.password, **direct(host))
    click(page, "Files")
    page.get_by_label("New folder").fill("notes")
    click(page, "Add")
    click(page, "notes/")
    shows(page, "crumbs", "notes")

    part(page, "picker").set_input_files(tmp_path / name)
    with page.expect_download() as download:
        click(page, name)

    assert (folder / "notes" / name).read_bytes() == content
    assert download.value.path().read_bytes() == content
    part(page, "picker").set_input_files(tmp_path / name)
    shows(page, "problems", "already taken")


def test_novnc_signs_in_by_ard_which_checks_all_twelve_characters(page, host, monkeypatch):
    monkeypatch.delitem(CHECKS, 2)  # noVNC takes the first type that it is offered.
    visit(page, password="unused", **direct(host))
    for password, name, words in [
        (host.password[:-1] + "0", "refusal", "Wrong password."),
        (host.password, "status", "Connected"),
    ]:
        page.get_by_label("User name").fill("anyone")
        page.get_by_label("password").fill(password)
        click(page, "Connect")
        shows(page, name, words)


def test_the_gate_keeps_a_view_only_browser_out_of_a_stock_vnc_server(stack, page, tmp_path):
    typed, gate = tmp_path / "typed", InputGate(can_control=False)
    screen = stack.enter_context(Xvfb(640, 400, vnc_socket=tmp_path / "vnc"))
    screen.xterm(TYPE_INTO, typed, wait=False)
    visit(page, relay=stack.enter_context(gated_bridge(tmp_path / "vnc", gate)))
    expect(page.locator("crab-desktop")).to_have_attribute("state", "connected", timeout=PATIENCE)
    until(lambda: picture(page)[300, 600] == 0x102030)

    type_line(page, "never")
    gate.set_control(True)
    type_line(page, "now")
    until(lambda: typed.exists() and typed.read_text() == "now\n")

    click(page, "Resize")
    until(lambda: picture(page).shape[1] == 900)
    click(page, "Resize")
    until(lambda: picture(page).shape == (400, 640))


def test_it_shows_the_hosts_pointer_and_comes_back_after_a_lost_connection(page, host):
    visit(page, relay=host.relay)
    shows(page, "status", "Connected to Test")
    host.call(lambda: [session.cancel() for session in host.share._sessions])
    host.show(text())
    page.wait_for_selector('.desktop-screen canvas[width="640"]')
    becomes(page, text())

    host.screen.point(320, 180)
    canvas = page.locator(".desktop-screen canvas").bounding_box()
    middle = canvas["x"] + canvas["width"] / 2
    until(lambda: abs(part(page, "pointer").bounding_box()["x"] + 6 - middle) < 2)
