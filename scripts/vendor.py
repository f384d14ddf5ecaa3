"""Refresh static/vendor/ from npm. To upgrade a library, change its version and hash here."""

import base64
import hashlib
import io
import shutil
import sys
import tarfile
import urllib.request
from pathlib import Path

VENDOR = Path(__file__).parent.parent / "static" / "vendor"

# Package, version, the SHA-512 that npm publishes for its tarball, and the files to keep.
LIBRARIES = [
    (
        "@xterm/xterm",
        "6.0.0",
        "TQwDdQGtwwDt+2cgKDLn0IRaSxYu1tSUjgKarSDkUM0ZNiSRXFpjxEsvc/Zgc5kq5omJ+V0a8/kIM2WD3sMOYg==",
        ["lib/xterm.mjs", "css/xterm.css", "LICENSE"],
    ),
    (
        "@xterm/addon-fit",
        "0.11.0",
        "jYcgT6xtVYhnhgxh3QgYDnnNMYTcf8ElbxxFzX0IZo+vabQqSPAjC3c1wJrKB5E19VwQei89QCiZZP86DCPF7g==",
        ["lib/addon-fit.mjs", "LICENSE"],
    ),
    (
        "@xterm/addon-unicode11",
        "0.9.0",
        "FxDnYcyuXhNl+XSqGZL/t0U9eiNb/q3EWT5rYkQT/zuig8Gz/VagnQANKHdDWFM2lTMk9ly0EFQxxxtZUoRetw==",
        ["lib/addon-unicode11.mjs", "LICENSE"],
    ),
    (
        "idiomorph",
        "0.8.0",
        "R47JBL+6jHDQvcnbppIUtXXcxi5h6+wuCEEZXnRhUltsgzPFKzThL5PuHppP9ypJuy+7WawcY1TsSBD/iQbMhw==",
        ["dist/idiomorph.esm.js", "LICENSE"],
    ),
]


def fetch(package: str, version: str, digest: str, files: list[str]) -> None:
    name = package.rpartition("/")[2]
    url = f"https://registry.npmjs.org/{package}/-/{name}-{version}.tgz"
    with urllib.request.urlopen(url, timeout=120) as response:
        tarball = response.read()
    if hashlib.sha512(tarball).digest() != base64.b64decode(digest):
        sys.exit(f"{url} does not have the pinned hash.")
    folder = VENDOR / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
        for file in files:
            (folder / Path(file).name).write_bytes(archive.extractfile(f"package/{file}").read())


if __name__ == "__main__":
    for library in LIBRARIES:
        fetch(*library)
