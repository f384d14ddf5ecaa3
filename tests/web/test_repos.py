import socket

import pytest

from admin_policy.addresses import parse_address
from admin_policy.models import AuditEvent, Credential, Policy, Repo
from tests.support.github import TOKEN
from tests.support.repos import git, make_repo


def enable(person, **fields):
    return person.send("post", "/api/admin/repos", **fields)


@pytest.mark.parametrize(
    ("typed", "name", "url"),
    [
        (" Acme/Demo\n", "acme/demo", "https://github.com/acme/demo.git"),
        ("https://GitHub.com/Acme/Demo.git/", "acme/demo", "https://github.com/acme/demo.git"),
        ("github.com/acme/demo", "acme/demo", "https://github.com/acme/demo.git"),
        ("git@github.com:Acme/Demo.git", "acme/demo", "git@github.com:Acme/Demo.git"),
        (
            "https://git.test/group/sub_group/My App.git",
            "sub-group/my-app",
            "https://git.test/group/sub_group/My App.git",
        ),
        ("ssh://git@git.test:2222/demo", "git-test/demo", "ssh://git@git.test:2222/demo"),
        ("https://me:secret@git.test/a/b", "a/b", "https://git.test/a/b"),
    ],
)
def test_addresses_are_read_as_people_paste_them(typed, name, url):
    address = parse_address(typed)

    assert (address.name, address.url) == (name, url)


@pytest.mark.parametrize("form", ["{}", "{}/", "{}/.git", "file://{}", ' "{}" '])
def test_a_local_path_is_named_after_its_directory(owner, tmp_path, form):
    path = make_repo(tmp_path / "My Project")

    response = enable(owner, repo=form.format(path))

    assert (response.status_code, response.json()["repos"]) == (201, ["local/my-project"])
    assert Repo.objects.get().clone_url == str(path)


def test_what_cannot_be_used_is_refused_with_the_cause(owner, tmp_path, settings, github):
    settings.GITHUB_SERVER_URL = github.url
    whole = make_repo(tmp_path / "whole")
    git(whole, "config", "uploadpack.allowFilter", "true")
    git(tmp_path, "clone", "--quiet", "--filter=blob:none", f"file://{whole}", "partial")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for fields, cause in [
            ({}, "repo is required"),
            ({"repo": "just-a-word"}, "is not owner/name, a git URL, or a path"),
            ({"repo": "ext::sh -c true"}, "is not owner/name, a git URL, or a path"),
            ({"repo": "ftp://git.test/a/b"}, "starts with one of https"),
            ({"repo": "/no/such/place"}, "there is no directory /no/such/place"),
            ({"repo": str(tmp_path)}, "does not appear to be a git repository"),
            ({"repo": str(make_repo(tmp_path / "empty", files={}))}, "it is empty"),
            ({"repo": str(tmp_path / "partial")}, "it is a partial clone"),
            ({"repo": "acme/unknown"}, "it does not exist, or it is private and needs a token"),
            ({"repo": "acme/unknown", "token": TOKEN}, "not found"),
            ({"repo": f"http://127.0.0.1:{closed.getsockname()[1]}/a/b"}, "onnect"),
            ({"repo": "not a name", "cloneUrl": str(tmp_path)}, "repo must be owner/name"),
        ]:
            response = enable(owner, **fields)
            assert (response.status_code, cause in response.json()["error"]) == (400, True), (
                response.json()
            )
    assert not Repo.objects.exists()


def test_a_token_is_kept_encrypted_and_apart_from_the_url(owner, source, github):
    github.publish("acme/with-token", source)
    url = f"{github.url}/acme/with-token.git"

    assert enable(owner, repo=url.replace("://", f"://me:{TOKEN}@")).status_code == 201

    assert Repo.objects.get().remote().branches().choose() == "main"
    assert TOKEN not in str([*Repo.objects.values(), *AuditEvent.objects.values()])
    assert TOKEN not in owner.get(f"/admin/admin_policy/repo/{Repo.objects.get().pk}/change/").text


