"""Where the server can run. Unlike the supervisor, this imports anywhere."""

import sys

LINUX_ONLY = """\
Crabfleet's sandboxes need Linux. On macOS, run the server in a Linux VM, for example with Lima:

  brew install lima && limactl start --name crabfleet template://debian
  limactl shell crabfleet
  sudo apt-get install -y git make    # then clone Crabfleet into ~ there, and: make run

Lima forwards the VM's port, so the sign-in link opens in your Mac's own browser.
On Windows, use WSL 2 in the same way."""


class CannotRun(Exception):
    """Carries a message that says why, and what to do."""


def require_linux() -> None:
    if sys.platform != "linux":
        raise CannotRun(LINUX_ONLY)
