"""What benchmarks/routes.py needs from inside Django: every address, and the tasks' times."""

import re
import secrets
import time

from django.conf import settings
from django.contrib import admin
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver

from admin_policy import devices, ssh_keys, tokens
from admin_policy.models import Scope, User
from cards import images
from cards.models import Card
from crabfleet import tasks
from crabfleet.urls import websocket_urlpatterns
from relays.models import DesktopHost, SavedDesktop
from sessions.agent_tokens import SESSION_HEADER, sandbox_token
from sessions.models import Session
from tests.support.services import OPENCLAW, bearer

# These reach into a sandbox, or are its agent's own.
NEEDS_SANDBOX = re.compile(r"^api/agent/|/(diagnostics|tools|ports/.*|desktop|vnc)$")
LEFT_OUT = re.compile(r"logout|^internal/|^api/$|\(\?P<url>")
QUERIES = {
    "app": ["", "q=task", "q=CY-777", "filter=live"],
    "api/cards": ["", "q=task", "q=CY-777", "before=CY-600"],
    "api/interactive-sessions": ["", "before=IS-600"],
    "app/search": ["q=word7", "q=word7+word8"],
    "api/search": ["q=word7"],
    "api/repos/match": ["address=/nowhere"],
    "api/github/refs": ["number=1"],
    "api/workflows": ["repo=local/shop"],
    "api/shared-sessions/<key>": ["token=link"],
    "admin/cards/card/": ["", "q=shop", "lane__exact=Done"],
    "admin/fleet_sessions/session/": ["", "q=shop", "status__exact=stopped"],
    "admin/admin_policy/auditevent/": ["", "q=CY-177", "action=run.started"],
}


def routes(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from routes(pattern.url_patterns, prefix + str(pattern.pattern))
        else:
            yield prefix + str(pattern.pattern)


def visits(card, session, chapter, shell):
    """For each route and query: its name, its address, and the headers of a credential."""
    owner = User.objects.bootstrap()
    Session.objects.filter(pk=Session.pk_for(session)).update(
        in_room=True, share_digest=tokens.digest_of("link")
    )
    parts = {"chapter": chapter, "root": session, "name": "events.ndjson", "port": 3000}
    parts |= {"start": 0, "position": 0, **_belongings(owner, card)}
    credentials = _credentials(owner, session, shell)
    found, sockets = [], set(routes(websocket_urlpatterns))
    for route in dict.fromkeys(routes(get_resolver().url_patterns)):
        if LEFT_OUT.search(route) or route in sockets:
            continue
        key = card if "cards/" in route else shell if NEEDS_SANDBOX.search(route) else session
        known = parts | {"key": "studio" if "hosts/" in route else key} | _admin_row(route)
        known["name"] = "configuration" if route.startswith("docs/") else parts["name"]
        known["code"] = parts["ssh_code" if route.startswith("ssh/") else "device_code"]
        path = re.sub(r"<(?:\w+:)?(\w+)>", lambda part, k=known: str(k.get(part[1], 1)), route)
        path = re.sub(r"\^?\(\?P<app_label>.*", "cards/", path)
        headers = next((each for start, each in credentials.items() if route.startswith(start)), {})
        for query in QUERIES.get(route.replace("api/ssh/", "api/"), [""]):
            ending = f"?{query}" if query else ""
            found.append((f"/{route}{ending}", f"/{path}{ending}", headers))
    return found


def _belongings(owner, card):
    DesktopHost.objects.create(owner=owner, key="studio", name="Studio", relay_only=True)
    desktop = SavedDesktop.objects.create(owner=owner, name="Desk", address="127.0.0.1:5900")
    picture = b"\x89PNG\r\n\x1a\n" + bytes(100_000)
    image = images.attach(Card.objects.get(pk=Card.pk_for(card)), picture, actor=owner)
    return {
        "pk": desktop.pk,
        "number": image.pk,
        "device_code": devices.begin("Benchmark", None, "")[2],
        "ssh_code": ssh_keys.open_link("SHA256:unlinked", "", "")[0],
    }


def _credentials(owner, session, shell):
    def token(scope):
        return bearer(tokens.mint_token(scope, actor=owner, scope=scope)[1])

    key = owner.ssh_keys.create(
        fingerprint=f"SHA256:{secrets.token_hex()}", issued_under=owner.get_session_auth_hash()
    )
    agent = sandbox_token(Session.objects.get(pk=Session.pk_for(shell)))
    return {
        "api/ssh/": bearer(settings.SSH_GATEWAY_TOKEN)
        | {"X-Crabfleet-SSH-Fingerprint": key.fingerprint},
        "api/agent/": bearer(agent) | {SESSION_HEADER: shell},
        "api/openclaw/": bearer(OPENCLAW) | {"X-Crabfleet-Root-Session-ID": session},
        "api/native/": token(Scope.READ),
        "api/connector/": token(Scope.PUBLISH),
    }


def _admin_row(route):
    for model in admin.site._registry:
        if route.startswith(f"admin/{model._meta.app_label}/{model._meta.model_name}/"):
            return {"object_id": model.objects.values_list("pk", flat=True).first() or 1}
    return {}


def time_tasks(rounds):
    """For each periodic task: its times and its mean CPU time, in ms, and its queries."""
    found = {}
    for task in (tasks.tick, tasks.reconcile, tasks.apply_retention):
        with CaptureQueriesContext(connection) as queries:
            task()
        times, cpu = [], time.process_time()
        for _ in range(rounds):
            began = time.perf_counter()
            task()
            times.append((time.perf_counter() - began) * 1000)
        cpu = (time.process_time() - cpu) * 1000 / rounds
        found[f"task {task.__name__}, {len(queries)} queries"] = times, cpu
    return found
