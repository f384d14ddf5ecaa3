"""Pictures that go to the agent with a card."""

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction

from admin_policy.errors import BadInput, NotFound, TooLarge
from admin_policy.models import User
from cards.history import log_event
from cards.models import Card, CardImage

MAX_IMAGES = 8
MAX_BYTES = 5 * 1024 * 1024
# Judged by content, and never SVG, which can hold a script.
SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF.{4}WEBP",
}


def attach(card: Card, content: bytes, *, actor: User) -> CardImage:
    with stored([content]) as names:
        return add(card, names[0], actor=actor)


@contextmanager
def stored(contents: Iterable[bytes]) -> Iterator[list[str]]:
    """Enter it before any transaction, which every other would wait for if storage were slow."""
    names: list[str] = []
    try:
        for content in contents:
            _require_room(len(names))
            names.append(_store(content))
        yield names
    except Exception:
        for name in names:
            if not CardImage.objects.filter(stored_as=name).exists():
                default_storage.delete(name)
        raise


@transaction.atomic
def add(card: Card, name: str, *, actor: User) -> CardImage:
    _require_room(card.images.count())
    log_event(card, "image added", actor=actor)
    return card.images.create(stored_as=name)


def _require_room(count: int) -> None:
    if count >= MAX_IMAGES:
        raise BadInput(f"a card takes at most {MAX_IMAGES} images")


def _store(content: bytes) -> str:
    if len(content) > MAX_BYTES:
        raise TooLarge(f"an image is larger than the limit of {MAX_BYTES >> 20} MiB")
    kind = next(
        (name for name, start in SIGNATURES.items() if re.match(start, content, re.DOTALL)), None
    )
    if kind is None:
        raise BadInput("an image must be a PNG, JPEG, GIF or WebP file")
    return default_storage.save(f"images/{uuid.uuid4().hex}.{kind}", ContentFile(content))


def find(card: Card, number: int) -> CardImage:
    image = card.images.filter(pk=number).first()
    if image is None:
        raise NotFound("image not found")
    return image


@transaction.atomic
def remove(card: Card, number: int, *, actor: User) -> None:
    discard(find(card, number))
    log_event(card, "image removed", actor=actor)


def discard(image: CardImage) -> None:
    transaction.on_commit(partial(default_storage.delete, image.stored_as))
    image.delete()
