"""Whom outgoing connections trust. Imports no Django."""

import ssl
from functools import cache

import httpx


@cache  # Loading the certificates takes longer than most calls.
def machine_trust() -> ssl.SSLContext:
    """The usual authorities, and the machine's own, such as a company proxy's."""
    context = httpx.create_ssl_context()
    context.load_default_certs()
    return context
