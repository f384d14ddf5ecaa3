import subprocess
import sys

import pytest

from tests.desktop.support.client import Client
from tests.desktop.support.shares import COMMAND, ROOT, program


def refusal(command, **environment):
    result = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    return line


def test_four_displays_share_one_fresh_password(stack, host):
    displays = [f"--display={number}" for number in (1, 2, 3, 4)]
    share = stack.enter_context(program({}, "--test-screen", "--name", " My  Mac ", *displays))
    clients = [stack.enter_context(Client(port, share.password)) for port in share.ports]

    assert [each.name for each in clients] == ["My Mac", "My Mac (2)", "My Mac (3)", "My Mac (4)"]
    assert len(share.password) == 12
    assert share.password != host.password
    share.switch("Q", "has left")
    assert share.process.wait(30) == 0


@pytest.mark.parametrize(
    ("arguments", "environment", "reason"),
    [
        ([], {"WAYLAND_DISPLAY": "wayland-0"}, "Wayland desktop cannot be captured"),
        (["--server", "http://fleet.invalid"], {}, "must be an https:// address"),
        (["--test-screen", "--bind", "nowhere"], {}, "--bind takes an IP address"),
    ],
)
def test_what_cannot_be_shared_is_explained_in_one_line(arguments, environment, reason):
    assert reason in refusal([*COMMAND, *arguments], **environment)


def test_a_taken_port_is_named(host):
    line = refusal([*COMMAND, "--test-screen", "--port", str(host.port)])
    assert f"TCP port {host.port}" in line
    assert "in use" in line


def test_without_the_extra_it_says_what_to_install():
    hide = "import sys; sys.modules.update(dict.fromkeys(['numpy', 'av', 'aioquic', 'django']))"
    script = f"{hide}; from relays.connect.main import main; main()"
    assert "pip install '.[share]'" in refusal([sys.executable, "-c", script, "--test-screen"])
