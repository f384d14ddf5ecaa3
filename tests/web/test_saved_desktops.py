import socket
from ipaddress import IPv4Network

import pytest

from admin_policy.errors import BadInput
from relays.desktops import saved
from relays.desktops.addresses import parse_mac, parse_vnc_address
from relays.models import DesktopRange, SavedDesktop

NEW = "/app/desktops/new"


@pytest.fixture
def alarm():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(30)
        yield listener


def test_a_mac_address_in_any_usual_spelling():
    spellings = ["3c:22:fb:01:02:0a", "3C-22-FB-01-02-0A", "3c22.fb01.020a", " 3C22FB01020A\r\n"]
    spellings += ["3c:22:fb:1:2:a", "3c 22 fb 01 02 0a", "3c22fb-01020a"]

    assert set(map(parse_mac, spellings)) == {"3c:22:fb:01:02:0a"}
    for text in ["3c:22:fb:01:02", "3c:22:fb:01:02:", "3c:22:fb:01:02:0g", "3c22fb01020a0b"]:
        with pytest.raises(BadInput, match="not a MAC address"):
            parse_mac(text)


def test_an_address_as_vnc_viewers_take_it():
    meanings = {
        "Studio.local": "studio.local:5900",
        " vnc://127.0.0.1:5901/ ": "127.0.0.1:5901",
        "localhost:1": "localhost:5901",
        "127.0.0.1::5902": "127.0.0.1:5902",
        "::1": "[::1]:5900",
        "fd00::5901": "[fd00::5901]:5900",
        "[::1]:2": "[::1]:5902",
        "::ffff:127.0.0.1": "127.0.0.1:5900",
    }

    assert {text: str(parse_vnc_address(text)) for text in meanings} == meanings
    for text in [
        "a b",
        "a:70000",
        "a:x",
        "127.1",
        "http://a",
        "a/b",
        "me:secret@a",
        "[::1",
        "a..b",
    ]:
        with pytest.raises(BadInput):
            parse_vnc_address(text)


def test_a_desktop_is_saved_only_within_an_owners_ranges(owner, maintainer):
    assert "has to allow an address range" in maintainer.post(NEW, {"address": "127.0.0.1"}).text
    add = "/admin/relays/desktoprange/add/"
    assert "Give an address" in owner.post(add, {"network": "the office"}).text
    owner.post(add, {"network": " 127.0.0.1 / 31"})
    outside = [
        {"address": "127.0.0.2"},
        {"address": "::ffff:127.0.0.2"},
        {"address": "127.0.0.1", "mac": "0" * 12, "wake_address": "127.0.0.2"},
    ]

    assert all("outside the address ranges" in maintainer.post(NEW, each).text for each in outside)
    assert maintainer.post(NEW, {"address": "localhost:1"}).status_code == 302
    assert saved.allowed_ranges() == ["127.0.0.0/31"]
    assert SavedDesktop.objects.get().address == "localhost:5901"
    assert "localhost:5901" in maintainer.get("/app/fleet").text
    assert "localhost:5901" not in owner.get("/app/fleet").text


def test_wake_sends_the_magic_packet_while_its_range_is_allowed(owner, alarm):
    allowed = DesktopRange.objects.create(network="127.0.0.1/32")
    fields = {"mac": "3C22.FB01.020A", "wake_address": "{}:{}".format(*alarm.getsockname())}
    page = owner.post(NEW, {"address": "127.0.0.1", **fields})["Location"]

    assert owner.post(f"{page}/wake").status_code == 302
    assert alarm.recv(200) == b"\xff" * 6 + b"\x3c\x22\xfb\x01\x02\x0a" * 16
    allowed.delete()
    assert owner.post(f"{page}/wake").status_code == 403


def test_on_the_servers_own_subnet_a_wake_packet_would_be_broadcast(monkeypatch):
    DesktopRange.objects.create(network="127.0.0.0/8")
    monkeypatch.setattr(saved, "_own_subnets", lambda: [IPv4Network("127.0.1.0/24")])
    near, far = SavedDesktop(address="127.0.1.7:5900"), SavedDesktop(address="127.0.2.7:5900")

    assert saved.wake_target(near) == ("127.0.1.255", 9)
    assert saved.wake_target(far) == ("127.0.2.7", 9)


def test_the_form_for_a_crabbox_says_what_a_desktop_lacks(owner, monkeypatch, tmp_path):
    assert "apt install" not in owner.get("/app/sessions/new").text
    (tmp_path / "Xvnc").touch(0o755)
    monkeypatch.setattr("sessions.guest.desktop.SYSTEM_PROGRAMS", str(tmp_path))

    assert "apt install openbox" in owner.get("/app/sessions/new").text
