"""Fetch the uv binary that uv.lock pins.

Some systems ship Python with neither pip nor venv, so this uses only the standard library.
"""

import hashlib
import io
import platform
import sys
import urllib.request
import zipfile
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything has checked the version
    sys.exit("Crabfleet needs Python 3.11 or later. Name one with: make run PYTHON=python3.12")

import tomllib


def locked_wheel() -> dict[str, str]:
    lock = tomllib.loads((Path(__file__).parent.parent / "uv.lock").read_text())
    uv = next(package for package in lock["package"] if package["name"] == "uv")
    system = "macosx" if sys.platform == "darwin" else "manylinux"
    for wheel in uv["wheels"]:
        if system in wheel["url"] and wheel["url"].endswith(f"{platform.machine()}.whl"):
            return wheel
    sys.exit(f"uv has no build for {sys.platform} on {platform.machine()}.")


def main(target: Path) -> None:
    wheel = locked_wheel()
    with urllib.request.urlopen(wheel["url"], timeout=120) as response:
        content = response.read()
    if f"sha256:{hashlib.sha256(content).hexdigest()}" != wheel["hash"]:
        sys.exit(f"{wheel['url']} does not have the hash that uv.lock records.")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        binary = next(name for name in archive.namelist() if name.endswith("/scripts/uv"))
        target.parent.mkdir(exist_ok=True)
        target.unlink(missing_ok=True)
        target.write_bytes(archive.read(binary))
    target.chmod(0o755)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
