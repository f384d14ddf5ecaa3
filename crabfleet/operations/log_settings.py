import logging

from django.conf import settings

from sessions.wire import logs


def configure(levels: dict[str, str]) -> None:
    """Django calls this with LOGGING. The host, which has no Django, shares the rest."""
    logs.configure(settings.DATA_DIR)
    for name, level in levels.items():
        logging.getLogger(name).setLevel(level)
