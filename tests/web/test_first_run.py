import pytest

from admin_policy.models import Credential, Repo


@pytest.fixture(autouse=True)
def _no_key(_deployment, settings):
    settings.OPENAI_API_KEY = ""


def take(person, step, **fields):
    return person.post("/app/start", {"step": step, **fields}, follow=True)


def test_an_owners_key_is_the_teams_and_a_maintainers_is_their_own(owner, maintainer):
    take(maintainer, "key", key="sk-own")
    assert "Save key" in owner.get("/app/start").text
    page = take(owner, "key", key=" sk-team\n")

    assert "Save key" not in page.text
    assert Credential.value_of(Credential.Kind.OPENAI) == "sk-team"
    assert Credential.value_of(Credential.Kind.OPENAI, maintainer.user) == "sk-own"


@pytest.mark.parametrize(
    ("kind", "agent"), [("ANTHROPIC_API_KEY", "claude"), ("GEMINI_API_KEY", "gemini")]
)
def test_a_key_whose_agent_is_missing_says_how_to_install_it(owner, repo, kind, agent):
    page = take(owner, "key", kind=kind, key="secret")

    assert f"crabfleet agents install {agent}<" in page.text
    assert "Start now" not in page.text


@pytest.mark.parametrize(
    ("key", "kind"), [(" sk-ant-api03-x", "ANTHROPIC_API_KEY"), ('"AIzaSyX"', "GEMINI_API_KEY")]
)
def test_another_providers_key_is_not_taken_for_openais(owner, key, kind):
    take(owner, "key", kind="", key=key)

    assert [each.kind for each in Credential.objects.all()] == [kind]


def test_a_refusal_names_the_cause_and_keeps_the_address_but_no_secret(owner, tmp_path):
    page = take(owner, "repo", address=str(tmp_path / "missing"), token="hush-hush")

    assert page.status_code == 400
    assert f'value="{tmp_path}/missing"' in page.text
    assert 'role="alert"' in page.text
    assert "hush-hush" not in page.text
    assert not Repo.objects.exists()
    assert "copy it again" in take(owner, "key", key="sk two").text


def test_the_board_offers_it_until_all_three_steps_are_taken(owner, source):
    take(owner, "key", key="sk-team")
    take(owner, "repo", address=str(source))
    assert "/app/start" in owner.get("/app").text

    owner.write_card(repo=f"local/{source.name}")
    assert "/app/start" not in owner.get("/app").text
