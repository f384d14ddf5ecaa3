"""`crabfleet backup` and `restore`, beside SQLite's own backup with tar and gzip.

The workspace is a copy of this environment's libraries, as a checkout with its packages would be.
"""

import argparse
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import closing
from pathlib import Path

from admin_policy.datadir import DataDir
from crabfleet.installation import manage

CRABFLEET = Path(sys.executable).with_name("crabfleet")
ROWS = 200_000
ADD_ROW = (
    "INSERT INTO admin_policy_auditevent (created_at, actor, action, target, detail) "
    "VALUES ('2026-01-01 00:00:00.123456', 'someone', 'card.started', ?, ?)"
)
COPY_DATABASE = "import sqlite3 as s, sys; s.connect(sys.argv[1]).backup(s.connect(sys.argv[2]))"


def cpu_seconds(*commands: list[str | Path]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    for command in commands:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def measure(label: str, data: DataDir, scratch: Path) -> None:
    ours, theirs, copy = scratch / "fleet.zip", scratch / "fleet.tgz", scratch / "copy.sqlite3"
    made = cpu_seconds([CRABFLEET, "backup", ours, "--data-dir", data.root])
    packed = cpu_seconds(
        [sys.executable, "-c", COPY_DATABASE, data.root / "crabfleet.sqlite3", copy],
        [
            "tar",
            "-I",
            "gzip -1",
            "-cf",
            theirs,
            "-C",
            data.root,
            "workspaces",
            "-C",
            scratch,
            copy.name,
        ],
    )
    restored = cpu_seconds([CRABFLEET, "restore", ours, "--data-dir", scratch / "restored"])
    unpacked = cpu_seconds(["tar", "-xzf", theirs, "-C", scratch])
    print(
        f"{label}: backup {made:.1f} s (tar {packed:.1f}), restore {restored:.1f} s "
        f"(tar {unpacked:.1f}), {ours.stat().st_size >> 20} MiB (tar {theirs.stat().st_size >> 20})"
    )


def compare(folder: Path) -> None:
    data = DataDir(folder / "data").create()
    manage(data, "prepare")
    workspaces = data.folder("workspaces")
    measure("empty", data, Path(tempfile.mkdtemp(dir=folder)))
    with closing(sqlite3.connect(data.root / "crabfleet.sqlite3")) as database, database:
        database.executemany(ADD_ROW, ((f"CY-{n}", os.urandom(40).hex()) for n in range(ROWS)))
    checkout = shutil.copytree(sysconfig.get_path("purelib"), workspaces / "one/checkout")
    sizes = [path.stat().st_size for path in checkout.rglob("*") if path.is_file()]
    label = f"{ROWS:,} rows, {len(sizes):,} files of {sum(sizes) >> 20} MiB"
    measure(label, data, Path(tempfile.mkdtemp(dir=folder)))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as folder:
        compare(Path(folder))


if __name__ == "__main__":
    main()
