"""Runs `crab` and `crabfleet` from the server's own packages, which the sandbox has read-only.

It stands in for the interpreter too, since `crab` starts its heartbeat by `sys.executable`.
"""

import runpy
import subprocess
import sys
from importlib import import_module
from pathlib import Path

ENTRY_POINTS = {"crab": "crabfleet.crab.main", "crabfleet": "crabfleet.cli.main"}


def main(launcher: str, packages: str, workspace: str, *words: str) -> None:
    sys.path += packages.split(":")
    sys.executable = launcher
    sys.argv = [*words[2:]] if words[:2] == ("-P", "-m") else [*words]
    if words[0] == "crab" and not (Path.home() / ".crab/state.json").exists():
        enter = [launcher, "-P", "-m", "crabfleet.crab", "enter", workspace]
        subprocess.run(enter, capture_output=True, check=False)
    if words[0] in ENTRY_POINTS:
        import_module(ENTRY_POINTS[words[0]]).main()
    elif words[0] == "-P":
        runpy.run_module(sys.argv[0], run_name="__main__")
    else:
        runpy.run_path(sys.argv[0], run_name="__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
