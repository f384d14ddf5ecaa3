from importlib import import_module

from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "fleet_sessions"  # Django's own app has "sessions".
    verbose_name = "Sessions"

    def ready(self) -> None:
        for module in ("archive", "cleanup", "sharing", "workflows"):  # For receivers and tasks.
            import_module(f"sessions.{module}")
