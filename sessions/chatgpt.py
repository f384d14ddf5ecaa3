"""Codex on a person's ChatGPT plan, by OpenAI's sign-in for open-source apps.

Each refresh token works once, so only web refreshes, and only one request at a time.
"""

import hashlib
import secrets
import time
import uuid
from base64 import urlsafe_b64encode
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypedDict
from urllib.parse import urlencode

import httpx
import jwt
from django.conf import settings
from django.db import transaction
from django.http import QueryDict
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import BadInput, Unavailable
from admin_policy.models import User
from admin_policy.replies import BoundedClient
from admin_policy.text import one_line
from admin_policy.tls import machine_trust
from sessions.models import ChatGptPlan
from sessions.wire.orders import ModelAccess

NEW_CLIENT = "dynamic_agent_client"
RESOURCE = "https://api.openai.com/v1"
PLAN_SCOPE = "chatgpt.tokens.use.direct"
SCOPES = f"openid profile email offline_access resource.invoke {PLAN_SCOPE}"
SECONDS = 10
REFRESH_AHEAD, CLAIM = timedelta(minutes=5), timedelta(seconds=3 * SECONDS)
SIGNED_OUT = "Your ChatGPT sign-in has ended. Sign in again under Settings > Your agents."
UNREACHABLE = "OpenAI's sign-in service is not answering; try again in a few minutes"


class Attempt(TypedDict):
    client_id: str
    redirect_uri: str
    state: str
    nonce: str
    verifier: str


def begin(user: User, redirect_uri: str) -> tuple[str, Attempt]:
    """Where to send the person, and what to keep until they are back."""
    known = ChatGptPlan.objects.filter(owner=user).values_list("client_id", flat=True).first()
    state, nonce, verifier = (secrets.token_urlsafe(32) for _ in range(3))
    challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
    host_id = uuid.uuid5(uuid.NAMESPACE_OID, settings.DATA_DIR.secret("host-id"))
    attempt = Attempt(
        client_id=known or NEW_CLIENT,
        redirect_uri=redirect_uri,
        state=state,
        nonce=nonce,
        verifier=verifier,
    )
    query = {
        **{name: value for name, value in attempt.items() if name != "verifier"},
        **({} if known else {"agent_name_hint": "Crabfleet"}),
        "ext_agent_host_id": host_id.urn,
        "response_type": "code",
        "scope": SCOPES,
        "resource": RESOURCE,
        "code_challenge": challenge,
        "code_challenge_method": "S256",
    }
    return f"{settings.OPENAI_AUTH_URL}/api/accounts/authorize?{urlencode(query)}", attempt


def finish(attempt: Attempt | None, answer: QueryDict, *, actor: User) -> None:
    if not (attempt and constant_time_compare(attempt["state"], answer.get("state", ""))):
        raise BadInput("that is not the answer to your latest sign-in; start again")
    if "error" in answer:
        raise BadInput(f"OpenAI did not sign you in: {one_line(str(answer['error']), 100)}")
    client_id = one_line(answer.get("client_id") or attempt["client_id"], 200)
    tokens = _ask_for_tokens(
        grant_type="authorization_code",
        client_id=client_id,
        code=answer.get("code", ""),
        code_verifier=attempt["verifier"],
        redirect_uri=attempt["redirect_uri"],
    )
    if tokens is None:
        raise BadInput("OpenAI did not accept that sign-in; start again")
    if PLAN_SCOPE not in str(tokens.get("scope", answer.get("scope"))).split():
        raise BadInput("that account did not allow, or is not eligible for, the use of its plan")
    claims = _claims(tokens.get("id_token", ""), client_id, attempt["nonce"])
    facts = {"client_id": client_id, "email": one_line(str(claims.get("email", "")), 320)}
    ChatGptPlan.objects.update_or_create(owner=actor, defaults=facts | _stored(tokens))
    record_audit("chatgpt.connected", actor=actor)


