"""What `crabfleet up` says on machines that cannot run it as they are."""

import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from admin_policy.datadir import DataDir
from crabfleet import supervisor
from sessions.host import probe


def remedy_where(tmp_path, setting, value):
    (tmp_path / setting).parent.mkdir()
    (tmp_path / setting).write_text(f"{value}\n")
    return probe.remedy(Path("/opt/my tools/bwrap"), tmp_path).splitlines()[-1]


def test_apparmor_gets_a_profile_for_bubblewrap_alone(tmp_path):
    command = shlex.split(remedy_where(tmp_path, "kernel/apparmor_restrict_unprivileged_userns", 1))

    assert command[1].endswith('"/opt/my tools/bwrap" flags=(unconfined) { userns, }')
    assert command[-3:] == ["apparmor_parser", "-r", "/etc/apparmor.d/crabfleet-bwrap"]


def test_disabled_user_namespaces_get_their_switch(tmp_path):
    assert "user.max_user_namespaces=15000" in remedy_where(tmp_path, "user/max_user_namespaces", 0)


def test_a_kernel_that_refuses_both_bubblewraps_is_explained():
    bwrap = probe.find_bubblewrap()
    # Inside this, no further user namespace can be made.
    forbidding = [
        bwrap,
        "--unshare-user",
        "--disable-userns",
        "--uid",
        "1000",
        "--dev-bind",
        "/",
        "/",
    ]
    find = "from sessions.host.probe import find_bubblewrap; find_bubblewrap()"

    result = subprocess.run(
        [*forbidding, sys.executable, "-c", find], capture_output=True, text=True
    )

    assert "NoSandbox: No sandbox can be made here (bwrap: " in result.stderr


def test_macos_is_pointed_to_a_linux_vm(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "platform", "darwin")

    with pytest.raises(supervisor.CannotRun, match="Linux VM"):
        supervisor.up(DataDir(tmp_path / "data"), 0)
