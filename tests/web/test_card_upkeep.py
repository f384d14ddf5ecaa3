"""Images, archiving and deleting."""

import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile

from cards.models import Card, CardImage
from tests.support.repos import PNG


def test_an_image_from_the_form_is_served_as_what_it_is(owner, repo):
    picture = SimpleUploadedFile("shot.html", PNG + bytes(4_000_000), "text/html")
    owner.post("/app/cards/new", {"repo": "acme/demo", "prompt": "Like so", "images": picture})

    reply = owner.get(f"/app/cards/{Card.objects.get().key}/images/{CardImage.objects.get().pk}")

    assert (reply["Content-Type"], reply.getvalue()[: len(PNG)]) == ("image/png", PNG)


@pytest.mark.parametrize(
    ("content", "error"), [(b"<svg onload=alert(1)>", "must be a PNG"), (PNG * 80_000, "larger")]
)
def test_what_is_no_usable_image_is_refused_and_makes_no_card(owner, repo, content, error):
    picture = SimpleUploadedFile("a.png", content, "image/png")

    reply = owner.post("/app/cards/new", {"repo": "acme/demo", "prompt": "Mine", "images": picture})

    assert error in reply.text
    assert "Mine" in reply.text
    assert not Card.objects.exists()


def test_an_archived_card_leaves_the_board_and_the_inbox_and_comes_back(owner, host, running):
    key, session = running()
    assert owner.send("post", f"/api/cards/{key}/actions", action="archive").status_code == 400
    host.end(session)

    def places():
        paths = ["/app", "/api/inbox", "/api/state", "/app?filter=archived"]
        return [f'{key}"' in owner.get(path).text for path in paths]

    owner.act(key, "archive")
    assert places() == [False, False, False, True]
    owner.act(key, "unarchive")
    assert places() == [True, True, True, False]


def test_deleting_keeps_the_session_and_frees_what_waited(
    owner, host, running, django_capture_on_commit_callbacks
):
    key, session = running()
    owner.post(f"/api/cards/{key}/images", PNG, "image/png")
    stored = CardImage.objects.get().stored_as
    waiting = owner.act(owner.write_card(dependsOn=[key]), "start")["id"]
    assert owner.delete(f"/api/cards/{key}").status_code == 400
    host.end(session)

    with django_capture_on_commit_callbacks(execute=True):
        owner.ok("delete", f"/api/cards/{key}")

    assert owner.get(f"/api/cards/{key}").status_code == 404
    assert owner.get(f"/app/sessions/{session}").status_code == 200
    assert owner.card(waiting)["lane"] == "Running"
    assert not default_storage.exists(stored)
