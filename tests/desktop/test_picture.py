import time

import numpy as np
import pytest

from relays.connect.link import Link
from relays.connect.picture.painter import Painter
from relays.connect.picture.quality import Quality
from relays.connect.screens.synthetic import card
from relays.rfb.protocol import Encoding, Mode
from tests.desktop.support.client import JPEG, LOSSLESS, psnr
from tests.desktop.support.pictures import photograph, text

pytestmark = pytest.mark.slow

SIZES = [Encoding.EXTENDED_DESKTOP_SIZE]


def play(host, client, frames):
    for frame in frames:
        host.show(frame)
        client.update()


@pytest.mark.parametrize("encodings", [LOSSLESS, [Encoding.ZLIB], [Encoding.RAW]])
def test_lossless_encodings_follow_any_edit_exactly(host, view, encodings):
    chance = np.random.default_rng(0)
    frame = text(2101, 203).copy()
    host.show(frame)
    client = view(encodings)
    for _ in range(25):
        client.update()
        assert np.array_equal(client.picture, frame)
        frame = frame.copy()
        y, x = chance.integers(frame.shape)
        area = frame[y : y + chance.choice([1, 9, 200]), x : x + chance.choice([1, 70, 2100])]
        colours = chance.integers(2**24, size=chance.choice([1, 2, 40, 9999]))
        area[:] = chance.choice(colours, area.shape)
        frame[:, 100:900] = np.roll(frame[:, 100:900], chance.choice([0, 0, 13, -40]), axis=0)
        host.show(frame)


@pytest.mark.parametrize("scrolled", [87, 113])
def test_a_scroll_within_a_window_is_copied(host, view, scrolled):
    before, after = card(), card()
    before[50:410, 130:770], after[50:410, 130:770] = text(scrolled=100), text(scrolled=scrolled)
    host.show(before)
    client = view()
    client.update()

    host.show(after)
    (first, _), *rest = client.update()

    assert first == "COPY_RECT"
    assert sum(rect.area for _, rect in rest) < 640 * 360 / 3
    assert np.array_equal(client.picture, after)


def test_an_idle_screen_is_not_even_captured(host, view, monkeypatch):
    client = view()
    client.update()
    grabs = []
    monkeypatch.setattr(host.screen, "grab", lambda: grabs.append(1) or card())
    client.send(">B?4H", 3, True, 0, 0, 1280, 720)
    time.sleep(0.1)
    client.sync()
    assert (grabs, client.rectangles[-1][1].y) == ([], 512)


def test_a_photograph_goes_as_jpeg_and_is_made_exact_even_after_scrolling(host, view):
    page = np.random.default_rng(0).integers(2**24, size=(400, 640), dtype=np.uint32)
    host.show(page[:360])
    client = view(JPEG)
    client.update()
    assert set(client.seen) == {"JPEG"}
    host.show(page[40:])
    client.catch_up(page[40:])
    assert client.seen["COPY_RECT"] == 1


def test_sharp_is_never_lossy(host, view):
    host.show(photograph())
    client = view([*JPEG, Encoding.H264, Encoding.QUALITY_CONTROL])
    assert client.read(4) == bytes([201, 1, 0, 0])
    client.send("BBxx", 201, Mode.SHARP)
    for moment in range(5):
        play(host, client, [photograph(moment)])
        assert np.array_equal(client.picture, photograph(moment))


@pytest.mark.parametrize(
    ("offered", "mode", "codec", "chroma"),
    [
        ([Encoding.H264, Encoding.HEVC], Mode.AUTO, "H264", "420"),
        ([Encoding.H264, Encoding.H264_FULL_CHROMA], Mode.AUTO, "H264", "444"),
        ([Encoding.HEVC, Encoding.H264, Encoding.H264_FULL_CHROMA], Mode.SMOOTH, "H264", "420"),
        ([Encoding.HEVC, Encoding.H264], Mode.AUTO, "HEVC", "420"),
        ([Encoding.HEVC, Encoding.HEVC_FULL_CHROMA], Mode.AUTO, "HEVC", "444"),
    ],
)
def test_motion_goes_as_the_video_that_the_viewer_has(host, view, offered, mode, codec, chroma):
    frames = [photograph(moment, 321, 181) for moment in range(40)]
    host.show(frames[0])
    client = view([*JPEG, *offered])
    client.send("BBxx", 201, mode)
    while client.seen[codec] < 3:
        play(host, client, [frame := frames.pop()])
    assert client.chroma == chroma
    assert bool(client.video_flags & 4) == ((codec, chroma) == ("HEVC", "444"))
    assert psnr(client.picture, frame) > 30


