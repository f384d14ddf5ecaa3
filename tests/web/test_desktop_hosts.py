import pytest
from django.test import Client

from admin_policy.models import Scope
from admin_policy.tokens import mint_token
from relays.connect.publisher import host_id_for
from relays.models import DesktopHost
from tests.desktop.support.fleet import OFFER, TOKEN, token_mode

PATH = "/api/desktop-hosts/studio"
CONNECTOR = "/api/connector/v1"
JSON = "application/json"


def put(client, headers=None, path=PATH, **fields):
    return client.put(path, OFFER | fields, JSON, headers=headers)


def listed(person):
    return person.ok("get", "/api/fleet")["fleet"]["desktopHosts"]


def recovered(person, publication):
    return person.ok("post", f"{PATH}?recover=1", publicationID=publication)["ownershipToken"]


def program_of(person, scope):
    _, secret = mint_token("a program", actor=person.user, scope=scope)
    return Client(headers={"Authorization": f"Bearer {secret}"})


def test_a_tokenless_host_is_updated_in_place_and_removed(owner):
    first = put(owner, path="/api/desktop-hosts/STUDIO", name=" Studio ").json()
    put(owner, path=f"{PATH}-d2")
    second = put(owner, port=5902, quicPort=5911, quicCertHash="a" * 43).json()

    assert list(first) == ["host"]
    assert first["host"].items() >= {"id": "studio", "owner": "owner", **OFFER}.items()
    assert (first["host"]["relayCapable"], first["host"]["quicPort"]) == (False, None)
    assert second["host"]["createdAt"] == first["host"]["createdAt"]
    assert [(host["id"], host["port"]) for host in listed(owner)] == [
        ("studio", 5902),
        ("studio-d2", 5901),
    ]
    assert "Direct only" in owner.get("/app/fleet").text
    assert owner.delete(PATH, headers={TOKEN: "any"}).json() == {"ok": True}
    assert len(listed(owner)) == 2
    assert [owner.delete(PATH).status_code for _ in range(2)] == [200, 200]
    assert len(listed(owner)) == 1


def test_only_the_latest_token_speaks_for_a_host(owner):
    stale = put(owner, token_mode("first")).json()["ownershipToken"]
    live = put(owner, token_mode("second")).json()["ownershipToken"]

    assert [put(owner).status_code, owner.delete(PATH).status_code] == [409, 409]
    assert [recovered(owner, "first"), recovered(owner, "second")] == [None, live]
    assert owner.delete(PATH, headers={TOKEN: stale}).status_code == 200
    assert [host["relayCapable"] for host in listed(owner)] == [True]
    assert live not in owner.get("/api/state").text + str(DesktopHost.objects.values())
    owner.delete(PATH, headers={TOKEN: live})
    assert (listed(owner), recovered(owner, "second")) == ([], None)


def test_hosts_are_private_even_with_shared_tenancy(owner, maintainer, settings):
    settings.SHARED_TENANCY = True
    token = put(maintainer, token_mode()).json()["ownershipToken"]

    assert (listed(owner), recovered(owner, "first")) == ([], None)
    assert "Studio" not in owner.get("/app/fleet").text
    assert put(owner, name="Mine").status_code == 200
    owner.delete(PATH, headers={TOKEN: token})
    assert [host["name"] for host in listed(maintainer)] == ["Studio"]


def test_bad_registrations_name_their_fault(owner):
    faults = {
        "name": ["", " ", "é" * 51, "a\tb", "\ud800"],
        "address": [None, "100.128.0.1", "100.064.0.1", "127.0.0.1", "studio", 7],
        "port": [None, 0, 65536, "5901", 5901.5, True],
        "quicPort": [0],
        "quicCertHash": ["short"],
        "webtransport": ["yes"],
    }
    for field, values in faults.items():
        for value in values:
            response = put(owner, **{field: value})
            assert (response.status_code, field in response.json()["error"]) == (400, True), value
    for key in ["-a", "a.", "a b", "a" * 81]:
        assert put(owner, path=f"/api/desktop-hosts/{key}").status_code == 400
    for publication in ["", "a b", "a" * 201]:
        assert put(owner, token_mode(publication)).status_code == 400
    assert listed(owner) == []


def test_a_connector_publishes_recovers_and_withdraws(owner):
    connector, path = program_of(owner, Scope.PUBLISH), f"{CONNECTOR}/desktop-hosts/studio"
    publication = {"X-Crabfleet-Publication-ID": "one"}
    offer = {"name": "Studio", "relayOnly": True}
    expiry = owner.user.api_tokens.get().expires_at

    assert connector.get(f"{CONNECTOR}/session").json()["user"]["login"] == "owner"
    assert "expiresAt" in connector.post(f"{CONNECTOR}/auth/renew").json()
    assert owner.user.api_tokens.get().expires_at > expiry
    assert connector.put(path, offer, JSON).status_code == 400
    reply = connector.put(path, offer, JSON, headers=publication).json()
    token = reply["ownershipToken"]
    assert listed(owner) == [reply["host"] | {"relayOnly": True, "relayCapable": True}]
    recovery = connector.post(f"{path}/recover", headers=publication)
    assert recovery.json() == {"ownershipToken": token}
    assert connector.delete(path).status_code == 400
    assert connector.delete(path, headers={TOKEN: token}).status_code == 200
    assert listed(owner) == []


@pytest.mark.parametrize(
    ("scope", "path"), [(Scope.READ, f"{CONNECTOR}/session"), (Scope.PUBLISH, "/api/fleet")]
)
def test_a_token_works_only_for_its_scope(owner, scope, path):
    assert program_of(owner, scope).get(path).status_code == 401


def test_a_hosts_page_may_connect_to_that_host_alone(owner):
    put(owner, token_mode(), quicPort=5911, webtransport=True, webtransportCertHash="b" * 43)

    page = owner.get("/app/desktops/hosts/studio")

    assert 'direct="https://100.64.0.7:5911/"' in page.text
    assert "connect-src 'self' https://100.64.0.7:5911/" in page["Content-Security-Policy"]


def test_shares_with_different_names_get_different_ids(owner):
    names = ["Our PC", "Our PC!", "书房", "客厅", "a" * 89 + "1", "a" * 89 + "2"]

    for name in names:
        put(owner, path=f"/api/desktop-hosts/{host_id_for(name)}-d4", name=name)

    assert [host["name"] for host in listed(owner)] == names[::-1]
    assert listed(owner)[-1]["id"] == "our-pc-d4"
