from contextlib import ExitStack

import pytest

from tests.desktop.support.client import LOSSLESS, Client
from tests.desktop.support.shares import Embedded
from tests.desktop.support.x11 import Xvfb


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shared").mkdir()
    return tmp_path / "shared"


@pytest.fixture
def host(stack, folder, caplog, monkeypatch):
    # On a busy machine a test's frames come too slowly to count as motion.
    monkeypatch.setattr("relays.connect.picture.painter.MOTION_GAP_SECONDS", 999)
    yield stack.enter_context(Embedded(folder=folder))
    assert [record for record in caplog.get_records("call") if record.exc_info] == []


@pytest.fixture
def view(stack, host):
    def view(encodings=LOSSLESS):
        return stack.enter_context(Client(host.port, host.password, encodings))

    return view


@pytest.fixture
def xvfb(stack):
    return stack.enter_context(Xvfb(640, 400))
