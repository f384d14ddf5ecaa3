import os

from channels.routing import ProtocolTypeRouter, URLRouter
from django.core.asgi import get_asgi_application

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "crabfleet.settings")
django_application = get_asgi_application()

from crabfleet.urls import websocket_urlpatterns  # noqa: E402 - it needs the apps loaded

application = ProtocolTypeRouter(
    {"http": django_application, "websocket": URLRouter(websocket_urlpatterns)}
)
