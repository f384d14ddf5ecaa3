import json
import time
from datetime import UTC, datetime

import pytest

from sessions.agents.limits import limit_in_notice, limit_in_reply

NOW = datetime(2026, 7, 1, 12, tzinfo=UTC).timestamp()
HOUR, DAY = 3600, 86400
HIT = "You've hit your usage limit. Upgrade to Pro (https://openai.com/chatgpt/pricing) or "


@pytest.fixture(autouse=True)
def two_hours_east():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


def error(**fields):
    return json.dumps({"error": fields})


@pytest.mark.parametrize(
    ("headers", "body", "wait"),
    [
        ({"Retry-After": "30"}, "", 30),
        ({"retry-after": "Wed, 01 Jul 2026 13:00:00 GMT"}, "", HOUR),
        ({"retry-after": "nan"}, "[]", 300),
        ({"retry-after": "99999999"}, "", 8 * DAY),
        ({"retry-after": "1"}, error(type="usage_limit_reached", resets_at=NOW + DAY), DAY),
        ({}, error(type="usage_limit_reached", resets_in_seconds=90), 90),
        ({}, error(type="usage_limit_reached", resets_at=5), 300),
        ({}, error(message="Please try again in 6m0s. See /account/billing."), 360),
        ({}, error(message="Please try again in 1.5s."), 1.5),
        ({}, error(message="Please try again in 250ms."), 0.25),
        ({}, "<html>Too Many Requests</html>", 300),
    ],
)
def test_a_429_says_when_it_resets(headers, body, wait):
    assert limit_in_reply(429, headers, body, NOW) == NOW + wait


def test_a_named_limit_counts_under_another_status():
    assert limit_in_reply(403, {}, error(type="usage_limit_reached"), NOW) == NOW + 300


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, error(type="insufficient_quota")),
        (429, error(code="billing_hard_limit_reached")),
        (429, error(code="rate_limit_exceeded", message="Request too large for gpt-5")),
        (200, error(type="usage_limit_reached")),
        (503, "Try again in 5s"),
    ],
)
def test_other_replies_are_not_limits(status, body):
    assert limit_in_reply(status, {"Retry-After": "5"}, body, NOW) is None


@pytest.mark.parametrize(
    ("text", "wait"),
    [
        (f"■ {HIT}try again in 5 days 22 hours 11\nminutes.", 5 * DAY + 22 * HOUR + 660),
        (f"{HIT}try again at Jul 5th, 2026 8:19 PM.", 4 * DAY + 6 * HOUR + 19 * 60),
        (f"{HIT}try again at Aug 5th, 2026 8:19 PM.", 8 * DAY),
        (f"{HIT}try again at Feb 31st, 2026 8:19 PM.", 300),
        (f"{HIT}try again later.", 300),
        ("You\u2019ve hit your usage limit. Try again at 3:05 PM.", HOUR + 300),
        ("You've hit your usage limit. Try again at 12:00 AM.", 10 * HOUR),
        ("You've hit your usage limit. Try again at 1:59 PM.", 300),
        ("You've hit your session limit · resets 10pm (Asia/Tokyo)", HOUR),
        ("Rate limit reached for gpt-5 in organization org-1 on RPM. Try again in 20s.", 20),
        ("exceeded retry limit, last status: 429 Too Many Requests", 300),
    ],
)
def test_a_notice_says_when_it_resets(text, wait):
    assert limit_in_notice(text, NOW) == NOW + wait


@pytest.mark.parametrize(
    "text",
    [
        "",
        "I added a banner: You've hit your usage limit. Try again in 2 hours.",
        '"You\'ve hit your usage limit." now shows on the page.',
        "Rate limit exceeded errors now say to try again in 5 minutes.",
        "You've hit your usage limit.\n\nThat is the new wording, and the tests pass.",
        "Quota exceeded. Check your plan and billing details.",
    ],
)
def test_talk_about_limits_is_not_a_notice(text):
    assert limit_in_notice(text, NOW) is None
