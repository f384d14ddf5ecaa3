"""Recognising a model provider's usage limit, and when it resets. Times are Unix times."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

DEFAULT_WAIT = 5 * 60
LONGEST_WAIT = 8 * 24 * 3600
LONGEST_NOTICE = 500
LONGEST_REPLY = 20_000

LIMIT_CODES = (
    "usage_limit_reached",
    "rate_limit_exceeded",
    "rate_limit_error",
    "subscription_sharing_usage_limit_exceeded",
)
# Waiting does not help with these. Passing limits link to the billing page too, so not "billing".
PERMANENT = re.compile(
    r"insufficient[_ ](?:quota|balance|credits|funds)|usage_not_included|billing_\w+"
    r"|plan and billing details|credit balance|out of credits|request too large",
    re.I,
)
NOTICE = re.compile(
    r"[^\w\"'`]*(?:(?:stream )?error: |stream disconnected before completion: )*(?:"
    r"you(?:['\u2019]ve| have) (?:hit|reached) your (?:usage |session |weekly |rate )?limit"
    r"(?: for \S+)?(?:$|[.;!]| [·∙])"
    r"|(?:the |claude )?usage limit (?:has been )?reached(?:$|\.)"
    r"|rate limit (?:reached|exceeded)(?:$|\.|:| for \S+ (?:in organization|on) )"
    r"|exceeded retry limit, last status: 429)",
    re.I,
)
UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
AMOUNT = r"(\d{1,9}(?:\.\d+)?) ?(ms|d(?:ays?)?|h(?:ours?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)"
DELAY = re.compile(
    rf"(?:(?:try again|retry|resets?) (?:in|after)) ((?:{AMOUNT}(?![a-z]),? ?(?:and )?)+)", re.I
)
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
CLOCK = re.compile(
    r"(?:try again|resets?) (?:at )?"
    rf"(?:(?P<month>{'|'.join(MONTHS)})[a-z]* (?P<day>\d\d?)(?:st|nd|rd|th)?,? "
    r"(?:(?P<year>\d{4}),? )?(?:at )?)?"
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d))? ?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)


def limit_in_reply(status: int, headers: Mapping[str, str], body: str, now: float) -> float | None:
    """When the limit in an HTTP reply resets, or None if it is not one that passes by itself."""
    body = body[:LONGEST_REPLY]
    if status < 400 or status == 402 or PERMANENT.search(body):
        return None
    error = _error_in(body)
    if status != 429 and not any(error.get(key) in LIMIT_CODES for key in ("type", "code")):
        return None
    retry_after = next(
        (text for name, text in headers.items() if name.lower() == "retry-after"), ""
    )
    # A delay comes before a date, since it holds even if the two clocks differ.
    reset = (
        _after(error.get("resets_in_seconds"), now)
        or _after(error.get("resets_at"), 0)
        or _after(retry_after, now)
        or _http_date(retry_after)
        or _reset_in_words(body, now)
    )
    return _bounded(reset, now)


def limit_in_notice(text: str, now: float) -> float | None:
    """The same for an agent's last message, if it is a limit notice and nothing more."""
    notice = " ".join(text.split())
    if len(notice) > LONGEST_NOTICE or "\n\n" in text.strip():
        return None
    if not NOTICE.match(notice) or PERMANENT.search(notice):
        return None
    return _bounded(_reset_in_words(notice, now), now)


def _bounded(reset: float | None, now: float) -> float:
    # A time already past tells nothing, and resuming at once would only hit the limit again.
    if reset is None or reset < now:
        return now + DEFAULT_WAIT
    return min(reset, now + LONGEST_WAIT)


def _error_in(body: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": dict(error)} | dict(error):
                return error
    return {}


def _after(seconds: object, start: float) -> float | None:
    number = re.fullmatch(r"\d+(?:\.\d+)?", str(seconds).strip())
    return start + float(number[0]) if number else None


def _http_date(text: str) -> float | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _reset_in_words(text: str, now: float) -> float | None:
    if delay := DELAY.search(text):
        return now + sum(
            float(amount) * UNIT_SECONDS[unit if unit == "ms" else unit[0]]
            for amount, unit in re.findall(AMOUNT, delay[1].lower())
        )
    if clock := CLOCK.search(text):
        with suppress(ValueError, KeyError, OSError):  # No such date, or no such zone.
            return _clock_time(clock, now)
    return None


def _clock_time(clock: re.Match[str], now: float) -> float:
    today = datetime.fromtimestamp(now, ZoneInfo(clock["zone"]) if clock["zone"] else None)
    hour = int(clock["hour"]) % 12 + (12 if clock["half"].lower() == "p" else 0)
    moment = today.replace(hour=hour, minute=int(clock["minute"] or 0), second=0, microsecond=0)
    if clock["month"]:
        month = MONTHS.index(clock["month"].lower()) + 1
        year = int(clock["year"] or today.year + (month < today.month))
        moment = moment.replace(year=year, month=month, day=int(clock["day"]))
    elif today - moment > timedelta(hours=1):  # Less than that is a notice read late.
        moment += timedelta(days=1)
    return moment.timestamp()
