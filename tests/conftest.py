import uuid

import pytest

from tests.support.git_host import GitHost
from tests.support.repos import make_repo


@pytest.fixture
def source(tmp_path):
    """A user's own repo, with one commit on main."""
    return make_repo(tmp_path / f"demo-{uuid.uuid4().hex[:6]}")


@pytest.fixture(scope="session")
def git_host(tmp_path_factory):
    with GitHost(tmp_path_factory.mktemp("git-host")) as host:
        yield host
