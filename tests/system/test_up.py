"""`crabfleet up`, `down` and `link`, and `manage.py`."""

import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from websockets.exceptions import ConnectionClosed

from tests.support.environment import clean_environment
from tests.support.server import Server
from tests.support.terminal import ERROR

pytestmark = pytest.mark.slow

MANAGE = Path(__file__).parents[2] / "manage.py"


def test_a_second_up_on_one_data_directory_is_refused_and_harms_nothing(server):
    second = server.command("up", "--port", "0")

    assert second.returncode == 1
    assert f"already running on {server.data}" in second.stderr
    assert server.api.get("/api/session").is_success
    assert server.command("link").stdout.strip() == server.link


def test_a_taken_port_is_named_and_nothing_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = Server(tmp_path).command("up", "--port", str(port))

    assert (result.returncode, result.stderr) == (
        1,
        f"Port {port} is taken by another program. Choose another with --port.\n",
    )
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("CRABFLEET_TENANCY_MODE", "open", None),
        ("CRABFLEET_LABEL", "x" * 81, None),
        ("CRABFLEET_CANONICAL_URL", "http://fleet.test", None),
        ("CRABFLEET_PRODUCT_URL", "javascript:alert(1)", None),
        ("CRABFLEET_DEV_LOGIN_ENABLED", "maybe", None),
        ("CRABFLEET_REGISTRY_MIRRORS", "pypi.org", None),
        ("OPENAI_BASE_URL", "localhost:1234", None),
        ("GITHUB_REDIRECT_URI", "https://fleet.test/callback", None),
        ("GITHUB_CLIENT_ID", "alone", "GITHUB_CLIENT_SECRET"),
        ("CRABFLEET_TRUSTED_PROXY_AUTO_ROLE", "owner", None),
        ("CRABFLEET_TRUSTED_PROXY_SECRET", "alone", "CRABFLEET_TRUSTED_PROXY_ORIGIN"),
        ("CRABFLEET_TRUSTED_PROXY_ORIGIN", "https://fleet.test", "CRABFLEET_TRUSTED_PROXY_SECRET"),
    ],
)
def test_an_invalid_setting_stops_start_up_and_is_named(tmp_path, name, value, named):
    result = Server(tmp_path, **{name: value}).command("up", "--port", "0")

    assert result.returncode == 1
    assert result.stderr.startswith(f"{named or name} must ")
    assert result.stderr.count("\n") == 1


def test_production_settings_pass_djangos_deployment_check(tmp_path):
    def check(**settings):
        environment = clean_environment(
            CRABFLEET_DATA_DIR=str(tmp_path),
            CRABFLEET_CANONICAL_URL="https://fleet.test",
            **settings,
        )
        command = [sys.executable, MANAGE, "check", "--deploy", "--fail-level=WARNING"]
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    assert "no issues" in check().stdout
    assert (
        "CRABFLEET_DEV_LOGIN_ENABLED cannot be on" in check(CRABFLEET_DEV_LOGIN_ENABLED="1").stderr
    )


def test_secrets_are_private_and_the_server_listens_on_loopback_only(server):
    assert stat.S_IMODE(server.data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in server.data.glob("secrets/*")} == {0o600}
    listening = [
        each for each in server.child("web").net_connections("inet") if each.status == "LISTEN"
    ]
    assert {each.laddr.ip for each in listening} == {"127.0.0.1"}


def test_the_token_is_kept_across_restarts_and_rotates_without_one(own_server):
    server, first = own_server, own_server.link
    server.interrupt()
    assert server.start().link == first

    with server.terminal("IS-1") as terminal:
        rotated = server.command("link", "--rotate").stdout.strip().partition("#token=")[2]
        with pytest.raises(ConnectionClosed):
            terminal.receive()
        assert terminal.socket.close_code == 4401

    assert server.api.get("/api/session").status_code == 401
    assert server.api.post("/api/login/token", json={"token": server.token}).status_code == 401
    assert server.call("POST", "/api/login/token", token=rotated)["user"]["role"] == "owner"


def test_with_no_model_key_a_shell_works_and_a_card_says_what_to_set(tmp_path, source):
    with Server(tmp_path, CRABBOX_BOOTSTRAP_TOKEN="chosen-by-the-owner") as server:
        assert server.token == "chosen-by-the-owner"
        repo = server.enable(source)
        with server.shell(repo) as shell:
            assert shell.run("cat README.md") == ("# Demo", 0)

        card = server.card(server.start_card(repo, "Do something"))
        assert (card["lane"], card["prompt"]) == ("Todo", "Do something")
        assert "OPENAI_API_KEY" in card["run"]["error"]
        with server.terminal(server.open_session(repo)) as codex:
            assert codex.subscribe() == (ERROR, {"error": "session is failed"})
            assert "OPENAI_API_KEY" in server.session(codex.session)["completionReason"]


def test_a_broken_system_bubblewrap_gives_way_to_the_bundled_one(tmp_path, source):
    broken = tmp_path / "bin" / "bwrap"
    broken.parent.mkdir()
    broken.write_text("#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1\n")
    broken.chmod(0o755)

    with (
        Server(tmp_path, PATH=f"{broken.parent}:/usr/bin:/bin") as server,
        server.shell(server.enable(source)) as shell,
    ):
        assert shell.run("id -un") == ("crab", 0)
        assert "codex-resources/bwrap" in " ".join(server.keepers()[0].cmdline())


def test_manage_py_works_beside_a_running_server(server):
    def manage(*arguments):
        environment = server.environment | {"CRABFLEET_DATA_DIR": str(server.data)}
        return subprocess.run(
            [sys.executable, MANAGE, *arguments],
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        ).stdout

    assert "no issues" in manage("check")
    assert "No changes detected" in manage("makemigrations", "--check", "--dry-run")
    assert manage("shell", "-v0", "-c", "print(User.objects.get(pk=1))") == "bootstrap\n"
    assert server.token in manage("createsuperuser")
    assert httpx.get(f"{server.url}/healthz", trust_env=False).text == "ok"


def test_a_huge_upload_is_refused_before_it_is_sent(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as client:
        client.sendall(b"POST /api/cards HTTP/1.1\r\nContent-Length: 9000000000\r\n\r\n")
        reply = client.makefile().read()

    assert reply.startswith("HTTP/1.1 413")
    assert "limit of 8 MiB" in reply
