import os
from typing import Any

from channels.routing import ProtocolTypeRouter, URLRouter
from django.conf import settings
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crabfleet.settings")
django_application = get_asgi_application()

from crabfleet.urls import websocket_urlpatterns  # noqa: E402 - it needs the apps loaded
from relays.previews.addresses import Preview  # noqa: E402
from relays.previews.proxy import Visit  # noqa: E402

router = ProtocolTypeRouter(
    {"http": django_application, "websocket": URLRouter(websocket_urlpatterns)}
)


async def application(scope: dict[str, Any], receive: Any, send: Any) -> None:
    if preview := Preview.at(dict(scope["headers"]).get(b"host", b"").decode("latin-1")):
        await Visit(preview, scope, receive, send).serve()
        return
    # Under a sub-path, it makes no difference whether the proxy strips the prefix.
    prefix = settings.FORCE_SCRIPT_NAME or ""
    path = scope["path"] if f"{scope['path']}/".startswith(f"{prefix}/") else prefix + scope["path"]
    await router({**scope, "path": path, "root_path": prefix}, receive, send)