def disconnect(*, actor: User) -> None:
    """Even if OpenAI cannot be told, the tokens are gone from here."""
    for plan in ChatGptPlan.objects.filter(owner=actor):
        plan.delete()
        record_audit("chatgpt.disconnected", actor=actor)
        with suppress(httpx.HTTPError, ValueError, LookupError, Unavailable), _client() as client:
            endpoint = client.get("/.well-known/openid-configuration").json()["revocation_endpoint"]
            token = {"token": unseal(plan.sealed_refresh_token), "token_type_hint": "refresh_token"}
            client.post(endpoint, data=token | {"client_id": plan.client_id})


def access_for(user: User) -> ModelAccess | None:
    """May wait for OpenAI: hold no transaction."""
    plans = ChatGptPlan.objects.filter(owner=user)
    deadline, problem = time.monotonic() + SECONDS, ""
    while (plan := plans.first()) and plan.sealed_refresh_token:
        now = timezone.now()
        unclaimed = plans.filter(refresh_at=plan.refresh_at)
        if plan.refresh_at <= now and unclaimed.update(refresh_at=now + CLAIM):
            with suppress(Unavailable):
                _refresh(plan)
            deadline = 0
        elif plan.expires_at > now:
            key, expires_at = unseal(plan.sealed_access_token), plan.expires_at.timestamp()
            return ModelAccess(url=settings.OPENAI_BASE_URL, key=key, expires_at=expires_at)
        elif time.monotonic() > deadline:
            problem = UNREACHABLE
            break
        else:
            time.sleep(0.05)  # Another request is refreshing it.
    return ModelAccess(url="", key="", problem=problem or SIGNED_OUT) if plan else None


def _refresh(plan: ChatGptPlan) -> None:
    token = unseal(plan.sealed_refresh_token)
    tokens = _ask_for_tokens(
        grant_type="refresh_token", client_id=plan.client_id, refresh_token=token
    )
    ended = {"sealed_access_token": "", "sealed_refresh_token": ""}
    rows = ChatGptPlan.objects.filter(pk=plan.pk)
    with transaction.atomic():  # Compared unsealed, since the key may have been rotated meanwhile.
        if any(unseal(each.sealed_refresh_token) == token for each in rows.select_for_update()):
            rows.update(**_stored({"refresh_token": token} | tokens) if tokens else ended)


def _ask_for_tokens(**form: str) -> dict[str, Any] | None:
    """None if OpenAI says no, which is kept apart from its not answering."""
    try:
        with _client() as client:
            response = client.post("/api/accounts/oauth/token", data=form | {"resource": RESOURCE})
        if response.status_code in (400, 401) and response.json()["error"]:
            return None
        tokens = dict(response.raise_for_status().json())
        return tokens | {"access_token": str(tokens["access_token"])}
    except (httpx.HTTPError, ValueError, LookupError, TypeError) as error:
        raise Unavailable(UNREACHABLE) from error


def _claims(id_token: str, client_id: str, nonce: str) -> dict[str, Any]:
    # It came straight from OpenAI over TLS, which OpenID Connect accepts in place of a signature.
    checks: Any = {"verify_signature": False, "verify_aud": True, "verify_iss": True}
    with suppress(jwt.InvalidTokenError):
        claims = jwt.decode(
            id_token, options=checks, audience=client_id, issuer=settings.OPENAI_AUTH_URL
        )
        if claims.get("nonce") == nonce:
            return claims
    raise BadInput("OpenAI's answer was for another sign-in; start again")


def _stored(tokens: dict[str, Any]) -> dict[str, Any]:
    now, lifetime = timezone.now(), timedelta(seconds=int(tokens.get("expires_in", 3600)))
    return {
        "sealed_access_token": seal(tokens["access_token"]),
        "sealed_refresh_token": seal(tokens.get("refresh_token", "")),
        "expires_at": now + lifetime,
        "refresh_at": now + lifetime - min(REFRESH_AHEAD, lifetime / 2),
    }


def _client() -> httpx.Client:
    return BoundedClient(base_url=settings.OPENAI_AUTH_URL, timeout=SECONDS, verify=machine_trust())
