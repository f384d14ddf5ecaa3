import uuid

import pytest

from tests.support.github import GitHub
from tests.support.repos import make_repo


@pytest.fixture
def source(tmp_path):
    """A user's own repo, with one commit on main."""
    return make_repo(tmp_path / f"demo-{uuid.uuid4().hex[:6]}")


@pytest.fixture(scope="session")
def github(tmp_path_factory):
    with GitHub(tmp_path_factory.mktemp("git-host")) as host:
        yield host
