"""Naming a repo's container image."""

import pytest

from admin_policy.models import AuditEvent, Repo
from tests.support.repos import make_repo

DIGEST = "sha256:" + "ab" * 32


def name_image(person, source, **fields):
    return person.send("post", "/api/admin/repos", repo=str(source), **fields)


def stored(source):
    return Repo.objects.values_list("image", "image_revision").get(clone_url=str(source))


def test_an_image_is_read_as_people_type_it(owner, source):
    for typed, name in {
        " Python:3.13-Slim\r\n": "docker.io/library/python:3.13-Slim",
        "acme/dev": "docker.io/acme/dev:latest",
        "docker://GHCR.io/Acme/my_dev": "ghcr.io/acme/my_dev:latest",
        "registry:5000/dev:2": "registry:5000/dev:2",
        f"localhost/dev:2@{DIGEST}": f"localhost/dev@{DIGEST}",
        "/srv/My Images/dev.tar": "/srv/My Images/dev.tar",
        "": "",
    }.items():
        assert name_image(owner, source, image=typed).status_code == 201
        assert stored(source)[0] == name


@pytest.mark.parametrize("typed", ["--privileged", "dev image", "dir:/etc", "/a\0b", "a" * 501])
def test_what_is_not_an_image_is_refused(owner, source, typed):
    response = name_image(owner, source, image=typed)

    assert (response.status_code, "image" in response.json()["error"]) == (400, True)
    assert not Repo.objects.filter(clone_url=str(source)).exists()


def test_repos_share_an_images_revision_until_it_is_pulled_again(owner, source, tmp_path):
    other = make_repo(tmp_path / "other")
    name_image(owner, source, image="dev")
    first = stored(source)

    name_image(owner, source)
    name_image(owner, other, image="docker.io/library/dev")
    assert stored(source) == stored(other) == first

    name_image(owner, other, pullAgain=True)
    assert stored(source) == stored(other) != first
    assert AuditEvent.objects.filter(action="repo.image_chosen").count() == 3
