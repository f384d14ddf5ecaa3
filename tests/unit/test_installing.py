"""Installing an agent's package."""

import base64
import hashlib
import tarfile

from sessions.agents.installing import install
from sessions.agents.packages import Package
from tests.support.registry import PAGES, TARBALL, Registry


def test_a_package_is_unpacked_by_a_python_whose_tarfile_has_no_filters(tmp_path, monkeypatch):
    extractall = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda tar, path: extractall(tar, path))
    _, content = PAGES[f"/registry.npmjs.org{TARBALL}"]
    package = Package("shellfish", "1.0.0", base64.b64encode(hashlib.sha512(content).digest()))

    with Registry() as registry:
        install(package, tmp_path, f"{registry.url}/registry.npmjs.org")

    assert [each.name for each in tmp_path.iterdir()] == ["shellfish-1.0.0"]
    assert "from npm" in (tmp_path / "shellfish-1.0.0/index.js").read_text()
