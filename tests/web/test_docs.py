"""The docs: that they are served, that their links lead somewhere, and their commands parse."""

import re
import shlex
from contextlib import suppress
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from typer._click.exceptions import BadOptionUsage, UsageError

from crabfleet import manual
from crabfleet.cli import trees
from crabfleet.cli.calls import Call
from crabfleet.crab import arguments
from crabfleet.crab.errors import Misused

PROJECT = Path(__file__).parents[2]
FILES = [PROJECT / "README.md", *sorted(PROJECT.glob("docs/*.md"))]
# At the start of a line, or after a prompt, a variable, `sudo`, `run:`, `=`, `-- ` or a pipe.
COMMAND = re.compile(
    r"(?:^|\$ |\$\(|run: |=|=\S+ |-- |[|&] |sudo (?:-u \S+ )?)(?:[\w./-]*/bin/)?(crab(?:fleet)? .*)"
)
END_OF_COMMAND = re.compile(r"\s+(?:#|\||&|[12]?>|<\s).*|\)\"$")
PLACEHOLDER = re.compile(r"[A-Z_…]+|<.+>|\$.+")


def tokens_of(file):
    for token in MarkdownIt("js-default").parse(file.read_text()):
        yield from token.children or [token]


def commands_in(file):
    """Each with whether it is whole. A sentence may name a command without its arguments."""
    for token in tokens_of(file):
        is_whole = token.type == "fence"
        if token.type == "code_inline" or (is_whole and token.info):
            for line in token.content.replace("\\\n", " ").splitlines():
                if found := COMMAND.search(line.strip()):
                    yield END_OF_COMMAND.sub("", found[1]), is_whole


def check_command(line, is_whole):
    program, *words = shlex.split(line.replace("[", "").replace("]", ""))
    if program == "crabfleet":
        check_words(command_tree(), [word for word in words if word != "…"], is_whole)
        return
    try:
        arguments.parse(arguments.take_json_flag(words)[1])
    except Misused as error:
        if is_whole or not re.match("name the tool|the following arguments", str(error)):
            raise


command_tree = cache(trees.local_tree)


def check_words(command, words, is_whole):
    """With Click's parser alone, as a flag's callback would act on it."""
    context = Call(command, **command.context_settings)
    context.meta["helping"] = True
    with suppress(*[] if is_whole else [BadOptionUsage]):
        given, rest, _ = command.make_parser(context).parse_args(list(words))
        for parameter in command.get_params(context):
            value = given.get(parameter.name)
            if is_whole and parameter.required and not value and "help" not in given:
                raise UsageError(f"{parameter.name} is missing")
            if isinstance(value, str) and not PLACEHOLDER.fullmatch(value):
                parameter.get_runtime_param().coerce(value, param=parameter, ctx=context)
        if rest and rest[0] in getattr(command, "commands", ()):
            check_words(command.commands[rest[0]], rest[1:], is_whole)
        elif rest and (hasattr(command, "commands") or not context.allow_extra_args):
            raise UsageError(f"{rest[0]} is not understood")


def test_every_link_and_anchor_resolves():
    broken, followed = [], 0
    for file in FILES:
        for token in tokens_of(file):
            address = urlsplit(token.attrs.get("href") or token.attrs.get("src") or "other:")
            if address.scheme:
                continue
            followed += 1
            target = file.parent / address.path if address.path else file
            if not target.exists() or address.fragment not in anchors_in(target):
                broken.append(f"{file.name}: {address.geturl()}")

    assert broken == []
    assert followed > 100


@cache
def anchors_in(file):
    page = file.suffix == ".md" and manual.read_page(file.stem, file.read_text())
    return {"", *(heading.anchor for heading in page.headings)} if page else {""}


def test_every_command_parses():
    commands = [(file, *each) for file in FILES for each in commands_in(file)]
    refused = []
    for file, line, is_whole in commands:
        try:
            check_command(line, is_whole)
        except (UsageError, Misused) as error:
            refused.append(f"{file.name}: {line}: {error}")

    assert refused == []
    assert len(commands) > 60


@pytest.mark.parametrize(
    "line",
    [
        "crabfleet lists",
        "crabfleet card new --wiat Fix",
        "crabfleet card diff",
        "crabfleet card diff CY-101 CY-102",
        "crabfleet up --port eighty",
        "crab entre",
    ],
)
def test_a_wrong_command_would_be_noticed(line):
    with pytest.raises((UsageError, Misused)):
        check_command(line, is_whole=True)


def test_every_page_is_served_to_anyone_and_listed_and_its_links_work(client):
    addresses = {"/docs/", *(f"/docs/{file.stem}" for file in FILES if file.stem != "README")}
    served = {address: client.get(address).text for address in addresses}

    for address, html in served.items():
        linked = set(re.findall(r'<(?:a [^>]*href|img src)="(?!https?:)([^"#]*)', html))
        assert linked - {"", "/app", "/static/crab.svg"} == addresses, address
        for page, anchor in re.findall(r'href="(/docs/[\w-]*|)#([^"]+)"', html):
            assert f'id="{anchor}"' in served[page or address], address
    assert '<h1 id="specification">' in served["/docs/spec"]
    assert client.get("/docs").url == "/docs/"
    assert client.get("/docs/no-such-page").status_code == 404


def test_a_page_that_the_index_leaves_out_is_listed_all_the_same(monkeypatch):
    added = manual.read_page("added", "# <b>New</b>\n\n## A `code`, too\n\n## A code too")
    pages = manual.pages() | {"added": added}
    monkeypatch.setattr(manual, "pages", lambda: pages)

    assert added in manual.contents()["More"]
    assert [heading.anchor for heading in added.headings[1:]] == ["a-code-too", "a-code-too-1"]
    assert "<b>" not in added.html
