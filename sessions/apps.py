from importlib import import_module

from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "fleet_sessions"  # Django's own app has "sessions".
    verbose_name = "Sessions"

    def ready(self) -> None:
        """These hold receivers and tasks."""
        for module in ("archive", "cleanup", "machines", "sharing", "workflows"):
            import_module(f"sessions.{module}")
