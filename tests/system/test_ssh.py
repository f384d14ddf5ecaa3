"""The SSH gateway, called by OpenSSH."""

import asyncio
import re
import socket
from dataclasses import replace

import asyncssh
import pytest

from admin_policy.datadir import DataDir
from crabfleet.client.endpoints import Endpoint
from crabfleet.ssh.server import new_host_key, serving
from crabfleet.ssh.visitor import Limits
from tests.support.cli import crabfleet
from tests.support.repos import make_repo
from tests.support.server import Server
from tests.support.ssh import Key, gateway, link, port_in, ssh
from tests.support.waiting import until


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("ssh")


@pytest.fixture(scope="module")
def port(shared_server, home):
    token = DataDir(shared_server.data).secret("ssh-gateway-token")
    with gateway(home, "-api", shared_server.url, "-token", token, "-ephemeral-host-key") as port:
        yield port


@pytest.fixture(scope="module")
def key(shared_server, port, home):
    link(shared_server, port, home, key := Key(home / "linked"))
    return key


@pytest.fixture
def remote(server, port, home, key):
    return ssh(port, home, key.path)


def test_new_list_attach_and_delete(server, remote, port, home, key, repo):
    terminal = ssh(port, home, key.path, options=["-t"])
    with terminal.in_terminal(f"new --repo {repo} --command 'bash --norc' --summary 'a b'") as new:
        # Typed ahead, before there is a session to take it.
        new.type("stty size; until stty size | grep 40; do sleep 0.1; done\r")
        new.expect("30 100")
        new.resize(132, 40)
        new.expect("40 132")
        new.type("\x1d")
        assert new.wait() == 0
    session = re.search(rb"IS-\d+", new.shown)[0].decode()

    listing = remote("ls")
    assert re.search(f"  {session}  \\w+  container  {repo}  - a b\n", listing)
    assert f"  {repo}\n" in listing.partition("repos:")[2]
    remote("message", session, stdin=b"echo $((6 * 7))-said")
    with terminal.in_terminal("attach", session) as again:
        again.expect("42-said")
        remote("delete", session)
        assert again.wait() == 0
    assert server.ended(session)["status"] == "stopped"


def test_only_a_key_that_signed_is_linked(server, port, home, tmp_path):
    other, own = Key(tmp_path / "other"), Key(tmp_path / "own")
    other.path.unlink()  # Its public half can still be offered.
    both = [f"{other.path}.pub", own.path]

    offer = ssh(port, home, *both, user="link", options=["-v"]).run()

    assert re.search(f"Server accepts key: .*{re.escape(other.fingerprint)}", offer.stderr)
    url = re.search(r"http\S+", offer.stdout)[0]
    assert own.fingerprint in server.api.get(url).text
    server.submit(url)
    settings = server.api.get("/app/settings").text
    assert (own.fingerprint in settings, other.fingerprint in settings) == (True, False)
    assert ssh(port, home, both[0], user="link").run().returncode == 255


def test_a_key_is_its_owner_until_it_is_removed(server, port, home, repo, key, tmp_path):
    ada, own = server.as_person("ada"), Key(tmp_path / "own")
    remote = ssh(port, home, own.path)
    assert "Permission denied (publickey)" in remote.run("whoami").stderr
    link(ada, port, home, own)
    assert remote.facts("whoami")["login"] == "ada"
    # Offering the owner's public key first does not make her the owner.
    (tmp_path / "owner.pub").write_bytes(key.path.with_suffix(".pub").read_bytes())
    assert ssh(port, home, tmp_path / "owner.pub", own.path).facts("whoami")["login"] == "ada"
    assert remote.refusal("status", server.open_session(repo, command="cat"))[0] == 1

    session = ada.open_session(repo, command="bash")
    with ssh(port, home, own.path, options=["-t"]).in_terminal("attach", session) as screen:
        screen.expect("$")
        number = re.search(r'name="ssh_key" value="(\d+)"', ada.api.get("/app/settings").text)[1]
        ada.submit("/app/settings", action="remove_ssh_key", ssh_key=number)
        assert screen.wait() == 1
    assert remote.run("whoami").returncode == 255
    ada.stop_everything()


@pytest.mark.parametrize(
    ("line", "status", "said"),
    [
        ("", 0, "attach"),
        ("help card", 0, "approve"),
        ("--json whoami", 0, '"role": "owner"'),
        ("open", 0, "/app"),
        ("status IS-999999", 1, "not found"),
        ("status 'IS-1", 2, "No closing quotation"),
        ("link", 2, "No such command"),
        ("actions-run -- id", 2, "No such command"),
        ("whoami --data-dir /", 2, "No such option"),
        ("--fingerprint SHA256:x whoami", 2, "No such option"),
        ("--install-completion", 2, "No such option"),
        ("mcp", 2, "No such command"),
        ("card workflows --repo no/such", 1, "no/such"),
        ("repo add", 2, "Name the repo"),
    ],
)
def test_it_serves_the_client_commands_and_no_others(remote, line, status, said):
    done = remote.run(line)

    assert (done.returncode, said in done.stdout + done.stderr) == (status, True), done


