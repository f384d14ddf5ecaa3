"""The gateway's rules. Names resolve through a stand-in, and only loopback is ever connected to."""

import asyncio
import json
from contextlib import nullcontext

import httpcore
import httpx
import pytest
from django.core.exceptions import ValidationError

from admin_policy.sandbox_settings import parse_hosts, parse_variables
from sessions.agents.installing import CannotInstall, install
from sessions.agents.packages import Package
from sessions.host.gateway import github_graphql, hosts, outbound
from sessions.host.gateway.downstream import HttpRefusal
from sessions.host.gateway.meter import UsageReader
from sessions.wire.orders import Egress
from tests.support.http import QuietHandler, StandIn

PUBLIC = "93.184.215.14"


@pytest.fixture
def names(monkeypatch):
    """What each name resolves to. A connection beyond loopback is recorded, and not made."""
    table, connect = {"dialled": []}, httpcore.AnyIOBackend.connect_tcp

    async def resolve(host):
        return table.get(host, [host])

    async def connect_tcp(self, host, *arguments, **options):
        table["dialled"].append(host)
        if host != "127.0.0.1":
            raise httpcore.ConnectError("not in a test")
        return await connect(self, host, *arguments, **options)

    monkeypatch.setattr(outbound, "resolve", resolve)
    monkeypatch.setattr(httpcore.AnyIOBackend, "connect_tcp", connect_tcp)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    return table


def get(url, **options):
    async def get():
        outbound.client_for.cache_clear()
        try:
            async with outbound.fetch("GET", url, httpx.Headers(), b"", **options) as response:
                return (await response.aread()).decode()
        except HttpRefusal as refusal:
            return refusal.status

    return asyncio.run(get())


class Site(QuietHandler):
    def do_GET(self):
        if self.path == "/onward":
            self.answer(302, "text/plain", b"", Location="http://inside.test/")
        else:
            self.answer(200, "text/plain", self.path.encode())


@pytest.mark.parametrize(
    "address",
    ["10.1.2.3", "127.0.0.1", "169.254.169.254", "100.64.0.1", "0.0.0.0", "::1", "::ffff:10.0.0.1"],
)
def test_a_private_address_is_refused_after_resolution(names, address):
    names["innocent.test"] = [address]

    assert (get("https://innocent.test/"), names["dialled"]) == (403, [])


def test_only_an_address_that_was_checked_is_dialled(names):
    names["mixed.test"], names["inside.test"] = ["10.0.0.1", PUBLIC], ["10.0.5.7"]
    get("https://mixed.test/")
    get("https://inside.test/", networks=["10.0.5.0/24"])

    assert names["dialled"] == [PUBLIC, "10.0.5.7"]


def test_a_redirect_is_checked_even_from_a_mirror_or_a_package_host(names):
    names["inside.test"] = ["10.0.0.1"]
    with StandIn(Site) as site:
        assert get(f"{site.url}/onward", trusted=True, follow=True) == 403
        assert get(f"{site.url}/onward", own_networks=["0.0.0.0/0"], follow=True) == 403

    assert set(names["dialled"]) == {"127.0.0.1"}


def test_the_machines_own_proxy_is_used_but_not_for_private_addresses(names, monkeypatch):
    names["outside.test"], names["inside.test"] = [PUBLIC], ["10.0.0.1"]
    with StandIn(Site) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)

        assert get("http://outside.test/a") == "http://outside.test/a"
        assert get("http://inside.test/a") == 403


