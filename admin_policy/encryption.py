"""Secrets at rest. A field that holds one is named `sealed_…`, which is how rotation finds it."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from admin_policy.errors import Unavailable


def seal(secret: str) -> str:
    return _ciphers()[0].encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str) -> str:
    try:
        return MultiFernet(_ciphers()).decrypt(sealed).decode() if sealed else ""
    except InvalidToken:
        raise Unavailable(
            "A stored credential was encrypted with another key. "
            "Restore CRABBOX_TOKEN_ENCRYPTION_KEY, or enter the credential again in Admin."
        ) from None


def is_current(sealed: str) -> bool:
    """Whether it is under the key that seals now."""
    try:
        _ciphers()[0].decrypt(sealed)
    except InvalidToken:
        return False
    return True


def _ciphers() -> list[Fernet]:
    """The first seals, and any of them opens."""
    stored = settings.DATA_DIR.encryption_keys()
    # If this process began with the data directory's key, that may have been replaced since.
    chosen = "" if settings.ENCRYPTION_KEY in stored else settings.ENCRYPTION_KEY
    keys = [chosen, *stored, settings.SPARE_ENCRYPTION_KEY]
    digests = (hashlib.sha256(key.encode()).digest() for key in keys if key)
    return [Fernet(base64.urlsafe_b64encode(digest)) for digest in digests]
