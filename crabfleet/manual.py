"""The Markdown files in docs/, as pages of this site."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from urllib.parse import urlsplit

from django.conf import settings
from django.urls import reverse
from django.utils.safestring import SafeString
from markdown_it import MarkdownIt
from markdown_it.token import Token

INDEX = "README"
UNLISTED = "More"

_markdown = MarkdownIt("js-default")


@dataclass(frozen=True)
class Heading:
    level: int
    text: str
    anchor: str


@dataclass(frozen=True)
class Link:
    target: str
    section: str


@dataclass(frozen=True)
class Page:
    name: str
    headings: list[Heading]
    links: list[Link]
    html: SafeString

    @property
    def title(self) -> str:
        return self.headings[0].text if self.headings else self.name

    def get_absolute_url(self) -> str:
        return _url_of(self.name)


@cache
def pages() -> dict[str, Page]:
    files = sorted((settings.ASSETS_DIR / "docs").glob("*.md"))
    return {file.stem: read_page(file.stem, file.read_text("utf-8")) for file in files}


def contents() -> dict[str, list[Page]]:
    """In the index's sections and order, and then whatever it leaves out."""
    unplaced = {f"{name}.md": page for name, page in pages().items() if name != INDEX}
    sections: dict[str, list[Page]] = {}
    for link in pages()[INDEX].links:
        if link.section and link.target in unplaced:
            sections.setdefault(link.section, []).append(unplaced.pop(link.target))
    return sections | ({UNLISTED: list(unplaced.values())} if unplaced else {})


def read_page(name: str, source: str) -> Page:
    tokens = _markdown.parse(source)
    headings: list[Heading] = []
    links: list[Link] = []
    anchors_used: Counter[str] = Counter()
    section = ""
    for token, content in pairwise([*tokens, Token("end", "", 0)]):
        if token.type == "heading_open":
            text = _text_of(content)
            token.attrs["id"] = anchor = _anchor_for(text, anchors_used)
            headings.append(Heading(int(token.tag[1]), text, anchor))
            section = text if token.tag == "h2" else section
        elif token.type == "table_open":
            token.attrs["tabindex"] = 0  # A wide one scrolls, which keys must be able to do.
        for child in token.children or []:
            if child.type == "link_open":
                links.append(Link(str(child.attrs["href"]), section))
                _point_at_site(child)
    html = _markdown.renderer.render(tokens, _markdown.options, {})
    return Page(name, headings, links, SafeString(html.replace("<pre>", '<pre tabindex="0">')))


def _url_of(name: str) -> str:
    return reverse("docs") if name == INDEX else reverse("docs", args=[name])


def _text_of(inline: Token) -> str:
    return "".join(child.content for child in inline.children or [])


def _anchor_for(heading: str, used: Counter[str]) -> str:
    """As GitHub makes them, so that one link works in both places."""
    slug = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
    used[slug] += 1
    return slug if used[slug] == 1 else f"{slug}-{used[slug] - 1}"


def _point_at_site(link: Token) -> None:
    address = urlsplit(str(link.attrs["href"]))
    if address.scheme:
        link.attrs["rel"] = "noreferrer"
    elif page := re.fullmatch(r"([\w-]+)\.md", address.path):
        link.attrs["href"] = address._replace(path=_url_of(page[1])).geturl()
    elif address.path:  # A file of the source tree, which is not served.
        del link.attrs["href"]