@pytest.mark.parametrize(
    ("origin", "added"),
    [
        ("https://api.example.com", True),
        ("https://a.b.example.org", True),
        ("http://10.0.5.9:3000", True),
        ("https://staging.test:8443", True),
        ("https://staging.test", False),
        ("https://api.example.com:22", False),
        ("https://example.org", False),
        ("https://notexample.org", False),
        ("https://api.example.com.evil.test", False),
    ],
)
def test_hosts_as_an_owner_types_them(origin, added):
    typed = " HTTPS://API.example.com/v1 , *.example.org.\r\n10.0.5.1/24 # lab\nstaging.test:8443"
    patterns, networks = parse_hosts(typed)
    egress = Egress(models={}, registry_mirrors={}, hosts=patterns, networks=networks)

    assert hosts.is_added(origin, egress) is added


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((parse_hosts, text) for text in ("*", "ex*mple.com", "10.0.0.0/99", "a@b.com")),
        *((parse_variables, text) for text in ("no value", "A='open", "https_proxy=x", "1A=b")),
    ],
)
def test_a_bad_host_or_variable_is_refused(parse, text):
    with pytest.raises(ValidationError):
        parse(text)


OURS = 'repository(owner: "Acme", name: "demo")'


@pytest.mark.parametrize(
    "query",
    [
        '{ repository(owner: "acme", name: "secret") { name } }',
        'query($name: String = "secret") { repository(owner: "acme", name: $name) { name } }',
        f'{{ a: {OURS} {{ name }} b: repository(owner: "x", name: "y") {{ name }} }}',
        f"{{ {OURS} {{ owner {{ repositories {{ nodes {{ name }} }} }} }} }}",
        f'{{ {OURS} {{ owner {{ repository(name: "secret") {{ description }} }} }} }}',
        f"{{ {OURS} {{ parent {{ issues {{ nodes {{ body }} }} }} }} }}",
        f"{{ {OURS} {{ ...A }} }} fragment A on X {{ owner {{ ... {{ issues {{ id }} }} }} }}",
        f"{{ {OURS} {{ name: tempCloneToken }} }}",
        '{ search(query: "x", type: ISSUE) { issueCount } }',
        'mutation { mergePullRequest(input: {pullRequestId: "x"}) { clientMutationId } }',
        'mutation { createIssue(input: {repositoryId: "x", projectIds: ["y"]}) { issue { id } } }',
    ],
)
def test_graphql_cannot_leave_the_repo(query):
    with pytest.raises(github_graphql.NotAllowed):
        github_graphql.inspect(query, {}, "acme/demo")


@pytest.mark.parametrize(
    ("terms", "allowed"),
    [
        ('label:"good first issue" repo:Acme/demo state:open type:issue', True),
        ("( label:bug OR author:@me ) repo:acme/demo type:pr", True),
        ("repo:acme/demo repo:acme/secret", False),
        ("repo:acme/demo org:acme", False),
        ("repo:acme/demo OR password", False),
        ("NOT repo:acme/demo", False),
        ("-repo:acme/demo", False),
        ("-( repo:acme/demo )", False),
        ('"x repo:acme/demo x"', False),
        ("repo:acme/demo-private", False),
    ],
)
def test_a_search_is_held_to_the_repo(terms, allowed):
    query = "query($q: String!) { search(query: $q, type: ISSUE) { nodes { title } } }"
    with nullcontext() if allowed else pytest.raises(github_graphql.NotAllowed):
        assert not github_graphql.inspect(query, {"q": terms}, "acme/demo").writes


def test_a_chat_completions_usage_is_counted_however_it_is_split():
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 2,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    events = [{"model": "m", "usage": None}, {"model": "m", "usage": usage}]
    reader = UsageReader("text/event-stream")
    for byte in "".join(f"data: {json.dumps(each)}\r\n\r\n" for each in events).encode():
        reader.feed(bytes([byte]))

    counted = reader.take()
    assert (counted.input_tokens, counted.cached_tokens, counted.output_tokens) == (9, 4, 2)
    assert reader.take() is None


def test_a_download_that_is_not_the_pinned_one_installs_nothing(tmp_path):
    with (
        StandIn(Site) as registry,
        pytest.raises(CannotInstall, match="not the file that was pinned"),
    ):
        install(Package("agent", "1.0.0", "AAAA"), tmp_path, registry.url)

    assert list(tmp_path.iterdir()) == []
