"""Prints, as JSON, the state of the checkout and the tools that the sandbox has."""

import json
import os
import platform
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from .git import output_of

TOOLS = "bash git git-lfs gh rg python3 pip uv node npm cargo go make cc curl jq"
SECONDS = 10


def describe(name: str) -> dict[str, object]:
    path, version = shutil.which(name), None
    if path:
        with suppress(OSError, subprocess.SubprocessError):
            command = [path, "version" if name == "go" else "--version"]
            printed = subprocess.check_output(command, stderr=subprocess.DEVNULL, timeout=SECONDS)
            version = printed.decode(errors="replace").strip().partition("\n")[0]
    return {"name": name, "present": version is not None, "path": path, "version": version}


def system_name() -> str:
    with suppress(OSError):
        return platform.freedesktop_os_release()["PRETTY_NAME"]
    return platform.system()


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as pool:
        tools = list(pool.map(describe, dict.fromkeys([*sys.argv[1:], *TOOLS.split()])))
    checkout = {
        "branch": output_of("branch", "--show-current"),
        "head": output_of("rev-parse", "HEAD"),
        "origin": output_of("remote", "get-url", "origin"),
        "changedFiles": len(output_of("--no-optional-locks", "status", "--short").splitlines()),
    }
    system = ", in ".join(filter(None, [system_name(), os.environ.get("CRABFLEET_IMAGE")]))
    facts = {"imageVersion": system, "cwd": str(Path.cwd()), "checkout": checkout}
    print(json.dumps(facts | {"tools": tools}))
