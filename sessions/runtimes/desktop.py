"""The `crabbox` runtime on a deployment that has no adapter: the sandbox, with a desktop."""

from django.urls import reverse

from admin_policy.errors import BadInput
from admin_policy.models import User
from sessions.access import Access, access_session
from sessions.guest.desktop import DISPLAY, SWITCH, find, find_server
from sessions.models import Runtime, Session
from sessions.runtimes.adapter import connections


def obstacle() -> str:
    needs = [
        ("TigerVNC's Xvnc", "tigervnc-standalone-server", find_server()),
        ("Openbox", "openbox", find("openbox")),
    ]
    if not (missing := [(name, package) for name, package, found in needs if not found]):
        return ""
    names, packages = zip(*missing, strict=True)
    return (
        f"A desktop needs {' and '.join(names)} on the server. On Debian or Ubuntu, run: "
        f"sudo apt install {' '.join(packages)} xterm. Use the container runtime until then, or "
        "have an owner set CRABBOX_RUNTIME_ADAPTER_URL."
    )


def is_built_in(session: Session) -> bool:
    return session.is_sandboxed and session.runtime == Runtime.CRABBOX


def variables(session: Session) -> dict[str, str]:
    """They tell the guest to run a desktop, and programs where it is."""
    return {SWITCH: "1", "DISPLAY": DISPLAY} if is_built_in(session) else {}


def require_desktop(session: Session) -> None:
    if not (is_built_in(session) and session.is_live):
        raise BadInput("this session has no desktop, or is not running")


def desktop_url(key: str, *, actor: User) -> str:
    """Our own page, or a fresh address from the adapter."""
    session = access_session(actor, key, need=Access.CONTROL)
    if not session.is_sandboxed:
        return connections.desktop_url(key, actor=actor)
    require_desktop(session)
    return reverse("session_desktop", args=[session.key])
