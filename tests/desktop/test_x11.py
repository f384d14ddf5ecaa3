"""The program on a real X display, with viewers that others wrote."""

import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from relays.connect.screens.synthetic import card
from relays.rfb.protocol import Encoding
from tests.desktop.support.client import LOSSLESS, Client, packed
from tests.desktop.support.pictures import text
from tests.desktop.support.shares import program
from tests.desktop.support.x11 import TYPE_INTO, Xvfb
from tests.support.waiting import until

pytestmark = pytest.mark.slow

RETURN, SHIFT, CONTROL = 0xFF0D, 0xFFE1, 0xFFE3


def mirror(client, screen, area):
    while not np.array_equal(client.picture, screen.picture()[area]):
        client.update()


def test_vncdotool_types_and_captures_exactly(stack, xvfb, tmp_path):
    typed, capture = tmp_path / "typed", tmp_path / "capture.png"
    xvfb.xterm(TYPE_INTO, typed)
    share = stack.enter_context(program(xvfb.environment))
    command = [Path(sys.executable).with_name("vncdo"), "--nocursor", "-p", share.password]
    command += ["--username", "anyone"]  # It prefers ARD.
    command += ["-s", f"127.0.0.1::{share.port}", "move", "99", "99"]

    subprocess.run([*command, "type", "Hi, $USER!", "key", "enter"], check=True, timeout=30)
    until(lambda: typed.exists() and typed.read_text() == "Hi, $USER!\n")
    subprocess.run([*command, "capture", capture], check=True, timeout=30)

    assert np.array_equal(packed(Image.open(capture).convert("RGB")), xvfb.picture())


def test_tigervnc_shows_every_pixel(stack, host):
    screen = stack.enter_context(Xvfb(800, 500))
    frames = [card(640, 360), text(), text(scrolled=26), (text() == 0xFFFFFF) * np.uint32(0xFF)]
    frames[0][:20] = 0x123456
    host.show(frames[0])
    options = ["-NoJPEG", "-AutoSelect=0", "-RemoteResize=0", "-geometry", "+0+0"]
    address = f"127.0.0.1::{host.port}"
    screen.start(
        "xtigervncviewer", *options, address, VNC_PASSWORD=host.password, HOME="/nonexistent"
    )
    top, left = until(lambda: np.argwhere(screen.picture() == 0x123456)[:1].tolist())[0]

    for frame in frames:
        host.show(frame)
        # The viewer lays a hint over the top of the picture for its first seconds.
        shown = np.s_[top + 100 : top + 360, left : left + 640]
        until(lambda: np.array_equal(screen.picture()[shown], frame[100:]))  # noqa: B023


def test_keys_cursor_and_clipboard_reach_a_real_display(stack, xvfb, tmp_path):
    typed = tmp_path / "typed"
    xvfb.xterm(TYPE_INTO, typed)
    share = stack.enter_context(program(xvfb.environment))
    client, other = (stack.enter_context(Client(share.port, share.password)) for _ in range(2))

    client.key(SHIFT, True)
    client.type(*b"A1")  # As from a layout whose digits need Shift.
    client.key(SHIFT, False)
    client.type(*b"@z", ord("é"), 0x1000000 + ord("한"), RETURN)
    until(lambda: typed.exists() and typed.read_text() == "A1@zé한\n", typed.read_text)

    client.key(CONTROL, True)
    client.sync()
    share.switch("v", "View-only is on")
    client.type(*b"never")
    client.send(">B3xI", 6, 2, tail=b"no")
    client.sync()
    share.switch("v", "View-only is off")
    client.type(*b"ok", RETURN)
    until(lambda: typed.read_text() == "A1@zé한\nok\n", typed.read_text)

    client.send(">B3xI", 6, 4, tail="café".encode("latin-1"))
    other.expect(3)
    assert other.sized(">3xI") == "café".encode("latin-1")
    paste = ["xclip", "-selection", "clipboard", "-out"]
    until(lambda: xvfb.run(*paste, capture_output=True).stdout.decode() == "café")

    other.set_encodings([*LOSSLESS, Encoding.CURSOR_WITH_ALPHA, Encoding.POINTER_POSITION])
    client.send(">BBHH", 5, 0, 33, 44)
    client.sync()
    assert ("POINTER_POSITION", (33, 44, 0, 0)) in other.update()
    while 255 not in other.cursor[3::4]:  # xterm hid it during the typing.
        other.update()
    assert set(other.cursor[3::4]) == {0, 255}

    xvfb.server.terminate()
    share.read_until("The display has closed.")


def test_each_monitor_is_a_display_and_the_primary_one_has_the_sound(stack, xvfb, tmp_path):
    server = f"unix:{tmp_path}/socket"
    modules = [
        "module-null-sink rate=48000 norewinds=1",
        f"module-native-protocol-unix socket={tmp_path}/socket auth-anonymous=1",
    ]
    sound = {"PULSE_SERVER": server, "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    xvfb.start(
        "pulseaudio", "-n", "--exit-idle-time=-1", *(f"--load={m}" for m in modules), **sound
    )
    until((tmp_path / "socket").exists)
    tone = np.sin(2 * np.pi * 1000 * np.arange(48000 * 60) / 48000) * 9000
    tone.astype("<i2").tofile(tmp_path / "tone")
    xvfb.start(
        "pacat", "--rate=48000", "--channels=1", "--latency-msec=50", tmp_path / "tone", **sound
    )
    xvfb.run("xrandr", "--setmonitor", "left", "240/60x400/100+0+0", "screen", check=True)
    xvfb.run("xrandr", "--setmonitor", "*right", "400/100x300/80+240+0", "none", check=True)
    xvfb.xterm("seq -s ' ' 2000; sleep 99")
    share = stack.enter_context(program(xvfb.environment | sound, "--display=1", "--display=2"))
    right, left = (
        stack.enter_context(Client(port, share.password, [*LOSSLESS, Encoding.AUDIO]))
        for port in share.ports
    )
    mirror(right, xvfb, np.s_[:300, 240:])

    share.switch("a", "Audio is on")
    assert right.unpack(">4BI") == (200, 1, 1, 2, 48000)
    decoder = av.CodecContext.create("aac", "r")
    decoder.extradata = right.sized()

    def pitch():
        assert right.unpack(">BB6x") == (200, 2)
        (block,) = decoder.decode(av.Packet(right.sized()))
        return np.argmax(abs(np.fft.rfft(block.to_ndarray()[0]))) * 48000 / 1024

    until(lambda: abs(pitch() - 1000) < 47)
    mirror(left, xvfb, np.s_[:, :240])  # Which fails on a message that is not a picture.
    share.switch("a", "Audio is off")
    while right.read(4) != bytes([200, 3, 0, 0]):
        right.sized(">4xI")


def test_viewers_follow_a_real_change_of_resolution(stack, xvfb):
    xvfb.xterm("sleep 99")
    xvfb.run("xrandr", "--newmode", "small", "1", *["320"] * 4, *["200"] * 4, check=True)
    xvfb.run("xrandr", "--addmode", "screen", "small", check=True)
    xvfb.run("xrandr", "--output", "screen", "--mode", "small", check=True)
    share = stack.enter_context(program(xvfb.environment))
    encodings = [*LOSSLESS, Encoding.EXTENDED_DESKTOP_SIZE]
    client = stack.enter_context(Client(share.port, share.password, encodings))
    for mode, shape in [("640x400", (400, 640)), ("small", (200, 320))]:
        xvfb.run("xrandr", "--output", "screen", "--mode", mode, check=True)
        while client.picture.shape != shape or client.picture[-1, -1] != 0x102030:
            client.update()
