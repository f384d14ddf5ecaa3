import uuid
from types import SimpleNamespace

import pytest

from admin_policy.github import client
from tests.support.github import GitHub

SECONDARY = b'{"message": "You have exceeded a secondary rate limit."}'


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=1_800_000_000, time=lambda: clock.now)
    monkeypatch.setattr(client, "time", clock)
    return clock


@pytest.fixture
def pause(settings, tmp_path, clock):
    """Makes a call that GitHub limits, and gives the seconds until the next may be made."""
    with GitHub(tmp_path) as github:
        settings.GITHUB_API_URL = github.url
        with client.GitHub(f"gho_{uuid.uuid4().hex}") as caller:

            def pause(headers=None):
                github.trouble = ("/user", 403, "application/json", SECONDARY, headers or {})
                with pytest.raises(client.RateLimited) as limited:
                    caller.one("/user")
                return limited.value.until - clock.now

            yield pause


def test_a_limit_that_keeps_returning_doubles_the_pause_up_to_an_hour(pause, clock):
    pauses = []
    for _ in range(8):
        pauses.append(pause())
        clock.now += pauses[-1]

    assert pauses == [60, 120, 240, 480, 960, 1920, 3600, 3600]


def test_asking_during_a_pause_does_not_lengthen_it(pause, clock):
    pause()
    clock.now += 10

    assert pause() == 50


def test_after_a_calm_the_pause_is_a_minute_again(pause, clock):
    for _ in range(2):
        clock.now += pause()
    clock.now += client.CALM_SECONDS

    assert pause() == 60


def test_a_time_that_github_names_is_kept(pause, clock):
    clock.now += pause()

    assert pause({"Retry-After": "9"}) == 10
