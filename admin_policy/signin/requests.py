"""What a request says about where it came from."""

from django.conf import settings
from django.http import HttpRequest
from django.urls import get_script_prefix

from admin_policy.errors import Forbidden
from admin_policy.models import User
from admin_policy.origins import LOOPBACK_HOSTS, is_loopback, origin_of

PROGRAMS_ROUTES = tuple(
    f"/api/{name}/" for name in ("ssh", "agent", "openclaw", "provision", "native", "connector")
)
PROBES = ("/healthz", "/readyz", "/metrics")
FORWARDING_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP", "Via")


class SignedInRequest(HttpRequest):
    """What a view gets once the middleware, or the API's authentication, has let it through."""

    user: User


def bearer_of(request: HttpRequest) -> str:
    scheme, _, secret = request.headers.get("Authorization", "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else ""


def has_own_credential(request: HttpRequest) -> bool:
    """These routes are for programs. A cookie, or a proxy's word, gets nobody in."""
    return request.path_info.startswith(PROGRAMS_ROUTES) or request.path_info in PROBES


def own_origin(request: HttpRequest) -> str:
    return origin_of(f"{request.scheme}://{request.get_host()}")


def absolute_url(request: HttpRequest, path: str = "") -> str:
    """For a link that other people will open. With no path, the root of the site."""
    by_unix_socket = "REMOTE_ADDR" not in request.META
    origin = own_site() if settings.PUBLIC_URL or by_unix_socket else own_origin(request)
    return origin + (path or get_script_prefix().rstrip("/"))


def own_site() -> str:
    """Our origin, where there is no request to tell it: the public one, or where `up` listens."""
    listening_at = settings.DATA_DIR.run_file("url")
    return origin_of(
        settings.PUBLIC_URL or (listening_at.read_text() if listening_at.exists() else "")
    )


def socket_url(request: HttpRequest, path: str) -> str:
    return absolute_url(request, path).replace("http", "ws", 1)


def changes_something(request: HttpRequest) -> bool:
    return request.method not in ("GET", "HEAD", "OPTIONS") or "Upgrade" in request.headers


def require_own_origin(request: HttpRequest) -> None:
    """Refuse what another site's page sends in our user's name. Programs send neither header."""
    origin = request.headers.get("Origin")
    ours = [own_origin(request), *settings.PUBLIC_ORIGINS]
    foreign = origin is not None and origin_of(origin) not in ours
    if foreign or request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
        raise Forbidden("requests from other sites are not allowed")


def is_local(request: HttpRequest) -> bool:
    return (
        request.META.get("REMOTE_ADDR", "localhost") in LOOPBACK_HOSTS  # A Unix socket has none.
        and is_loopback(own_origin(request))
        and not any(header in request.headers for header in FORWARDING_HEADERS)
    )


def client_address(request: HttpRequest) -> str:
    """Behind a proxy, the address that the proxy added. Earlier ones are the client's own word."""
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.PUBLIC_URL else ""
    return str(forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))[:64]
