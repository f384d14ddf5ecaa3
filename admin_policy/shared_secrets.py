"""The secrets in a data directory that every machine of a fleet must have alike."""

from django.conf import settings
from django.db import transaction

from admin_policy.encryption import seal, unseal
from admin_policy.errors import Conflict, Unavailable
from admin_policy.models import SharedSecret
from admin_policy.tokens import digest_of

NAMES = ("secret-key", "embed-secret", "bootstrap-token", "host-id")


def exchange() -> None:
    """A secret that has changed here since the last exchange is given. Any other is taken."""
    data = settings.DATA_DIR
    stored = dict(SharedSecret.objects.values_list("name", "sealed_value"))
    for name in NAMES:
        own, agreed = data.secret(name), data.folder("secrets") / f"{name}.shared"
        last = agreed.read_text() if agreed.exists() else ""
        if name not in stored or last not in ("", digest_of(own)):
            with transaction.atomic():
                SharedSecret.objects.update_or_create(
                    name=name, defaults={"sealed_value": seal(own)}
                )
        elif (shared := _opened(stored[name])) != own:
            agreed.unlink(missing_ok=True)
            data.replace_secret(name, own := shared)
        if not agreed.exists() or last != digest_of(own):
            data.replace_secret(agreed.name, digest_of(own))


def _opened(sealed: str) -> str:
    try:
        return unseal(sealed)
    except Unavailable:
        raise Conflict(
            "This machine's encryption key is not the fleet's. Set CRABBOX_TOKEN_ENCRYPTION_KEY "
            "as on the first server: to its setting, or to its file secrets/encryption-key."
        ) from None
