"""How programs get in: the device flow, and the links for SSH keys."""

from datetime import timedelta
from urllib.parse import urlsplit

import asyncssh
import pytest
from django.test import Client
from django.utils import timezone

from admin_policy.models import AllowEntry, DeviceSignIn, SshLink

AUTH, OURS = "/api/native/v1/auth", {"Origin": "http://testserver"}


def post(path, headers=None, **body):
    return Client().post(path, body, content_type="application/json", headers=headers)


def begin(**fields):
    device = post(f"{AUTH}/device", clientName="A laptop", **fields).json()
    return device["deviceCode"], urlsplit(device["verificationUri"]).path


def poll(code):
    DeviceSignIn.objects.update(next_poll_at=timezone.now())
    return post(f"{AUTH}/token", deviceCode=code)


def signed_in(person, **fields):
    code, link = begin(**fields)
    person.post(link, headers=OURS)
    return Client(headers={"Authorization": f"Bearer {poll(code).json()['accessToken']}"})


def test_a_token_is_given_once_and_only_after_approval(maintainer):
    code, link = begin()

    assert "A laptop" in maintainer.get(link).text
    assert Client().post(link, headers=OURS).status_code != 200
    assert maintainer.post(link, headers={"Origin": "https://else.example"}).status_code == 403
    assert poll(code).status_code == 202
    early = post(f"{AUTH}/token", deviceCode=code)
    assert (early.status_code, early["Retry-After"]) == (429, "5")

    assert maintainer.post(link, headers=OURS).status_code == 200
    assert poll(code).json()["user"]["login"] == "maintainer"
    assert (poll(code).status_code, maintainer.get(link).status_code) == (401, 410)


def test_an_expired_sign_in_gives_nothing(maintainer):
    code, link = begin()
    maintainer.post(link, headers=OURS)

    DeviceSignIn.objects.update(expires_at=timezone.now() - timedelta(seconds=1))

    assert poll(code).status_code == 401


@pytest.mark.parametrize(
    ("scope", "status"), [("fleet:write", 200), ("fleet:read", 401), ("desktop:publish", 401)]
)
def test_only_the_scope_for_writing_opens_the_api(maintainer, scope, status):
    program = signed_in(maintainer, scope=scope)

    assert program.get("/api/cards").status_code == status
    assert program.get("/api/tokens").status_code == 401


def test_a_token_ends_with_its_owners_access(maintainer):
    program = signed_in(maintainer, scope="fleet:write")

    AllowEntry.objects.all().delete()

    assert program.get("/api/cards").status_code == 403


def test_one_address_can_begin_only_so_many():
    statuses = [post(f"{AUTH}/device", clientName="x").status_code for _ in range(21)]

    assert statuses == [201] * 20 + [429]


@pytest.fixture
def ask(settings):
    key = asyncssh.generate_private_key("ssh-ed25519")
    facts = {"fingerprint": key.get_fingerprint(), "publicKey": key.export_public_key().decode()}
    bearer = {"Authorization": f"Bearer {settings.SSH_GATEWAY_TOKEN}"}
    return lambda headers=bearer, **more: post("/api/ssh/auth", headers, **facts | more)


def test_a_keys_link_works_once_and_cancels_the_one_before(maintainer, ask):
    first, second = (urlsplit(ask(createLink=True).json()["linkUrl"]).path for _ in range(2))

    assert (maintainer.post(first).status_code, maintainer.get(second).status_code) == (410, 200)
    assert ask().json() == {"authorized": False}
    assert maintainer.post(second).status_code == 302
    assert ask().json()["user"]["login"] == "maintainer"
    assert maintainer.post(second).status_code == 410


def test_only_the_gateway_may_ask_and_only_about_a_matching_key(ask):
    assert ask({}, createLink=True).status_code == 401
    assert ask(createLink=True, fingerprint="SHA256:another").status_code == 400
    assert not SshLink.objects.exists()
