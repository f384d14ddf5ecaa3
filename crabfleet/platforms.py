"""Where the server can run. Unlike the supervisor, this imports anywhere."""

import sys

LINUX_ONLY = """\
Crabfleet's sandboxes need Linux. On macOS, run the server in a Linux VM, for example with Lima:

  brew install lima    # then, in a clone of Crabfleet:
  limactl start --name crabfleet --set ".mounts[0].location = \\"$PWD\\"" deploy/lima.yaml

Lima forwards the VM's port, so the sign-in link opens in your Mac's own browser.
docs/operations.md has the rest. On Windows, use WSL 2."""


class CannotRun(Exception):
    """Carries a message that says why, and what to do."""


def require_linux() -> None:
    if sys.platform != "linux":
        raise CannotRun(LINUX_ONLY)
