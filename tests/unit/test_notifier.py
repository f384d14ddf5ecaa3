import json
import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from admin_policy import notifier
from admin_policy.errors import BadInput
from admin_policy.networks import may_reach
from admin_policy.notifier import check_url, send
from admin_policy.notifier_process import Guard

LOOPBACK = ["127.0.0.0/8"]


@pytest.fixture
def listener():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(401 if "wrong" in self.path else 200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"json://127.0.0.1:{server.server_port}", received=received)
        server.shutdown()


def test_a_private_address_is_refused_by_default(listener):
    by_name = listener.url.replace("127.0.0.1", "localhost") + "?optional=yes"
    causes = send([listener.url, by_name], "Title", "Body", [])
    assert ["private" in cause for cause in causes] == [True, True]
    assert listener.received == []


def test_an_allowed_network_is_reached_and_each_url_has_its_outcome(listener):
    urls = [listener.url, f"{listener.url}/wrong-token", "nope://secret"]
    delivered, rejected, unknown = send(urls, "Café", "a < b", LOOPBACK)
    assert (delivered, rejected) == ("", "The service answered with HTTP status 401.")
    assert "no such service" in unknown
    assert [(got["title"], got["message"]) for got in listener.received] == [("Café", "a < b")] * 2


def test_a_silent_service_times_out(monkeypatch):
    monkeypatch.setattr(notifier, "TIMEOUT_SECONDS", 1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        [cause] = send([f"json://127.0.0.1:{silent.getsockname()[1]}"], "Title", "Body", LOOPBACK)
    assert "did not answer" in cause


@pytest.mark.parametrize(
    ("url", "label"),
    [
        ("jsons://me:secret@example.com/secret?:key=secret", "JSON (jsons://example.com)"),
        ("ntfy://secret", "ntfy (ntfys://…)"),
        ("discord://1234567890/secretsecret", "Discord (discord://1...0)"),
    ],
)
def test_a_label_holds_no_secret(url, label):
    assert check_url(url) == label


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("nope://secret", "no such service"),
        ("secret", "no such service"),
        ("discord://", "cannot use"),
        ("DBUS://", "own machine"),
        ("syslog://", "own machine"),
        ("discord://1234567890/secretsecret?Template=card.json", "template option names a file"),
        ("fcm://project/device?keyfile=key.json", "keyfile option names a file"),
        ("mailtos://me:secret@example.com?pgppub=key.asc", "pgppub option names a file"),
    ],
)
def test_unusable_urls_are_refused_with_the_cause(url, cause):
    with pytest.raises(BadInput, match=cause) as refusal:
        check_url(url)
    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize(
    "host",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "169.254.1.1", "100.64.0.1", "224.0.0.1"),
        *("::1", "fe80::1", "fd00::1", "ff0e::1", "::ffff:10.1.2.3", "::10.1.2.3"),
        *("64:ff9b::10.1.2.3", "2002:a01:203::", "example.com", ""),
    ],
)
def test_only_global_unicast_addresses_may_be_reached(host):
    assert not may_reach(host, ["192.168.0.0/16"])


@pytest.mark.parametrize("host", ["8.8.8.8", "2606:4700::1", "192.168.1.2", "::ffff:192.168.1.2"])
def test_global_and_allowed_addresses_may_be_reached(host):
    assert may_reach(host, ["192.168.0.0/16"])


def test_the_guard_refuses_files_programs_and_unix_sockets(tmp_path):
    bundle = str(tmp_path / "ca.pem")
    guard = Guard(LOOPBACK, bundle)
    guard("open", (bundle, "r", os.O_RDONLY))
    guard("open", (json.__file__, "r", os.O_RDONLY))
    for event, args in [
        ("open", (bundle, "w", os.O_WRONLY)),
        ("open", (str(tmp_path / "other"), "r", os.O_RDONLY)),
        ("subprocess.Popen", ("true", ["true"], None, None)),
        ("socket.connect", (SimpleNamespace(family=socket.AF_UNIX), str(tmp_path / "socket"))),
    ]:
        with pytest.raises(PermissionError):
            guard(event, args)
