"""Sending a message to whatever runs on a session's terminal."""

from django.db import transaction

from admin_policy.errors import BadInput, Conflict, TooLarge, Unavailable
from admin_policy.inputs import clean_prompt
from admin_policy.models import User
from admin_policy.text import printable
from sessions import keeper_client
from sessions.actions import log_event
from sessions.models import Session
from sessions.runtimes.base import runtime_of
from sessions.waiting import wait_while
from sessions.wire import link

MAX_BYTES = 64 * 1024
SECONDS = 60


def send_message(
    session: Session, text: str | None, *, actor: User | None, enter: bool = True
) -> None:
    """Returns once it has been submitted. Hold no transaction."""
    message = printable(clean_prompt(text, "message", required=True))
    if len(message.encode()) > MAX_BYTES:
        raise TooLarge(f"message is longer than the limit of {MAX_BYTES // 1024} KiB")
    require_terminal(session)
    if not session.takes_input:
        raise BadInput("this agent works unattended; send its card a follow-up, or take it over")
    kind = link.MESSAGE if enter else link.DRAFT
    try:
        answer = keeper_client.ask(_once_open(session), kind, message.encode(), SECONDS)
    except OSError as error:
        raise Unavailable("not delivered: the session's terminal is not running") from error
    if answer is None or answer[0] == link.UNKNOWN:
        raise Unavailable(
            "the terminal did not say whether it was delivered; look before you resend"
        )
    if answer[0] != link.ACCEPTED:
        raise Conflict(f"not delivered: {answer[1].decode()}")
    with transaction.atomic():
        log_event(session, "message sent", actor=actor)


def require_terminal(session: Session) -> None:
    if not session.is_active:
        raise BadInput(f"session is {session.status}")
    if not runtime_of(session).capabilities(session)["terminal"]:
        raise BadInput("session does not advertise terminal access")


def _once_open(session: Session) -> Session:
    """A script may send its message as soon as it has made the session."""
    if _is_opening(session) and not wait_while(lambda: _is_opening(_afresh(session)), SECONDS):
        raise Unavailable("not delivered: the session is still starting")
    return session


def _is_opening(session: Session) -> bool:
    return session.is_active and session.phase != "interactive" and not session.attention_reason


def _afresh(session: Session) -> Session:
    session.refresh_from_db(fields=["status", "phase", "problem", "machine", "unreachable"])
    return session
