"""Ways into an adapter's workspace: its terminal, its desktop, and SSH."""

import re
import shlex
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.utils import timezone

from admin_policy.errors import BadInput, BadReply, Conflict, Unavailable
from admin_policy.json_api import Shape, Time
from admin_policy.models import User
from admin_policy.origins import origin_of
from sessions.access import Access, access_session
from sessions.models import Backend, Session
from sessions.runtimes.adapter import client
from sessions.runtimes.adapter.bodies import ABSENT, Fields, InvalidBody, as_http, moment
from sessions.runtimes.config import is_secure
from sessions.wire.orders import RemoteTerminal

DESKTOP_SECONDS = 125  # An adapter may set the desktop up only now.
LONGEST_DESKTOP, LONGEST_GRANT = timedelta(minutes=15), timedelta(minutes=2)
CLOCK_SKEW = timedelta(seconds=5)
GRANT_SCHEMA = "crabbox/native-vnc-grant/v1"
SSH_ALIAS = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,254}")


class NativeVncGrant(Shape):
    broker_url: str
    lease_id: str
    ticket: str
    expires_at: Time


class CodexSshOut(Shape):
    alias: str
    setup_command: str | None


def terminal_of(session: Session) -> RemoteTerminal | None:
    """The adapter's token goes only to the adapter's own origin."""
    workspace = session.adapter
    url = client.attach_url_of(workspace)
    is_its_own = origin_of(as_http(url)) == origin_of(workspace.base_url)
    if not (
        is_its_own and workspace.capabilities["terminal"] and client.is_same_adapter(workspace)
    ):
        return None
    headers = {
        "Authorization": f"Bearer {settings.ADAPTER.token}",
        "X-Crabbox-Session": session.key,
        "X-Crabbox-Repo": session.workspace.repo.name,
        "X-Crabbox-Runtime": session.runtime,
    }
    return RemoteTerminal(
        url=url, headers=headers, ids=[workspace.remote_id, workspace.provider_resource_id]
    )


def has_desktop(session: Session) -> bool:
    return _can(session, "vnc") or _can(session, "desktop")


def has_native_vnc(session: Session) -> bool:
    return session.runtime == "crabbox" and _can(session, "native_vnc")


def desktop_url(key: str, *, actor: User) -> str:
    """A fresh one, which is never stored."""
    session = access_session(actor, key, need=Access.CONTROL)
    if not has_desktop(session):
        raise BadInput("this session has no desktop, or is not running")
    fields = Fields(_mint(session, "desktop", DESKTOP_SECONDS), "connection", "desktop", "data")
    url, expiry = fields.text("url", "desktopUrl", "vncUrl"), fields.first("expiresAt")
    if not (is_secure(url) and url.isascii()):
        raise BadReply("the adapter gave no secure address for the desktop")
    if expiry not in (ABSENT, None):
        _soon(expiry, LONGEST_DESKTOP)
    if not has_desktop(_again(session, actor)):
        raise Conflict("the session changed while its desktop was being opened")
    return url


def native_vnc_grant(key: str, *, actor: User) -> NativeVncGrant:
    session = access_session(actor, key, need=Access.CONTROL)
    if not has_native_vnc(session):
        raise Conflict("this session offers no native VNC, or is not running")
    fields = Fields(_mint(session, "native-vnc"))
    broker, lease, ticket = map(fields.text, ("brokerUrl", "leaseId", "ticket"))
    if not (
        fields.text("schema") == GRANT_SCHEMA
        and is_secure(broker)
        and not re.search(r"[?#]", broker)
        and 0 < len(lease) <= 200
        and lease.isprintable()
        and re.fullmatch(r"native_vnc_[0-9a-f]{32}", ticket)
    ):
        raise BadReply("the adapter's native VNC grant is not valid")
    expires_at = _soon(fields.text("expiresAt"), LONGEST_GRANT)
    if not has_native_vnc(_again(session, actor)):
        raise Conflict("the session changed while its grant was being made")
    return NativeVncGrant(broker_url=broker, lease_id=lease, ticket=ticket, expires_at=expires_at)


def codex_ssh(session: Session) -> CodexSshOut | None:
    """Shown for copying, and never run."""
    profile = settings.RUNTIMES.profiles.get(session.profile)
    if not (
        profile and profile.codex_ssh and session.backend == Backend.ADAPTER and session.is_live
    ):
        return None
    values = {
        "providerResourceId": session.adapter.provider_resource_id,
        "workspaceId": session.adapter.remote_id,
        "sessionId": session.key,
        "profile": session.profile,
    }
    templates = [profile.codex_ssh.alias_template, *profile.codex_ssh.setup_command]
    try:
        alias, *command = (
            each.format(**{k: v for k, v in values.items() if v}) for each in templates
        )
    except KeyError:
        return None
    is_safe = SSH_ALIAS.fullmatch(alias) and not values["providerResourceId"].startswith("-")
    return CodexSshOut(alias=alias, setup_command=shlex.join(command) or None) if is_safe else None


def _can(session: Session, capability: str) -> bool:
    is_running = session.backend == Backend.ADAPTER and session.is_live
    return is_running and bool(session.adapter.capabilities.get(capability))


def _mint(session: Session, kind: str, seconds: float = 0) -> dict[str, Any]:
    reply = client.ask(session.adapter, "POST", f"/connections/{kind}", seconds)
    if not reply.is_success:
        raise Unavailable(f"the adapter could not open it: {reply.explanation(session.adapter)}")
    return reply.body


def _again(session: Session, actor: User) -> Session:
    """The adapter may have taken minutes, in which the person may have lost control."""
    actor.refresh_from_db()
    now = access_session(actor, session.key, need=Access.CONTROL)
    identities = {(s.adapter.remote_id, s.adapter.provider_resource_id) for s in (session, now)}
    if len(identities) > 1 or not actor.is_active:
        raise Conflict("the session changed meanwhile; try again")
    return now


def _soon(value: Any, longest: timedelta) -> datetime:
    try:
        expires_at: datetime = moment(value)
    except InvalidBody as fault:
        raise BadReply(f"the adapter's answer cannot be used: {fault}") from None
    if not timedelta(0) < expires_at - timezone.now() <= longest + CLOCK_SKEW:
        raise BadReply("the adapter's connection has expired, or lasts too long")
    return expires_at