def test_the_cli_falls_back_on_ssh(remote, port, source, repo, tmp_path):
    (tools := tmp_path / "bin").mkdir()
    options = " ".join(word for word in remote.line([]) if word.startswith("-o"))
    (tools / "ssh").write_text(f'#!/bin/sh\nexec /usr/bin/ssh -F none {options} "$@"\n')
    (tools / "ssh").chmod(0o755)
    cli, host = crabfleet(tmp_path / "laptop", PATH=f"{tools}:/usr/bin"), f"crab@127.0.0.1:{port}"

    cli.folder = source
    card = cli.facts("card", "new", "--ssh-host", host, "-", stdin=b"It's piped")
    assert (card["repo"], card["title"]) == (repo, "It's piped")
    cli.folder = make_repo(tmp_path / "unknown")
    assert "not an enabled repo" in cli.run("card", "new", "x", f"--ssh-host={host}").stderr
    assert cli("login", "--ssh-host", host) == f"ssh: ssh -p {port} link@127.0.0.1\n"
    assert cli.refusal("--json", "whoami", "--ssh-host", host)[0] == 3


def test_its_limits(server):
    data, user_key = DataDir(server.data), new_host_key()
    endpoint = replace(Endpoint.local(data), token=data.secret("ssh-gateway-token"))

    async def under(limits, trial):
        listener = socket.create_server(("127.0.0.1", 0))
        address = listener.getsockname()
        options = {"known_hosts": None, "config": None, "agent_path": None}

        def connect():
            return asyncssh.connect(*address, username="link", client_keys=[user_key], **options)

        async with serving(listener, endpoint, new_host_key(), limits):
            await asyncio.wait_for(trial(connect, address), 30)

    async def silence_is_cut_off(connect, address):
        reader, writer = await asyncio.open_connection(*address)
        assert (await reader.read()).startswith(b"SSH-2.0-Crabfleet")
        writer.close()

    async def idleness_is_cut_off(connect, address):
        await (await connect()).wait_closed()

    async def a_second_stranger_is_turned_away(connect, address):
        reader, writer = await asyncio.open_connection(*address)
        await reader.readline()
        with pytest.raises((asyncssh.Error, ConnectionError)):
            await connect()
        writer.close()

    async def a_second_connection_is_turned_away(connect, address):
        async with connect():
            with pytest.raises((asyncssh.Error, ConnectionError)):
                await connect()

    async def the_last_of_32_keys_is_tried(connect, address):
        class Offering(asyncssh.SSHClient):
            offered = 1

            def public_key_auth_requested(self):
                Offering.offered += 1
                return new_host_key()

        options = {
            "known_hosts": None,
            "config": None,
            "agent_path": None,
            "client_keys": [user_key],
        }
        with pytest.raises((asyncssh.Error, ConnectionError)):
            await asyncssh.connect(*address, username="me", client_factory=Offering, **options)
        assert Offering.offered == 33

    async def channels_and_forwarding_are_refused(connect, address):
        async with connect() as connection:
            with pytest.raises(asyncssh.ChannelOpenError):
                await connection.run("help")
            with pytest.raises(asyncssh.ChannelOpenError):
                await connection.open_connection(*address)

    for limits, trial in [
        (Limits(handshake_seconds=0.1, idle_seconds=60), silence_is_cut_off),
        (Limits(authentication_seconds=60, idle_seconds=0.1), idleness_is_cut_off),
        (Limits(handshakes=1), a_second_stranger_is_turned_away),
        (Limits(handshakes_per_address=1), a_second_stranger_is_turned_away),
        (Limits(arrivals_per_second=0.001, arrivals_at_once=1), a_second_connection_is_turned_away),
        (Limits(connections=1), a_second_connection_is_turned_away),
        (Limits(), the_last_of_32_keys_is_tried),
        (Limits(channels=0), channels_and_forwarding_are_refused),
    ]:
        asyncio.run(under(limits, trial))


@pytest.mark.slow
def test_up_starts_it_keeps_its_host_key_and_survives_a_busy_port(tmp_path):
    key = Key(tmp_path / "key")
    with Server(tmp_path / "server", CRABFLEET_SSH_ADDR="127.0.0.1:0") as server:
        until(lambda: "link@" in server.output)
        port = port_in(server.output)
        link(server, port, tmp_path, key)
        server.environment["CRABFLEET_SSH_ADDR"] = f"127.0.0.1:{port}"
        server.interrupt()

        with socket.create_server(("127.0.0.1", port)):
            server.start()
            assert "Going on without it" in server.output
            server.interrupt()

        server.start()  # ssh would now refuse a host key other than the one that it noted.
        assert ssh(port, tmp_path, key.path).facts("whoami")["server"] == server.url
        assert "Traceback" not in server.logs()
