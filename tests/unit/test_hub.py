"""Output that the screen has been fed, but that is still being gathered for its viewers."""

import asyncio
import gzip
import os

from admin_policy.datadir import DataDir
from sessions.host.keeper import pty, recorder
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.viewer import Viewer
from sessions.host.paths import SessionFiles
from sessions.wire import link


class Connection:
    sent = b""

    def send(self, seats, message):
        self.sent += message


def viewer_of(hub):
    Viewer(hub, connection := Connection(), link.FIRST_SEAT).hear(link.OPEN, bytes([link.VERSION]))
    return connection


def with_a_line_held_back(tmp_path, monkeypatch, then):
    monkeypatch.setattr(pty, "GATHER_SECONDS", 600)
    files = SessionFiles(DataDir(tmp_path), "IS-101")
    files.root.mkdir()

    async def scenario():
        hub, (master, terminal) = Hub(files, elapsed=0), os.openpty()
        hub.connect(pty.Pty(master, hub.screen.feed, hub.pass_on))
        early = viewer_of(hub)
        for line in ("first", "second"):
            os.write(terminal, f"{line}\n".encode())
            while line not in hub.screen.visible_text():
                await asyncio.sleep(0)
        result = await then(hub, early)
        hub.disconnect()
        hub.recorder.close()
        os.close(terminal)
        return early, result

    return asyncio.run(asyncio.wait_for(scenario(), 30))


def test_a_viewer_who_joins_meanwhile_gets_it_once(tmp_path, monkeypatch):
    async def join(hub, early):
        assert b"second" not in early.sent
        return viewer_of(hub)

    early, late = with_a_line_held_back(tmp_path, monkeypatch, join)

    assert [each.sent.count(b"second") for each in (early, late)] == [1, 1]


def test_a_recording_whose_chapter_ends_meanwhile_has_it_once(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "CHAPTER_SECONDS", 0)

    async def end_a_chapter(hub, early):
        while not any(tmp_path.rglob("*.gz")):
            await asyncio.sleep(0.01)

    with_a_line_held_back(tmp_path, monkeypatch, end_a_chapter)

    chapters = [gzip.decompress(path.read_bytes()) for path in tmp_path.rglob("*.gz")]
    assert b"".join(chapters).count(b"second") == 1
