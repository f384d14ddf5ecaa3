"""Several people on one terminal, through real sockets."""

import json
import re
import time

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from admin_policy.sockets import RECHECK_SECONDS
from tests import access_table as table
from tests.desktop.support.fleet import publish
from tests.support.model import say, user_messages
from tests.support.server import Server
from tests.support.terminal import ERROR, EVENT, GRANTED, RESIZE, REVOKED, Terminal, u32

COUNT_QUERIES = """
import sys
if "crabfleet.webserver" in sys.orig_argv:
    from django.db.backends.utils import CursorWrapper
    log = open({log!r}, "ab", buffering=0)
    def execute(*arguments, execute=CursorWrapper.execute):
        log.write(b".")
        return execute(*arguments)
    CursorWrapper.execute = execute
"""
SHARE_REVOKED = (ERROR, {"error": "terminal share revoked"})


@pytest.fixture
def shell(server, repo):
    with server.shell(repo) as shell:
        yield shell


def grant(server, session, login, role):
    server.call("POST", f"/api/interactive-sessions/{session}/grants", principal=login, role=role)


def link_query(server, session):
    url = server.call("POST", f"/api/interactive-sessions/{session}/actions", action="share_link")[
        "shareUrl"
    ]
    return f"?shareSession={session}&{url.partition('?')[2]}"


def next_of(terminal, kind, **wanted):
    while True:
        found, content = terminal.reply()
        if found == kind and wanted.items() <= content.items():
            return content


def test_every_socket_row_of_the_access_table_holds(server, repo):
    roles = {"viewer": "viewer", "admin": "owner"}
    people = {
        name: server.as_person(name, roles.get(name, "maintainer")) for name in table.CAST[:6]
    }
    owner = people["owner"]
    session = owner.open_session(repo, command="cat", runtime="crabbox")
    publish(owner, session)
    # No address range is allowed, so its socket opens and dials nothing.
    columns = "id, owner_id, name, address, mac, wake_address, wakes_when_opened"
    row = "9000, id, 'x', '127.0.0.1:1', '', '', false FROM admin_policy_user"
    row += " WHERE login = 'owner'"
    server.in_database(f"INSERT INTO relays_saveddesktop ({columns}) SELECT {row}")
    for login, role in {
        "controller": "controller",
        "viewer": "viewer",
        "lapsed": "controller",
    }.items():
        grant(owner, session, login, role)
    lapsed = "SELECT id FROM admin_policy_user WHERE login = 'lapsed'"
    server.in_database(
        f"UPDATE fleet_sessions_grant SET expires_at = '2020-01-01' WHERE user_id = ({lapsed})",
    )
    link = link_query(owner, session)

    def verdict(path, who):
        path = re.sub("<.+?>", session, path.replace("<int:pk>", "9000"))
        url = f"ws://127.0.0.1:{server.port}/{path}{link if who == 'link' else ''}"
        headers = {"Cookie": people[who].api.headers["Cookie"]} if who in people else {}
        try:
            if "terminal" not in path:
                with connect(url, additional_headers=headers, proxy=None):
                    return "R"
            with Terminal(url, session, additional_headers=headers) as terminal:
                if terminal.subscribe() == (ERROR, {"error": "interactive session not found"}):
                    return "N"
                terminal.type("x")
                return {"input-accepted": "T", "input-rejected": "R"}[terminal.reply()[1]["type"]]
        except InvalidStatus as refusal:
            return {401: "S", 404: "N"}[refusal.response.status_code]

    found = {path: "".join(verdict(path, who) for who in table.CAST) for path in table.SOCKETS}

    owner.stop_everything()
    assert found == table.SOCKETS


def test_a_viewer_can_neither_type_nor_resize_until_given_control(server, shell):
    guest = server.as_person("guest", "viewer")
    grant(server, shell.session, "guest", "viewer")

    with guest.terminal(shell.session) as watching:
        assert watching.subscribe(cols=20, rows=12)[1]["canInput"] is False
        watching.send(RESIZE, u32(30, 15))
        watching.type("touch typed\r")
        assert watching.reply()[1]["type"] == "input-rejected"
        assert shell.run("stty size; ls typed 2>/dev/null")[0] == "30 100"

        guest.act_on_session(shell.session, "request_control")
        server.act_on_session(shell.session, "approve_control")
        assert watching.reply() == (GRANTED, {"canInput": True})
        watching.output.clear()
        assert watching.run("echo mine")[0] == "mine"

        server.act_on_session(shell.session, "revoke_control")
        assert next_of(watching, REVOKED) == {
            "canInput": False,
            "error": "terminal control revoked",
        }
        watching.type("x")
        assert watching.reply()[1]["type"] == "input-rejected"


