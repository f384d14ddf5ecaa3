"""How a session's agent proves which session it is. It then acts for the owner, in its reach."""

from django.http import HttpRequest
from django.utils.crypto import constant_time_compare, salted_hmac

from admin_policy import allowlist
from admin_policy.errors import Forbidden
from admin_policy.models import User
from admin_policy.signin.identity import NotSignedIn
from admin_policy.signin.programs import ProgramAuth
from admin_policy.signin.requests import bearer_of
from admin_policy.tokens import digest_of
from sessions.models import Backend, Session

SESSION_HEADER, TOKEN_HEADER = "X-Crabfleet-Session-ID", "X-Crabfleet-Agent-Token"


def sandbox_token(session: Session) -> str:
    """Only the gateway is given it. The sandbox has a placeholder."""
    return salted_hmac("agent token", session.key, algorithm="sha256").hexdigest()


def named_session(request: HttpRequest) -> str:
    return request.headers.get(SESSION_HEADER) or request.GET.get("sessionId", "")


def session_proved(request: HttpRequest, key: str, token: str = "") -> Session:
    """It may have ended."""
    token = token or request.headers.get(TOKEN_HEADER, "").strip() or bearer_of(request)
    session = Session.objects.with_related().filter(pk=Session.pk_for(key), removed=False).first()
    if session is None or Session.pk_for(named_session(request) or key) != session.pk:
        raise NotSignedIn
    if session.backend == Backend.ACTIONS:
        expected = session.actions_work.token_digest
    else:
        expected = digest_of(sandbox_token(session)) if session.is_sandboxed else ""
    if not constant_time_compare(digest_of(token), expected):
        raise NotSignedIn
    if not allowlist.apply_to(session.owner):
        raise Forbidden("the session's owner is no longer allowed here")
    return session


def agent_of(session: Session) -> User:
    if not session.is_active:
        raise Forbidden(f"session is {session.status}")
    session.owner.agent_of = session.key
    return session.owner


def identify_agent(request: HttpRequest) -> User:
    return agent_of(session_proved(request, named_session(request)))


class AgentToken(ProgramAuth):
    def authenticate(self, request: HttpRequest, token: str) -> User:
        request.user = user = identify_agent(request)
        return user


class RunnerToken(ProgramAuth):
    """The path names the session, and `request.auth` is that session."""

    def authenticate(self, request: HttpRequest, token: str) -> Session:
        assert request.resolver_match
        return session_proved(request, request.resolver_match.kwargs["key"])
