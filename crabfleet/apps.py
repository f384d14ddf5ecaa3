from importlib import import_module

from django.apps import AppConfig


class CrabfleetConfig(AppConfig):
    name = "crabfleet"

    def ready(self) -> None:
        # Django projects usually do this in __init__.py, which would slow the CLI's start.
        import_module("crabfleet.celery")
        import_module("crabfleet.operations.tracing")
