"""Whose allowance a request is taken from."""

from collections.abc import Hashable

from django.db.models import Model
from django.http import HttpRequest

from admin_policy import tokens
from admin_policy.models import User
from admin_policy.rates import Rate
from admin_policy.signin.requests import bearer_of, client_address

BY_CREDENTIAL = Rate("requests with this credential", per_second=100, burst=20_000)
BY_ADDRESS = Rate("requests from this address", per_second=50, burst=5_000)
# Those who call these speak for many, whom one could otherwise shut out.
UNCOUNTED = ("/internal/", "/healthz", "/api/ssh/auth")


def count_request(request: HttpRequest, caller: object) -> None:
    """`caller` is whatever its credential stands for, or None for a stranger."""
    if request.path_info.startswith(UNCOUNTED):
        return
    if caller is None:
        BY_ADDRESS.spend(client_address(request))
    else:
        BY_CREDENTIAL.spend(_credential(request, caller))


def _credential(request: HttpRequest, caller: object) -> Hashable:
    """A runaway script or agent uses up its own allowance, and not that of its owner's browsers."""
    bearer = bearer_of(request)
    if isinstance(caller, User):
        token = tokens.digest_of(bearer) if bearer.startswith(tokens.PREFIX) else ""
        return caller.pk, caller.agent_of or token
    return (type(caller), caller.pk) if isinstance(caller, Model) else tokens.digest_of(bearer)