def test_the_github_token_goes_to_github_alone(owner, source, settings, github):
    github.publish("acme/elsewhere", source)
    settings.GITHUB_TOKEN = TOKEN

    assert enable(owner, repo=f"{github.url}/acme/elsewhere.git").status_code == 400
    settings.GITHUB_SERVER_URL = github.url
    assert enable(owner, repo="acme/elsewhere").status_code == 201


def test_a_second_repo_does_not_silently_take_a_name(owner, tmp_path):
    first, second = (make_repo(tmp_path / parent / "app") for parent in "ab")
    enable(owner, repo=str(first))

    assert enable(owner, repo=str(second)).status_code == 409
    assert enable(owner, repo="local/app-2", cloneUrl=str(second)).json()["repos"] == [
        "local/app",
        "local/app-2",
    ]


@pytest.mark.parametrize("spelling", ["acme/demo", "Acme%2FDemo"])
def test_disabling_keeps_history_and_enabling_again_keeps_the_address(owner, repo, spelling):
    card = owner.write_card()

    state = owner.delete(f"/api/admin/repos/{spelling}").json()

    assert (state["repos"], [each["id"] for each in state["cards"]]) == ([], [card])
    refusal = owner.send("post", f"/api/cards/{card}/actions", action="start")
    assert (refusal.status_code, refusal.json()["error"]) == (
        403,
        "repo blocked by allowlist: acme/demo",
    )
    assert enable(owner, repo="acme/demo").json()["repos"] == ["acme/demo"]
    assert Repo.objects.get().clone_url == repo.clone_url


def test_a_local_default_branch_does_not_follow_what_is_checked_out(owner, host, source, running):
    git(source, "switch", "--quiet", "--create", "experiment")

    assert host.order(running()[1]).json()["job"]["usual_branch"] == "main"


def test_admin_checks_a_repo_too(owner, source):
    refused = owner.post("/admin/admin_policy/repo/add/", {"address": "/no/such/place"})
    assert "there is no directory" in refused.text
    assert 'value="/no/such/place"' in refused.text

    owner.post("/admin/admin_policy/repo/add/", {"address": str(source), "alias": "Team/App"})
    change = f"/admin/admin_policy/repo/{Repo.objects.get(name='team/app').pk}/change/"
    assert (
        "it has no branch “trunk”"
        in owner.post(change, {"default_branch": "trunk", "enabled": "on"}).text
    )
    owner.post(change, {"default_branch": "main"})
    assert not Repo.objects.get().enabled


def test_a_key_entered_in_admin_replaces_the_last_and_is_never_shown(
    owner, host, running, settings
):
    for secret in ("sk-first", ' "sk-second"\n'):
        response = owner.post(
            "/admin/admin_policy/credential/add/",
            {"kind": "OPENAI_API_KEY", "secret": secret},
            follow=True,
        )
    _, session = running()

    assert host.order(session).json()["egress"]["models"]["openai"]["key"] == "sk-second"
    assert "sk-second" not in response.text + str(list(Credential.objects.values()))

    settings.ENCRYPTION_KEY = "another"
    card = owner.act(owner.write_card(), "start")
    host.order(card["run"]["sessionId"])
    assert "encrypted with another key" in owner.card(card["id"])["run"]["error"]


def test_policy_is_replaced_whole_and_bad_values_change_nothing(owner):
    def policy(state):
        return state["cap"], state["retention"], state["merge"]

    assert policy(
        owner.ok("put", "/api/admin/policy", cap=" 3", retention=60, merge="Disabled")
    ) == (3, "60", "disabled")
    for bad in (
        {"cap": 0},
        {"cap": 201},
        {"cap": 2.5},
        {"cap": True},
        {"retention": "7"},
        {"merge": "always"},
    ):
        assert next(iter(bad)) in owner.send("put", "/api/admin/policy", **bad).json()["error"]
    assert Policy.current().cap == 3
    assert policy(owner.ok("put", "/api/admin/policy")) == (20, "30", "guarded")
    assert "Cap" in owner.get("/admin/admin_policy/policy/", follow=True).text
