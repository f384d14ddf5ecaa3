"""Which backend a runtime means on this deployment, and whether one can be had."""

from django.conf import settings

from admin_policy.errors import Unavailable
from admin_policy.inputs import clean_choice, clean_line
from sessions.models import Backend, Runtime
from sessions.runtimes import desktop


def clean_runtime(name: str | None) -> str:
    return clean_choice(name, "runtime", settings.RUNTIMES.enabled, settings.RUNTIMES.default)


def clean_profile(name: str | None) -> str:
    profiles = settings.RUNTIMES.profiles
    profile = clean_line(name, "profile", 120) or settings.RUNTIMES.default_profile
    return clean_choice(profile, "profile", profiles) if profiles else str(profile)


def backend_for(runtime: str) -> Backend:
    uses_adapter = runtime == Runtime.CRABBOX and settings.ADAPTER.is_set
    return Backend.ADAPTER if uses_adapter else Backend.SANDBOX


def obstacle_to_runtime(runtime: str) -> str:
    """What to set up before a session could start on it."""
    if backend_for(runtime) == Backend.ADAPTER:
        try:
            settings.ADAPTER.base_url(settings.RUNTIMES.default_profile)
        except Unavailable as mistake:
            return str(mistake)
        return ""
    return desktop.obstacle() if runtime == Runtime.CRABBOX else ""