@pytest.mark.parametrize(
    "how", ["grant revoked", "link replaced", "link turned off", "token revoked", "signed out"]
)
def test_revocation_reaches_an_open_terminal_without_waiting_for_the_periodic_check(
    server, shell, how
):
    session, guest = shell.session, server.as_person("guest", "viewer")
    grant(server, session, "guest", "controller")
    token = guest.call("POST", "/api/tokens", name=how)
    url = f"ws://127.0.0.1:{server.port}/api/terminal/ws"
    if "link" in how:
        terminal = Terminal(url + link_query(server, session), session)
    elif "token" in how:
        terminal = Terminal(
            url, session, additional_headers={"Authorization": f"Bearer {token['token']}"}
        )
    else:
        terminal = guest.terminal(session)
    opened_at = time.monotonic()

    with terminal:
        assert terminal.subscribe()[0] == EVENT
        {
            "grant revoked": lambda: server.call(
                "DELETE", f"/api/interactive-sessions/{session}/grants/dev:guest"
            ),
            "link replaced": lambda: server.act_on_session(session, "share_link"),
            "link turned off": lambda: server.act_on_session(session, "disable_share"),
            "token revoked": lambda: guest.call("DELETE", f"/api/tokens/{token['id']}"),
            "signed out": lambda: guest.call("POST", "/api/logout"),
        }[how]()

        try:
            outcome = terminal.reply()
        except ConnectionClosed as closed:  # A slow client can lose the frame before the close.
            outcome = closed.rcvd.code
        assert outcome in (SHARE_REVOKED, 4401)
        assert time.monotonic() - opened_at < RECHECK_SECONDS


def test_a_grant_that_runs_out_closes_the_terminal(server, shell):
    guest = server.as_person("guest", "viewer")
    grant(server, shell.session, "guest", "viewer")
    with guest.terminal(shell.session) as watching:
        watching.subscribe()

        server.in_database("UPDATE fleet_sessions_grant SET expires_at = '2020-01-01'")

        assert watching.reply() == SHARE_REVOKED


def test_a_live_page_hears_only_of_what_its_user_can_see(server, repo, shell):
    guest = server.as_person("listener", "viewer")
    url = f"ws://127.0.0.1:{server.port}/api/live/ws"
    with connect(
        url, additional_headers={"Cookie": guest.api.headers["Cookie"]}, proxy=None
    ) as live:
        server.call("POST", "/api/cards", repo=repo, prompt="Private")
        server.open_session(repo, command="true")
        grant(server, shell.session, "listener", "viewer")

        assert set(json.loads(live.recv(30))) - {"output"} == {shell.session}


def test_people_see_who_is_watching_and_typing_and_links_see_no_names(server, shell):
    ada = server.as_person("ada", name="Ada Lovelace")
    grant(server, shell.session, "ada", "controller")
    url = f"ws://127.0.0.1:{server.port}/api/terminal/ws{link_query(server, shell.session)}"

    def present(*typing):
        return [{"name": name, "typing": name in typing} for name in ("Ada Lovelace", "bootstrap")]

    with ada.terminal(shell.session) as hers, Terminal(url, shell.session) as by_link:
        hers.subscribe(flags=29)
        by_link.subscribe(flags=29)
        next_of(hers, EVENT, people=present(), guests=1)
        shell.type("#typed")
        next_of(hers, EVENT, people=present("bootstrap"))
        next_of(hers, EVENT, people=present())

        server.act_on_session(shell.session, "disable_share")
        heard = []
        with pytest.raises(ConnectionClosed):  # noqa: PT012
            while True:
                heard.append(by_link.reply())
        assert "Ada" not in str(heard)
        next_of(hers, EVENT, guests=0)


def test_multiplayer_tags_lines_for_a_plain_program_and_for_codex(server, repo, model):
    ada = server.as_person("ada", name='Ada "<L>"')
    tag = '<sender name="Ada &quot;&lt;L&gt;&quot;"/> '
    plain, codex = (
        server.open_session(repo, command=each) for each in ("sed -u s/^/got:/", "codex")
    )
    words = model.script(say("Tagged-reply"))
    for session in (plain, codex):
        grant(server, session, "ada", "controller")
        server.act_on_session(session, "enable_multiplayer")

    with ada.terminal(plain) as terminal:
        terminal.subscribe()
        for keys in ("he", "llo", "\r"):
            terminal.type(keys)
        terminal.expect(f"got:{tag}hello\r\n")
    with ada.terminal(codex) as terminal:
        terminal.subscribe()
        terminal.expect("shortcuts")
        terminal.type(f"\x1b[200~first\r{words}\x1b[201~")
        terminal.expect(words)
        terminal.type("\r")
        terminal.expect("Tagged-reply")

    sent = json.loads(user_messages(model.requests_about(words)[0])[-1])
    assert sent[-1]["text"] == f"{tag}first\\n{words}"


@pytest.mark.slow
def test_typing_makes_no_database_query(tmp_path, source):
    """A web process that counts its queries takes 2,000 keys."""
    counter = tmp_path / "site" / "sitecustomize.py"
    counter.parent.mkdir()
    counter.write_text(COUNT_QUERIES.format(log=str(tmp_path / "queries")))

    with (
        Server(tmp_path, PYTHONPATH=str(counter.parent)) as server,
        server.shell(server.enable(source)) as shell,
    ):
        shell.run("stty -echo -icanon")
        shell.type("cat > /dev/null\r")
        shell.reply()
        before = (tmp_path / "queries").stat().st_size
        for _ in range(2000):
            shell.type("x")
            assert shell.reply() == (EVENT, {"type": "input-accepted"})

        # Twenty polls of the change feed a second, and a few for each recheck and heartbeat.
        assert 0 < (tmp_path / "queries").stat().st_size - before < 800
