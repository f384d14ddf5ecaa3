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
# A name that ends in a slash is a folder, which keeps its layout.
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
    (
        "@novnc/novnc",
        "1.7.0",
        "ucEJOx4T2avIRCleodk7YobZj5O2Ga2AeLfQ69A/yjG9HHba2+PDgwSkN3FttrmG+70ZGx21sElNFouK13RzyA==",
        ["core/", "vendor/", "AUTHORS", "LICENSE.txt", "docs/LICENSE.MPL-2.0"],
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
            for member in archive.getmembers():
                path = member.name.removeprefix("package/")
                in_folder = file.endswith("/") and path.startswith(file) and member.isfile()
                if in_folder or path == file:
                    target = folder / (path if in_folder else Path(path).name)
                    target.parent.mkdir(parents=True, exist_ok=True)
                    target.write_bytes(archive.extractfile(member).read())


if __name__ == "__main__":
    for library in LIBRARIES:
        fetch(*library)
