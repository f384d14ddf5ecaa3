"""The conventions of the JSON API: names, times, parsing and authentication."""

import itertools
import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any

from django.conf import settings
from django.http import HttpRequest
from ninja import Router
from ninja.parser import Parser
from ninja.security import APIKeyCookie, HttpBearer
from pydantic import BaseModel, ConfigDict, PlainSerializer
from pydantic.alias_generators import to_camel

from admin_policy.errors import BadInput, TooLarge
from admin_policy.inputs import require_text
from admin_policy.models import User
from admin_policy.signin.identity import NotSignedIn
from admin_policy.signin.requests import changes_something, require_own_origin

MAX_SAFE_INTEGER = 2**53 - 1
MAX_DEPTH, MAX_VALUES = 32, 50_000


def _milliseconds(time: datetime) -> int:
    return int(time.timestamp() * 1000)


Time = Annotated[datetime, PlainSerializer(_milliseconds, return_type=int)]


class Shape(BaseModel):
    """A JSON object with camelCase keys."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True)


class ErrorOut(Shape):
    error: str


class OkOut(Shape):
    ok: bool = True


class StrictParser(Parser):
    def parse_body(self, request: HttpRequest) -> dict[str, Any]:
        values = itertools.count(1)

        def number(parse: Callable[[str], float], digits: str) -> float:
            _require_few(next(values))  # Each is slow to check, so a flood is stopped at once.
            return parse(digits)

        try:
            body = json.loads(
                request.body,
                parse_int=partial(number, _safe_integer),
                parse_float=partial(number, _safe_float),
                parse_constant=_no_constant,
            )
        except (ValueError, RecursionError) as error:
            raise BadInput("invalid json") from error
        if not isinstance(body, dict):
            raise BadInput("invalid json: the body must be an object")
        _require_storable(body)
        return body


def _require_storable(body: dict[str, Any]) -> None:
    _require_few(count := len(body))
    require_text("".join(body), "a field's name")
    waiting = [(name, value, 2) for name, value in body.items()]
    while waiting:
        name, value, depth = waiting.pop()
        if isinstance(value, str):
            require_text(value, name)
        elif isinstance(value, dict | list):
            if depth > MAX_DEPTH:
                raise BadInput(f"invalid json: it is nested deeper than the limit of {MAX_DEPTH}")
            _require_few(count := count + len(value))
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            waiting += [(name, part, depth + 1) for part in parts]


def _require_few(count: int) -> None:
    if count > MAX_VALUES:
        raise TooLarge(f"the request holds more than the limit of {MAX_VALUES:,} values")


def _safe_integer(digits: str) -> int:
    if digits == "-0" or len(digits) > 17 or abs(int(digits)) > MAX_SAFE_INTEGER:
        raise BadInput("invalid json: a number is outside the range of safe integers")
    return int(digits)


def _safe_float(digits: str) -> float:
    number = float(digits)
    if abs(number) > MAX_SAFE_INTEGER or (number == 0 and digits.startswith("-")):
        raise BadInput("invalid json: a number is outside the range of safe integers")
    return number


def _no_constant(name: str) -> None:
    raise ValueError(name)


def _signed_in_user(request: HttpRequest) -> User:
    """The middleware has already weighed every kind of credential."""
    if not isinstance(request.user, User):
        raise NotSignedIn
    if changes_something(request):  # Even with a token: a proxy may add one to any request.
        require_own_origin(request)
    return request.user


class Cookie(APIKeyCookie):
    param_name = settings.SESSION_COOKIE_NAME

    def __init__(self) -> None:
        super().__init__(csrf=False)  # Existing clients send no token; the origin is checked.

    def authenticate(self, request: HttpRequest, key: str | None) -> User:
        return _signed_in_user(request)


class PersonalToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User:
        return _signed_in_user(request)


def api_router(tag: str) -> Router:
    return Router(tags=[tag], by_alias=True)
