import os
import struct

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from relays.connect.folder import FolderSession
from relays.rfb.folder_messages import Request
from relays.rfb.protocol import Encoding
from relays.rfb.protocol import FolderOp as Op
from tests.support.waiting import until

SECRET = b"the secret"


def error_in(reply):
    return reply[10:].decode() if reply[1] == 255 else None


def upload(session, path, data, size=None):
    steps = [
        Request(Op.BEGIN_UPLOAD, 1, path, size=len(data) if size is None else size),
        Request(Op.CHUNK, 1, data=data),
        Request(Op.FINISH_UPLOAD, 1),
    ]
    return next(filter(None, (error_in(session.answer(step, True)) for step in steps)), None)


@pytest.fixture
def outside(tmp_path, folder):
    outside = tmp_path / "shared-not"
    outside.mkdir()
    (outside / "secret").write_bytes(SECRET)
    (folder / "sub").mkdir()
    (folder / "file").write_text("public")
    os.mkfifo(folder / "pipe")
    links = {"out": outside, "leak": outside / "secret", "dangling": outside / "new", "up": ".."}
    for name, target in (links | {"loop": "loop", "alias": "file"}).items():
        (folder / name).symlink_to(target)
    return outside


names = st.sampled_from(
    ["..", ".", "", "out", "leak", "dangling", "up", "loop", "sub", "secret", "shared-not", "pipe"]
)


@settings(deadline=None, database=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(names | st.text(max_size=3), max_size=4), st.sampled_from("/\\"), st.booleans())
def test_no_path_or_link_leads_out(tmp_path, folder, outside, parts, separator, absolute):
    path = (f"{outside}/" if absolute else "") + separator.join(parts)
    session = FolderSession(folder)

    read = session.answer(Request(Op.READ, 1, path, 0, 100), True)
    listed = session.answer(Request(Op.LIST, 1, path), True)
    upload(session, path, b"x")
    session.answer(Request(Op.MAKE_FOLDER, 1, path), True)

    assert SECRET not in read
    assert struct.pack(">?3xQ", False, len(SECRET)) not in listed
    assert str(tmp_path).encode() not in read + listed
    assert sorted(tmp_path.iterdir()) == [folder, outside]
    assert [(each.name, each.read_bytes()) for each in outside.iterdir()] == [("secret", SECRET)]


def test_a_listing_has_only_what_can_be_opened(folder, outside):
    session = FolderSession(folder)
    listed = session.answer(Request(Op.LIST, 1, ""), True)
    assert listed[8:10] == b"\0\3"
    assert all(name in listed for name in (b"alias", b"file", b"sub"))
    assert session.answer(Request(Op.READ, 1, "alias", 2, 100), True).endswith(b"\4blic")


@pytest.mark.parametrize(
    ("path", "size", "reason"),
    [
        ("kept", 3, "already taken"),
        ("new", 2, "longer than it said"),
        ("new", 4, "shorter than it said"),
        ("new", 2**29 + 1, "512 MiB at most"),
        ("missing/new", 3, "No such file"),
    ],
)
def test_a_failed_upload_changes_nothing(folder, path, size, reason):
    (folder / "kept").write_text("mine")
    assert reason in upload(FolderSession(folder), path, b"abc", size)
    assert [(each.name, each.read_text()) for each in folder.iterdir()] == [("kept", "mine")]


def test_an_unfinished_upload_is_never_seen_and_goes_with_its_viewer(folder, view):
    with view([Encoding.FOLDER]) as client:
        client.expect(202)
        assert (client.read(3), client.sized(">H")) == (b"\1\1\0", b"shared")
        client.send(">BB2xIH3sQ", 202, Op.BEGIN_UPLOAD, 7, 3, b"new", 10)
        assert client.read(10) == struct.pack(">BBxBIH", 202, 4, Op.BEGIN_UPLOAD, 7, 0)
        client.send(">BB2xIH", 202, Op.LIST, 8, 0)
        assert client.read(10) == struct.pack(">BB2xIH", 202, 2, 8, 0)
        assert len(list(folder.iterdir())) == 1

    until(lambda: not list(folder.iterdir()))


def test_view_only_makes_the_folder_read_only(host, folder, view):
    client = view([Encoding.FOLDER])
    client.read(12)
    host.call(host.share.set_view_only, True)
    assert client.read(12)[:3] == bytes([202, 1, 0])
    client.send(">BB2xIH3s", 202, Op.MAKE_FOLDER, 1, 3, b"new")
    assert (client.read(8)[1], client.sized(">H")) == (255, b"The folder is read-only.")
    assert not list(folder.iterdir())


def test_nothing_is_written_where_a_removed_folder_was(tmp_path, folder):
    session = FolderSession(folder)
    folder.rmdir()
    assert upload(session, "", b"abc")
    assert error_in(session.answer(Request(Op.MAKE_FOLDER, 1, "."), True))
    assert not list(tmp_path.iterdir())
