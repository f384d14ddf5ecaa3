"""Secrets at rest."""

import base64
import hashlib

from cryptography.fernet import Fernet, InvalidToken
from django.conf import settings

from admin_policy.errors import Unavailable


def seal(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode() if secret else ""


def unseal(sealed: str) -> str:
    try:
        return _cipher().decrypt(sealed).decode() if sealed else ""
    except InvalidToken:
        raise Unavailable(
            "A stored credential was encrypted with another key. "
            "Restore CRABBOX_TOKEN_ENCRYPTION_KEY, or enter the credential again in Admin."
        ) from None


def _cipher() -> Fernet:
    digest = hashlib.sha256(settings.ENCRYPTION_KEY.encode()).digest()
    return Fernet(base64.urlsafe_b64encode(digest))
