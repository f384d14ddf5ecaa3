from django.apps import AppConfig


class SessionsConfig(AppConfig):
    name = "sessions"
    label = "fleet_sessions"  # Django's own app has "sessions".
    verbose_name = "Sessions"
