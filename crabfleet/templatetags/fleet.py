"""Tags and filters that every template can use."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import Any

from django import template
from django.conf import settings
from django.utils import timezone
from django.utils.html import format_html
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from admin_policy.errors import Unavailable
from admin_policy.repos import github_token
from cards.display import card_standing, run_standing
from cards.models import Card, Run
from crabfleet.first_run import FirstRun
from sessions.access import Access, access_level
from sessions.display import session_standing
from sessions.models import Session

register = template.Library()

AGE_UNITS = {"d": 86400, "h": 3600, "m": 60}


@register.simple_tag
def label() -> str:
    return str(settings.LABEL)


@register.simple_tag
def product_url() -> str:
    return str(settings.PRODUCT_URL)


@register.simple_tag(takes_context=True)
def my_rights(context: template.Context, session: Session | None) -> dict[str, bool]:
    """Which controls to show. The actions behind them check for themselves."""
    level = access_level(context["user"], session) if session else Access.NONE
    return {each.name.lower(): level >= each for each in Access}


@register.simple_tag(takes_context=True)
def first_run(context: template.Context) -> FirstRun:
    return FirstRun(context["user"])


@register.filter
def gets_pull_request(card: Card) -> bool:
    """With no token, even a repo on GitHub only has its branch pushed."""
    with suppress(Unavailable):  # The token cannot be read, which approving will say.
        return bool(github_token(card.repo, card.owner)[0])
    return True


@register.simple_tag
def badge(subject: Card | Run | Session) -> SafeString:
    if isinstance(subject, Card):
        word, tone = card_standing(subject)
    else:
        word, tone = (
            run_standing(subject) if isinstance(subject, Run) else session_standing(subject)
        )
    return format_html('<span class="badge {}">{}</span>', tone, word)


@register.filter
def ago(moment: datetime) -> SafeString:
    seconds = (timezone.now() - moment).total_seconds()
    ages = (
        f"{seconds // size:.0f}{unit} ago" for unit, size in AGE_UNITS.items() if seconds >= size
    )
    exact = f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return format_html('<time title="{}">{}</time>', exact, next(ages, "just now"))


@register.filter
def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def _link(self: RendererHTML, tokens: Sequence[Token], index: int, *arguments: Any) -> str:
    """Agents link to files in their sandbox, which would read as addresses on this site."""
    token = tokens[index]
    if str(token.attrs["href"]).startswith(("https://", "http://")):
        token.attrs |= {"rel": "noreferrer nofollow", "target": "_blank"}
    else:
        del token.attrs["href"]
    return self.renderToken(tokens, index, *arguments)


# HTML in the text stays text, and no image is fetched.
_markdown = MarkdownIt("js-default", {"breaks": True}).disable("image")
_markdown.add_render_rule("link_open", _link)


@register.filter
@lru_cache(maxsize=256)
def markdown(text: str) -> SafeString:
    return SafeString(_markdown.render(text))


@register.filter
def get(mapping: dict[Any, Any], key: Any) -> Any:
    return mapping.get(key)


@register.filter
def web_link(url: str) -> str:
    """For addresses that come from outside: anything but a web page becomes no link at all."""
    return url if url.startswith(("https://", "http://")) else ""
