"""Packing folders that sandboxes write, and unpacking archives that anyone may have edited."""

import io
import os
import tarfile

import pytest

from crabfleet.operations import trees

WORKSPACE = "workspaces/one"


@pytest.fixture
def checkout(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/secret").write_text("the server's own")
    (tmp_path / "new/workspaces").mkdir(parents=True)
    folder = tmp_path / "old" / WORKSPACE / "checkout"
    folder.mkdir(parents=True)
    return folder


class Meddling(io.BytesIO):
    """Calls `meddle` once the header of the file named `first` is being written."""

    def __init__(self, meddle=lambda: None):
        super().__init__()
        self.meddle = meddle

    def write(self, data):
        if data.startswith(f"{WORKSPACE}/checkout/first".encode()):
            self.meddle()
        return super().write(data)


def copy(tmp_path, stream=None):
    stream, left_out = stream or io.BytesIO(), []
    trees.Packer(stream, lambda name, why: left_out.append(why)).pack(tmp_path / "old", WORKSPACE)
    assert b"the server's own" not in stream.getvalue()
    stream.seek(0)
    trees.unpack(stream, tmp_path / "new", WORKSPACE)
    return tmp_path / "new" / WORKSPACE / "checkout", left_out


def test_files_come_back_as_they_were_and_links_stay_links(tmp_path, checkout):
    odd = os.fsdecode(b"caf\xe9 \n" + b"x" * 200)
    (checkout / odd).write_bytes(b"\0\1")
    (checkout / "uv.lock").write_text("kept")
    (checkout / "read-only").mkdir()
    (checkout / "read-only/run").write_text("#!/bin/sh")
    (checkout / "read-only/run").chmod(0o4755)
    os.utime(checkout / "read-only/run", (5, 5))
    (checkout / "read-only").chmod(0o555)
    (checkout / "folder").symlink_to(tmp_path / "outside")
    (checkout / "file").symlink_to(tmp_path / "outside/secret")
    os.mkfifo(checkout / "pipe")
    (checkout / "../saved.git").mkdir()
    (checkout / "../saved.git/HEAD.lock").touch()

    new, left_out = copy(tmp_path)

    assert {path.name for path in new.iterdir()} == {odd, "uv.lock", "read-only", "folder", "file"}
    assert (new / odd).read_bytes() == b"\0\1"
    assert (new / "folder").readlink() == tmp_path / "outside"
    facts = (new / "read-only/run").stat()
    assert (facts.st_mode & 0o7777, facts.st_mtime) == (0o755, 5)
    assert (list((new / "../saved.git").iterdir()), left_out) == ([], [])


def test_what_changes_during_the_copy_neither_leaks_nor_spoils_it(tmp_path, checkout):
    for name in ("first", "renamed", "swapped"):
        (checkout / name).write_text(name)
    (checkout / "folder").mkdir()

    def meddle():
        (checkout / "first").write_text("fi")
        (checkout / "renamed").rename(checkout / "anew")
        (checkout / "swapped").unlink()
        (checkout / "swapped").symlink_to(tmp_path / "outside/secret")
        (checkout / "folder").rmdir()
        (checkout / "folder").symlink_to(tmp_path / "outside")

    new, _ = copy(tmp_path, Meddling(meddle))

    assert [(new / name).read_text() for name in ("first", "anew")] == ["fi\0\0\0", "renamed"]
    assert [(new / name).is_symlink() for name in ("swapped", "folder")] == [True, True]


def test_a_repository_is_read_refs_first(tmp_path, checkout):
    for name in ("objects", "refs"):
        (checkout / name).mkdir()
    (checkout / "packed-refs").touch()
    copy(tmp_path, stream := io.BytesIO())

    stream.seek(0)
    with tarfile.open(fileobj=stream) as tar:
        names = [name.rpartition("/")[2] for name in tar.getnames()]
    assert names[2:] == ["refs", "packed-refs", "objects"]


def test_one_sandbox_cannot_make_every_backup_fail(tmp_path, checkout):
    with (checkout / "holes").open("wb") as file:
        file.truncate(2**36)
    (checkout / ("d/" * 250)).mkdir(parents=True)
    (checkout / "plain").write_text("kept")

    new, left_out = copy(tmp_path)

    assert left_out == ["It is huge, and nearly all holes", "Its path is too long"]
    assert (new / "plain").read_text() == "kept"


@pytest.mark.parametrize(
    "name", ["{outside}/new", f"{WORKSPACE}/../../../outside/new", f"{WORKSPACE}/link/new"]
)
def test_nothing_is_unpacked_outside_its_folder(tmp_path, checkout, name):
    folder, link = tarfile.TarInfo(WORKSPACE), tarfile.TarInfo(f"{WORKSPACE}/link")
    folder.type, link.type = tarfile.DIRTYPE, tarfile.SYMTYPE
    link.linkname = str(tmp_path / "outside")
    members = [folder, link, tarfile.TarInfo(name.format(outside=link.linkname))]
    stream = io.BytesIO(b"".join(member.tobuf() for member in members) + bytes(1024))

    with pytest.raises(tarfile.TarError, match="is outside"):
        trees.unpack(stream, tmp_path / "new", WORKSPACE)
    assert not (tmp_path / "outside/new").exists()
