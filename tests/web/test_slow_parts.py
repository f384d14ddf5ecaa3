"""What is slow or large elsewhere must not hold up, or fill, this server."""

import asyncio
import gzip

import httpx
import pytest
from django.core.files.storage import Storage, default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from cards.models import CardImage
from sessions.host.gateway import outbound
from sessions.host.gateway.downstream import HttpRefusal

PNG = b"\x89PNG\r\n\x1a\n"


def test_a_forms_images_are_stored_before_its_transaction(owner, repo, monkeypatch):
    depths, save = [], Storage.save

    def noting(*arguments):
        depths.append(len(connection.atomic_blocks))
        return save(*arguments)

    def send(*contents):
        uploads = [SimpleUploadedFile("a.png", content) for content in contents]
        form = {"repo": "acme/demo", "prompt": "Fix it", "images": uploads}
        return owner.post("/app/cards/new", form)

    monkeypatch.setattr(Storage, "save", noting)
    assert "must be a PNG" in send(PNG, b"text").text
    send(PNG)

    assert depths == [len(connection.atomic_blocks)] * 2
    kept = [f"images/{name}" for name in default_storage.listdir("images")[1]]
    assert kept == [CardImage.objects.get().stored_as]


def test_the_gateway_reads_a_reply_only_up_to_its_limit(monkeypatch):
    monkeypatch.setattr(outbound, "MAX_REPLY", 1000)

    def read(size):
        response = httpx.Response(
            200,
            headers={"content-encoding": "gzip"},
            stream=httpx.ByteStream(gzip.compress(b"x" * size)),
            request=httpx.Request("GET", "http://localhost/"),
        )
        return asyncio.run(outbound.read_whole(response))

    assert read(1000) == b"x" * 1000
    with pytest.raises(HttpRefusal, match="more than the limit"):
        read(1001)
