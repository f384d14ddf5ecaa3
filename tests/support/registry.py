"""A stand-in for PyPI and npm, with one package each. Its links name the real hosts."""

import io
import json
import tarfile
import zipfile

from tests.support.http import QuietHandler, StandIn

HOSTS = ("pypi.org", "files.pythonhosted.org", "registry.npmjs.org", "github.com")
WHEEL = "shellfish-1.0-py3-none-any.whl"
TARBALL = "/shellfish/-/shellfish-1.0.0.tgz"


def wheel():
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("shellfish.py", "KIND = 'from pip'\n")
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: shellfish\nVersion: 1.0\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"shellfish-1.0.dist-info/{name}", text)
    return content.getvalue()


def tarball():
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, text in {
            "package.json": b'{"name": "shellfish", "version": "1.0.0"}',
            "index.js": b'module.exports = "from npm";',
        }.items():
            entry = tarfile.TarInfo(f"package/{name}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text))
    return content.getvalue()


def packument():
    dist = {"tarball": f"https://registry.npmjs.org{TARBALL}"}
    versions = {"1.0.0": {"name": "shellfish", "version": "1.0.0", "dist": dist}}
    return {"name": "shellfish", "dist-tags": {"latest": "1.0.0"}, "versions": versions}


LINK = f'<a href="https://files.pythonhosted.org/packages/{WHEEL}">{WHEEL}</a>'
PAGES = {
    "/pypi.org/simple/shellfish/": ("text/html", LINK.encode()),
    f"/files.pythonhosted.org/packages/{WHEEL}": ("application/octet-stream", wheel()),
    "/registry.npmjs.org/shellfish": ("application/json", json.dumps(packument()).encode()),
    f"/registry.npmjs.org{TARBALL}": ("application/octet-stream", tarball()),
}


class Registry(StandIn):
    def __init__(self):
        super().__init__(Handler)
        self.requests = []
        mirrors = ",".join(f"{host}={self.url}/{host}" for host in HOSTS)
        self.settings = {"CRABFLEET_REGISTRY_MIRRORS": mirrors}


class Handler(QuietHandler):
    def do_GET(self):
        self.body()
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        if self.path in PAGES:
            self.answer(200, *PAGES[self.path])
        else:
            self.answer(404, "application/json", b"{}")

    do_HEAD = do_POST = do_PUT = do_GET
