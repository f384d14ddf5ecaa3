from importlib import import_module

from django.apps import AppConfig


class CardsConfig(AppConfig):
    name = "cards"

    def ready(self) -> None:
        for module in ("receivers", "modes.receivers", "contract"):
            import_module(f"cards.{module}")
