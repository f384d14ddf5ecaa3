"""The other systems that call Crabfleet: OpenClaw, a provisioner, and Actions runners."""

import uuid

import httpx
from websockets.sync.client import connect

OPENCLAW, MULTICODEX, PROVISION = (
    "openclaw-test-token",
    "multicodex-test-token",
    "provision-test-token",
)
SERVICE_TOKENS = {
    "CRABBOX_OPENCLAW_TOKEN": OPENCLAW,
    "CRABBOX_MULTICODEX_TOKEN": MULTICODEX,
    "CRABBOX_INTERACTIVE_PROVISION_TOKEN": PROVISION,
}
FRAMED = "cfr1-framed-io-v2"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def post(server, token, path, /, **body):
    url = f"http://127.0.0.1:{server.port}/api{path}"
    return httpx.post(url, json=body, headers=bearer(token), timeout=90, trust_env=False)


class Job:
    """A GitHub Actions job's side of its session."""

    def __init__(self, server, repo, owner):
        self.server = server
        self.request = {"workKey": f"job:{uuid.uuid4().hex}", "workKind": "pr_repair"}
        self.request |= {"repo": repo, "owner": owner}
        self.register()

    def register(self):
        response = post(self.server, OPENCLAW, "/openclaw/action-sessions", **self.request)
        assert response.status_code == 201, response.text
        reply = response.json()
        self.key, self.token, self.url = (
            reply["session"]["id"],
            reply["agentToken"],
            reply["runnerPtyUrl"],
        )

    def report(self, state):
        path = f"/agent/interactive-sessions/{self.key}/work-state"
        post(self.server, self.token, path, state=state).raise_for_status()

    def runner(self, *, framed=True):
        return connect(
            self.url, subprotocols=[FRAMED] if framed else None, proxy=None, open_timeout=40
        )


def read_input(message):
    """A CFR1 input frame, as (the head of its acknowledgement, its keys)."""
    assert message[:5] == b"CFR1\x05"
    generation_at = 6 + message[5]
    body_at = generation_at + 1 + message[generation_at]
    return b"CFR1\x06" + message[5:body_at], message[body_at:]


def output(data):
    return b"CFR1\x04\x00" + data
