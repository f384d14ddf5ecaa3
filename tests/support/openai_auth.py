"""A stand-in for OpenAI's sign-in service, whose codes and refresh tokens each work once."""

import hashlib
import json
import time
import uuid
from base64 import urlsafe_b64encode
from urllib.parse import parse_qsl, urlencode, urlsplit

import jwt

from tests.support.http import QuietHandler, StandIn

CLIENT_ID = "oaiapp_issued"


class OpenAiAuth(StandIn):
    def __init__(self, accepted_keys):
        super().__init__(Handler)
        self.settings = {"CRABFLEET_OPENAI_AUTH_URL": self.url}
        self.accepted_keys = accepted_keys
        self.grants, self.refreshes, self.issued = {}, [], []
        self.lifetime, self.is_down = 3600, False

    def issue(self, asked):
        access, refresh = f"plan-access-{uuid.uuid4()}", f"plan-refresh-{uuid.uuid4()}"
        self.accepted_keys.difference_update(self.issued)
        self.accepted_keys.add(access)
        self.issued.append(access)
        self.grants[refresh] = asked
        claims = {
            "iss": self.url,
            "aud": CLIENT_ID,
            "nonce": asked["nonce"],
            "email": "me@example.test",
        }
        return {
            "access_token": access,
            "refresh_token": refresh,
            "id_token": jwt.encode(claims, "k" * 32),
            "expires_in": self.lifetime,
            "scope": asked["scope"],
        }


class Handler(QuietHandler):
    def do_GET(self):
        if self.path.startswith("/.well-known/"):
            self.reply(200, revocation_endpoint=f"{self.server.url}/revoke")
            return
        asked, code = dict(parse_qsl(urlsplit(self.path).query)), uuid.uuid4().hex
        assert urlsplit(asked["redirect_uri"]).hostname == "127.0.0.1"
        self.server.grants[code] = asked
        answer = urlencode({"code": code, "state": asked["state"], "client_id": CLIENT_ID})
        self.answer(302, "text/plain", b"", Location=f"{asked['redirect_uri']}?{answer}")

    def do_POST(self):
        form, service = dict(parse_qsl(self.body().decode())), self.server
        if service.is_down:
            self.reply(503)
            return
        if "refresh_token" in form:
            service.refreshes.append(form["refresh_token"])
            time.sleep(0.3)  # So that any second refresh would overlap it.
        asked = service.grants.pop(
            form.get("code") or form.get("refresh_token") or form["token"], None
        )
        if self.path == "/revoke":
            self.reply(200)
        elif (
            asked and form["client_id"] == CLIENT_ID and ("code" not in form or proves(form, asked))
        ):
            self.reply(200, **service.issue(asked))
        else:
            self.reply(400, error="invalid_grant")

    def reply(self, status, **fields):
        self.answer(status, "application/json", json.dumps(fields).encode())


def proves(form, asked):
    digest = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest())
    return (digest.rstrip(b"=").decode(), form["redirect_uri"]) == (
        asked["code_challenge"],
        asked["redirect_uri"],
    )