@pytest.mark.parametrize(("offered", "kind"), [([], "JPEG"), ([Encoding.H264], "H264")])
def test_the_originals_viewers_get_one_whole_frame_each_time(host, view, offered, kind):
    client = view([*offered, Encoding.TIGHT])
    client.update()
    client.type(ord("a"))
    assert client.update() == [(kind, (0, 0, 1280, 720))]


def test_a_whole_frame_of_jpeg_is_kept_to_what_tight_can_carry():
    painter = Painter()
    painter.set_encodings([Encoding.TIGHT])
    painter.quality = Quality(Mode.SHARP)
    noise = np.random.default_rng(0).integers(2**24, size=(1440, 2560), dtype=np.uint32)

    (rectangle,) = painter.paint(noise, float("inf"), 0)

    low, middle, high = rectangle[13:16]
    assert low & 127 | (middle & 127) << 7 | high << 14 == len(rectangle[16:])


def test_a_viewer_chooses_its_pixel_format(view):
    client = view([Encoding.RAW])
    client.send(">B3xBB??3H3B3x", 0, 16, 16, True, True, 31, 63, 31, 11, 5, 0)
    client.send(">B?4H", 3, False, 0, 0, 1280, 720)
    client.read(16)
    row = np.frombuffer(client.read(1280 * 2), ">u2")
    assert list(row[::160]) == [0xFFFF, 0xFFE0, 0x07FF, 0x07E0, 0xF81F, 0xF800, 0x001F, 0]


def test_a_lone_viewer_may_resize_and_its_pointer_still_lands(host, view):
    client = view(LOSSLESS + SIZES)
    client.catch_up(card())
    client.resize(640, 400)
    assert client.update() == [("EXTENDED_DESKTOP_SIZE", (1, 0, 640, 400))]
    client.update()
    assert [client.picture[y, 40] for y in (10, 30)] == [0, 0xFFFFFF]
    client.send(">BBHH", 5, 0, 100, 70)
    client.sync()
    assert host.screen.pointer() == (200, 100)

    view()
    client.resize(800, 600)
    assert client.update() == [("EXTENDED_DESKTOP_SIZE", (1, 3, 640, 400))]


def test_viewers_follow_a_display_that_changes_size(host, view):
    client = view(LOSSLESS + SIZES)
    client.catch_up(card())
    host.show(card(300, 200))
    client.catch_up(card(300, 200))
    assert client.seen["EXTENDED_DESKTOP_SIZE"] == 2


def test_a_viewer_that_stops_reading_holds_up_nobody(host, view):
    stalled = view([Encoding.RAW])
    for _ in range(20):
        stalled.send(">B?4H", 3, False, 0, 0, 1280, 720)
    client = view()
    for moment in range(6):
        play(host, client, [frame := card() ^ moment])
    assert np.array_equal(client.picture, frame)


def test_quality_follows_the_measured_throughput():
    link, quality, now = Link(round_trip=0.05), Quality(), 0.0

    def run(bytes_per_second, seconds):
        nonlocal now
        end = now + seconds
        while now < end:
            size = int(80_000 / 2 ** ((quality.crf.rung - 19) / 5))
            link.sent(size, now)
            now += 0.05 + size / bytes_per_second
            link.acknowledged(now)
            quality.crf.adapt(size, link.throughput, now)
        return quality.crf.rung

    assert run(10e6, 5) == 19
    assert run(0.01e6, 1) == 19  # One long pause.
    assert run(0.5e6, 10) == 29
    assert link.throughput == pytest.approx(0.5e6)
    assert run(10e6, 4) == 19


def test_motion_turns_to_video_on_a_link_too_slow_for_stills():
    painter, throughput, now = Painter(), 5000, 10.0
    painter.set_encodings([*JPEG, Encoding.H264])
    for moment in range(3):
        update = b"".join(painter.paint(photograph(moment, 200, 100), throughput, now))
        now += 0.3 + len(update) / throughput
    assert int.from_bytes(update[8:12]) == Encoding.H264
