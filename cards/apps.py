from importlib import import_module

from django.apps import AppConfig


class CardsConfig(AppConfig):
    name = "cards"

    def ready(self) -> None:
        import_module("cards.receivers")
